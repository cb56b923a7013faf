#include "replay/span_sink.h"

#include <stdlib.h>

static bool is_in_window(const ws_span_sink *sink, const ws_span *span) {
    int64_t end = span->kind == WS_SPAN_FOLD    ? span->fold->end
                  : span->kind == WS_SPAN_TALLY ? span->start
                                                : span->start + span->duration;
    return span->start <= sink->to && end >= sink->from;
}

void ws_span_details_free(ws_span_details *details) {
    if (!details)
        return;
    free(details->metadata);
    ws_unit_totals_transfer(WS_FREEING, &details->work);
    free(details);
}

bool ws_sink_divides_joules(const ws_span_sink *sink) {
    for (size_t i = 0; i < sink->visitor_count; i++)
        if (sink->visitors[i].divides_joules)
            return true;
    return false;
}

void ws_sink_put(ws_span_sink *sink, const ws_span *span, ws_span_details *owned) {
    if (sink->summary) {
        if (!ws_summary_add_span(sink->summary, span))
            ws_sink_fail_memory(sink);
        return;
    }
    if (!is_in_window(sink, span)) {
        ws_span_details_free(owned);
        return;
    }
    sink->batch[sink->count] = *span;
    sink->batch[sink->count++].step = ws_true_step(&sink->rewind, span->step, span->start);
    if (owned)
        sink->owned[sink->owned_count++] = owned;
    if (sink->count == WS_BATCH)
        ws_sink_flush(sink);
}

void ws_sink_flush(ws_span_sink *sink) {
    for (size_t i = 0; sink->count && i < sink->visitor_count && !sink->failed; i++) {
        const ws_span_visitor *each = &sink->visitors[i];
        sink->failed =
            each->spans && !each->spans(each->context, sink->batch, sink->count, sink->error);
    }
    while (sink->owned_count)
        ws_span_details_free(sink->owned[--sink->owned_count]);
    sink->count = 0;
}

bool ws_sink_fail_memory(ws_span_sink *sink) {
    if (!sink->failed)
        (void)ws_fail_memory(sink->error);
    sink->failed = true;
    return false;
}
