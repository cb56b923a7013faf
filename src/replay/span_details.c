#include "replay/span_details.h"

#include <stdlib.h>

/* Far more than a GPU queues. The oldest are then of spans that were folded or lost there. */
enum { MOST_AWAITING_GPU = 8192 };

static ws_span_details *made(ws_span_details **details) {
    return *details ? *details : (*details = calloc(1, sizeof **details));
}

void ws_details_describe(ws_span_details **details, ws_span_sink *sink, const char *json) {
    if (sink->summary) {
        sink->summary->has_metadata = true;
        return;
    }
    char *copy = made(details) ? strdup(json) : NULL;
    if (!copy) {
        ws_sink_fail_memory(sink);
        return;
    }
    free((*details)->metadata);
    (*details)->metadata = copy;
}

void ws_details_count(ws_span_details **details, ws_span_sink *sink, uint32_t node, uint32_t unit,
                      double amount) {
    ws_process_summary *summary = sink->summary;
    bool ok = true;
    if (summary)
        ok = WS_RESERVE(summary->work, summary->work_capacity, node + 1) &&
             ws_unit_totals_add(&summary->work[node], unit, amount);
    else if (details)
        ok = made(details) && ws_unit_totals_add(&(*details)->work, unit, amount);
    if (!ok)
        ws_sink_fail_memory(sink);
}

void ws_details_add_work(ws_span_details **into, ws_span_sink *sink, const ws_span_details *from) {
    for (size_t unit = 0; from && unit < from->work.capacity; unit++)
        if (!made(into) || !ws_unit_totals_add(&(*into)->work, unit, from->work.amounts[unit]))
            ws_sink_fail_memory(sink);
}

static void count_in(ws_stacked_span *span, ws_span_sink *sink, const ws_operation *operation) {
    ws_details_count(&span->details, sink, span->node, operation->work.unit,
                     operation->work.amount);
}

void ws_details_apply(ws_track_stack *stack, ws_span_sink *sink, ws_operation_kind kind,
                      const ws_operation *operation) {
    if (kind == WS_OP_COUNT) {
        for (size_t i = 1; i <= stack->depth; i++)
            count_in(&stack->spans[i], sink, operation);
        return;
    }
    uint64_t above = kind == WS_OP_ANNOTATE ? operation->annotation.above : operation->work.above;
    if (above >= stack->depth)
        stack->reader.bytes.failed = true;
    else if (kind == WS_OP_ANNOTATE)
        ws_details_describe(&stack->spans[stack->depth - above].details, sink,
                            operation->annotation.json);
    else
        count_in(&stack->spans[stack->depth - above], sink, operation);
}

static void remove_awaiting(ws_track_stack *host, size_t first, size_t count) {
    host->awaiting_count -= count;
    memmove(&host->awaiting[first], &host->awaiting[first + count],
            (host->awaiting_count - first) * sizeof *host->awaiting);
}

void ws_details_keep_for_gpu(ws_track_stack *host, ws_span_sink *sink, ws_stacked_span *span) {
    if (!span->details)
        return;
    if (host->awaiting_count == MOST_AWAITING_GPU) {
        for (size_t i = 0; i < MOST_AWAITING_GPU / 2; i++)
            ws_span_details_free(host->awaiting[i].details);
        remove_awaiting(host, 0, MOST_AWAITING_GPU / 2);
    }
    if (!WS_RESERVE(host->awaiting, host->awaiting_capacity, host->awaiting_count + 1)) {
        ws_sink_fail_memory(sink);
        return;
    }
    host->awaiting[host->awaiting_count++] = (ws_awaiting_gpu){span->id, span->details};
    span->details = NULL;
}

ws_span_details *ws_details_take_for_gpu(ws_track_stack *host, uint64_t id) {
    for (size_t i = host->depth; i > 0; i--)
        if (host->spans[i].id == id) {
            ws_span_details *details = host->spans[i].details;
            host->spans[i].details = NULL;
            return details;
        }
    for (size_t i = host->awaiting_count; i-- > 0;)
        if (host->awaiting[i].id == id) {
            ws_span_details *details = host->awaiting[i].details;
            remove_awaiting(host, i, 1);
            return details;
        }
    return NULL;
}

void ws_details_free_all(ws_track_stack *stack) {
    for (size_t i = 1; stack->spans && i <= stack->depth; i++)
        ws_span_details_free(stack->spans[i].details);
    for (size_t i = 0; i < stack->awaiting_count; i++)
        ws_span_details_free(stack->awaiting[i].details);
    free(stack->awaiting);
}
