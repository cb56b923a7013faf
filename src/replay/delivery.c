#include "replay/delivery.h"

#include <stdlib.h>

void ws_delivery_begin(ws_delivery *delivery, const ws_span_visitor *visitors, size_t count,
                       wattspan_error *error) {
    delivery->visitors = visitors;
    delivery->visitor_count = count;
    delivery->error = error;
    delivery->next = delivery->batch;
    delivery->takes_bundles = true;
    for (size_t i = 0; i < count; i++)
        delivery->takes_bundles &= visitors[i].terms || !visitors[i].spans;
}

static size_t keep_in_window(const ws_delivery *delivery, ws_span *spans, size_t count) {
    size_t kept = 0;
    for (const ws_span *span = spans; span < spans + count; span++) {
        int64_t end = span->kind == WS_SPAN_FOLD    ? span->fold->end
                      : span->kind == WS_SPAN_TALLY ? span->start
                                                    : span->start + span->duration;
        if (span->start <= delivery->to && end >= delivery->from)
            spans[kept++] = *span;
    }
    return kept;
}

void ws_deliver(ws_delivery *delivery) {
    size_t count = (size_t)(delivery->next - delivery->batch);
    if (delivery->to != INT64_MAX)
        count = keep_in_window(delivery, delivery->batch, count);
    for (size_t i = 0; count && i < delivery->visitor_count && !delivery->failed; i++) {
        const ws_span_visitor *each = &delivery->visitors[i];
        delivery->failed =
            each->spans && !each->spans(each->context, delivery->batch, count, delivery->error);
    }
    while (delivery->owned_count)
        free(delivery->owned[--delivery->owned_count]);
    delivery->next = delivery->batch;
}

ws_terms ws_delivery_terms(const ws_delivery *delivery, uint32_t node) {
    ws_terms terms = {.calls = UINT64_MAX, .duration = INT64_MAX, .self = INT64_MAX};
    for (size_t i = 0; i < delivery->visitor_count; i++)
        if (delivery->visitors[i].terms)
            delivery->visitors[i].terms(delivery->visitors[i].context, node, &terms);
    return terms;
}
