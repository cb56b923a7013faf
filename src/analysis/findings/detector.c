#include "analysis/findings/detector.h"

#include "support/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_RANGES = 8 };

void ws_add_candidate(ws_finding_candidates *candidates, const ws_finding_candidate *candidate) {
    if (WS_RESERVE(candidates->items, candidates->capacity, candidates->count + 1))
        candidates->items[candidates->count++] = *candidate;
    else
        candidates->failed = true;
}

void ws_say(ws_finding_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ws_buffer_vprintf(&context->message, format, arguments);
    va_end(arguments);
}

void ws_say_ranks(ws_finding_context *context, const int64_t *sorted, size_t count) {
    ws_say(context, "Rank%s ", count > 1 ? "s" : "");
    size_t first = 0;
    for (size_t ranges = 0; first < count && ranges < MOST_RANGES; ranges++) {
        size_t last = first;
        while (last + 1 < count && sorted[last + 1] <= sorted[last] + 1)
            last++;
        ws_say(context, "%s%" PRId64, first ? ", " : "", sorted[first]);
        if (sorted[last] > sorted[first])
            ws_say(context, "-%" PRId64, sorted[last]);
        first = last + 1;
    }
    if (first < count)
        ws_say(context, " and %zu more", count - first);
}

void ws_say_on_rank(ws_finding_context *context, const ws_process *process) {
    if (context->run->rank_count > 1 && process->is_rank)
        ws_say(context, " on rank %" PRId64, process->rank);
}

void ws_say_cost(ws_finding_context *context, double seconds, double joules) {
    ws_say(context, "%s", ws_show_seconds(seconds).text);
    if (!isnan(joules))
        ws_say(context, " and %s %s",
               context->run->sources & WS_ESTIMATED ? "an estimated" : "about",
               ws_show_joules(joules).text);
}

void ws_raise(ws_finding_context *context, int64_t rank, uint32_t node, double seconds,
              double joules) {
    ws_findings *findings = context->findings;
    char *message = ws_buffer_take(&context->message);
    if (message && WS_RESERVE(findings->items, findings->capacity, findings->count + 1)) {
        findings->items[findings->count++] = (ws_finding){.kind = context->kind,
                                                          .rank = rank,
                                                          .node = node,
                                                          .message = message,
                                                          .seconds = seconds,
                                                          .joules = joules};
        return;
    }
    free(message);
    context->failed = true;
}

bool ws_node_set_add(ws_node_set *set, uint32_t node) {
    for (size_t i = 0; i < set->count; i++)
        if (set->nodes[i] == node)
            return false;
    if (set->count == WS_COUNT(set->nodes))
        return false;
    set->nodes[set->count++] = node;
    return true;
}

bool ws_is_wait(const ws_finding_context *context, uint32_t node) {
    for (ws_track_class track_class = 0; track_class < WS_TRACK_CLASSES; track_class++)
        if (ws_lockstep_waits_in(&context->classes[track_class], node))
            return true;
    return false;
}
