#include "replay/summary.h"

#include <stdlib.h>

ws_process_summary ws_summary_empty(const ws_run *run, const ws_process *process) {
    bool has_peers = run->rank_count > 1 || process->header->world_size > 1;
    return (ws_process_summary){.process = process,
                                .first_start = INT64_MAX,
                                .samples_calls = process->is_rank && has_peers};
}

ws_timer_stats *ws_summary_entry(ws_process_summary *summary, uint32_t node) {
    if (!WS_RESERVE(summary->slots, summary->slot_capacity, node + 1))
        return NULL;
    if (summary->slots[node])
        return &summary->timers[summary->slots[node] - 1];
    if (!WS_RESERVE(summary->timers, summary->timer_capacity, summary->timer_count + 1))
        return NULL;
    ws_timer_stats *timer = &summary->timers[summary->timer_count++];
    *timer = (ws_timer_stats){.node = node, .samples_calls = summary->samples_calls};
    summary->slots[node] = (uint32_t)summary->timer_count;
    bool ok = !summary->earlier || ws_call_history_copy(&timer->history, &summary->earlier[node]);
    return ok ? timer : NULL;
}

static bool add_open(ws_process_summary *summary, const ws_span *span) {
    if (!WS_RESERVE(summary->open, summary->open_capacity, summary->open_count + 1))
        return false;
    summary->open[summary->open_count++] = (ws_open_call){.node = span->node,
                                                          .track = span->track->id,
                                                          .track_kind = span->track->kind,
                                                          .start = span->start,
                                                          .seconds = (double)span->duration / 1e9,
                                                          .joules = span->joules};
    return true;
}

/* Calls whose names were lost belong to many timers, so their order tells nothing. */
static bool add_lost(ws_timer_stats *timer, const ws_span *span) {
    return ws_timer_stats_add_tally(timer, span->duration, span->calls) &&
           (span->kind == WS_SPAN_CALL
                ? ws_durations_add(&timer->durations, span->duration)
                : ws_durations_add_histogram(&timer->durations, span->fold->durations));
}

bool ws_summary_add_span(ws_process_summary *summary, const ws_span *span) {
    ws_timer_stats *timer = ws_summary_entry(summary, span->node);
    if (!timer)
        return false;
    if (span->kind == WS_SPAN_TALLY) {
        summary->dropped += span->calls;
        return ws_timer_stats_add_tally(timer, span->duration, span->calls);
    }
    if (span->kind != WS_SPAN_CALL || timer->self.calls == 0)
        summary->first_start = WS_MIN(summary->first_start, span->start);
    if (span->kind == WS_SPAN_OPEN)
        return add_open(summary, span);
    summary->dropped += span->kind == WS_SPAN_FOLD ? span->fold->dropped : 0;
    if (span->node == WS_LOST_NODE)
        return add_lost(timer, span);

    ws_call call = {.start = span->start,
                    .duration = span->duration,
                    .self = span->self,
                    .gap = span->gap,
                    .tail = span->tail,
                    .step = span->step,
                    .joules = span->joules,
                    .track_class = ws_class_of(span->track->kind)};
    summary->uses_main |= timer->self.calls == 0 && call.track_class == WS_CLASS_MAIN;
    if (span->kind == WS_SPAN_CALL)
        return ws_timer_stats_add_plain(timer, &call) || ws_timer_stats_add(timer, &call);
    return ws_timer_stats_add_many(timer, &call, span->calls, span->fold->end,
                                   span->fold->durations);
}

const ws_timer_stats *ws_summary_timer(const ws_process_summary *summary, uint32_t node) {
    if (summary->slots)
        return node < summary->slot_capacity && summary->slots[node]
                   ? &summary->timers[summary->slots[node] - 1]
                   : NULL;
    for (size_t i = 0; i < summary->timer_count; i++)
        if (summary->timers[i].node == node)
            return &summary->timers[i];
    return NULL;
}

static double time_in_sampled_calls(const ws_timer_stats *timer) {
    double sum = 0;
    for (size_t i = 0; i < timer->sampled_count; i++)
        sum += (double)(timer->sampled[i].phases[WS_GAP] + timer->sampled[i].phases[WS_TAIL]);
    return sum * (double)(UINT64_C(1) << timer->sampling_shift);
}

static int most_time_first(const void *left, const void *right) {
    double a = time_in_sampled_calls(left);
    double b = time_in_sampled_calls(right);
    return (a < b) - (a > b);
}

void ws_summary_trim(ws_process_summary *summary, size_t most) {
    if (summary->timer_count > most)
        qsort(summary->timers, summary->timer_count, sizeof *summary->timers, most_time_first);
    size_t kept = 0;
    for (size_t i = 0; i < summary->timer_count; i++) {
        ws_timer_stats timer = summary->timers[i];
        if (kept == most || timer.self.calls == 0) {
            ws_timer_stats_transfer(WS_FREEING, &timer);
            continue;
        }
        ws_series_free(&timer.self);
        ws_durations_free(&timer.durations);
        ws_call_history_transfer(WS_FREEING, &timer.history);
        summary->timers[kept++] = timer;
    }
    summary->timer_count = kept;
    WS_TRANSFER_ARRAY(WS_FREEING, summary->work, summary->work_capacity, summary->work_capacity,
                      ws_unit_totals_transfer);
    WS_TRANSFER_ARRAY(WS_FREEING, summary->slots, summary->slot_capacity, summary->slot_capacity,
                      NULL);
    ws_timer_stats *smaller = realloc(summary->timers, (kept + 1) * sizeof *smaller);
    if (smaller) {
        summary->timers = smaller;
        summary->timer_capacity = kept + 1;
    }
}

void ws_summary_transfer(ws_transfer *transfer, ws_process_summary *summary) {
    WS_TRANSFER_ARRAY(transfer, summary->timers, summary->timer_count, summary->timer_capacity,
                      ws_timer_stats_transfer);
    WS_TRANSFER_ARRAY(transfer, summary->slots, summary->slot_capacity, summary->slot_capacity,
                      NULL);
    WS_TRANSFER_ARRAY(transfer, summary->open, summary->open_count, summary->open_capacity, NULL);
    WS_TRANSFER_ARRAY(transfer, summary->work, summary->work_capacity, summary->work_capacity,
                      ws_unit_totals_transfer);
    WS_TRANSFER_POINTER(transfer, summary->resolution, NULL);
}
