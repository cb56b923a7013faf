#include "analysis/findings/kinds.h"

#include "support/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_RANGES = 8 };

void ws_leads_add(ws_leads *leads, const ws_lead *lead) {
    if (WS_RESERVE(leads->items, leads->capacity, leads->count + 1))
        leads->items[leads->count++] = *lead;
    else
        leads->failed = true;
}

void ws_say(ws_inquiry *inquiry, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ws_buffer_vprintf(&inquiry->message, format, arguments);
    va_end(arguments);
}

void ws_say_ranks(ws_inquiry *inquiry, const int64_t *sorted, size_t count) {
    ws_say(inquiry, "Rank%s ", count > 1 ? "s" : "");
    size_t first = 0;
    for (size_t ranges = 0; first < count && ranges < MOST_RANGES; ranges++) {
        size_t last = first;
        while (last + 1 < count && sorted[last + 1] <= sorted[last] + 1)
            last++;
        ws_say(inquiry, "%s%" PRId64, first ? ", " : "", sorted[first]);
        if (sorted[last] > sorted[first])
            ws_say(inquiry, "-%" PRId64, sorted[last]);
        first = last + 1;
    }
    if (first < count)
        ws_say(inquiry, " and %zu more", count - first);
}

void ws_say_on_rank(ws_inquiry *inquiry, const ws_process *process) {
    if (inquiry->run->rank_count > 1 && process->is_rank)
        ws_say(inquiry, " on rank %" PRId64, process->rank);
}

void ws_say_cost(ws_inquiry *inquiry, double seconds, double joules) {
    ws_say(inquiry, "%s", ws_show_seconds(seconds).text);
    if (!isnan(joules))
        ws_say(inquiry, " and %s %s",
               inquiry->run->sources & WS_ESTIMATED ? "an estimated" : "about",
               ws_show_joules(joules).text);
}

void ws_raise(ws_inquiry *inquiry, int64_t rank, uint32_t node, double seconds, double joules) {
    ws_report *report = inquiry->report;
    char *message = ws_buffer_take(&inquiry->message);
    if (message &&
        WS_RESERVE(report->findings, report->finding_capacity, report->finding_count + 1)) {
        report->findings[report->finding_count++] = (ws_finding){.kind = inquiry->kind,
                                                                 .rank = rank,
                                                                 .node = node,
                                                                 .message = message,
                                                                 .seconds = seconds,
                                                                 .joules = joules};
        return;
    }
    free(message);
    inquiry->failed = true;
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

bool ws_is_wait(const ws_inquiry *inquiry, uint32_t node) {
    for (ws_lane lane = 0; lane < WS_LANES; lane++)
        if (ws_lockstep_waits_in(&inquiry->lanes[lane], node))
            return true;
    return false;
}
