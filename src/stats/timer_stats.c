#include "stats/timer_stats.h"

enum { SAMPLED_IN_A_ROW = 4, MOST_LOOKED_AHEAD = 4096 };

/* Multiples of the golden ratio spread evenly, and share no period with anything a job repeats. */
static bool is_sampled(uint64_t call, uint32_t shift) {
    uint32_t position = (uint32_t)(call / SAMPLED_IN_A_ROW) * UINT32_C(2654435769);
    return position <= UINT32_MAX >> shift;
}

static void halve_sampling(ws_timer_stats *stats) {
    size_t kept = 0;
    stats->sampling_shift++;
    for (size_t i = 0; i < stats->sampled_count; i++)
        if (is_sampled(stats->sampled[i].call, stats->sampling_shift))
            stats->sampled[kept++] = stats->sampled[i];
    stats->sampled_count = kept;
}

static bool sample(ws_timer_stats *stats, const ws_call *call) {
    uint64_t number = stats->self.calls;
    if (!stats->samples_calls || !is_sampled(number, stats->sampling_shift) || number == 0 ||
        number > UINT32_MAX || call->track_class != stats->track_class)
        return true;
    if (!WS_RESERVE(stats->sampled, stats->sampled_capacity, stats->sampled_count + 1))
        return false;
    stats->sampled[stats->sampled_count++] =
        (ws_sampled_call){.call = (uint32_t)number,
                          .phases = {[WS_GAP] = (float)call->gap, [WS_TAIL] = (float)call->tail},
                          .start = call->start,
                          .end = call->start + call->duration};
    while (stats->sampled_count == WS_MOST_SAMPLED_CALLS)
        halve_sampling(stats);
    return true;
}

/* The number of calls from the next one on that are not sampled, up to `most`. */
static uint64_t count_unsampled(ws_timer_stats *stats, uint64_t most) {
    uint64_t call = WS_MAX(stats->next_sampled, stats->self.calls);
    while (call - stats->self.calls < most && !is_sampled(call, stats->sampling_shift))
        call += SAMPLED_IN_A_ROW - call % SAMPLED_IN_A_ROW;
    stats->next_sampled = call;
    return WS_MIN(call - stats->self.calls, most);
}

static uint64_t count_plain_calls(ws_timer_stats *stats) {
    uint64_t calls = WS_MIN(ws_series_calls_within_bin(&stats->self),
                            ws_series_calls_within_bin(&stats->history.durations));
    return stats->samples_calls ? count_unsampled(stats, WS_MIN(calls, MOST_LOOKED_AHEAD)) : calls;
}

bool ws_timer_stats_add(ws_timer_stats *stats, const ws_call *call) {
    stats->has_single_call = true;
    stats->last_end = call->start + call->duration;
    if (stats->self.calls == 0) {
        stats->track_class = call->track_class;
        stats->first_duration = call->duration;
        stats->first_end = stats->last_end;
    } else {
        stats->later_total += (double)call->duration;
        stats->later_longest = WS_MAX(stats->later_longest, call->duration);
    }
    stats->calls++;
    stats->total += (uint64_t)call->duration;
    bool ok = sample(stats, call) && ws_durations_add(&stats->durations, call->duration) &&
              ws_series_add(&stats->self, (double)call->self, call) &&
              ws_series_add_many(&stats->history.durations, (double)call->duration, 1) &&
              ws_series_add_many(&stats->history.joules, call->joules, 1);
    stats->plain_calls = count_plain_calls(stats);
    return ok;
}

static bool add_sums(ws_timer_stats *stats, int64_t total, double joules, uint64_t count) {
    stats->plain_calls = 0;
    stats->calls += count;
    stats->total += (uint64_t)total;
    return ws_series_add_many(&stats->history.durations, (double)total, count) &&
           ws_series_add_many(&stats->history.joules, joules, count);
}

bool ws_timer_stats_add_many(ws_timer_stats *stats, const ws_call *sums, uint64_t count,
                             int64_t end, const ws_histogram *durations) {
    if (stats->self.calls == 0) {
        stats->track_class = sums->track_class;
        stats->first_end = sums->start;
    }
    stats->later_total += (double)sums->duration;
    stats->last_end = stats->self.open.end = end;
    return add_sums(stats, sums->duration, sums->joules, count) &&
           ws_series_add_many(&stats->self, (double)sums->self, count) &&
           ws_durations_add_histogram(&stats->durations, durations);
}

bool ws_timer_stats_add_tally(ws_timer_stats *stats, int64_t total, uint64_t count) {
    return add_sums(stats, total, 0, count);
}

void ws_timer_stats_transfer(ws_transfer *transfer, void *stats) {
    ws_timer_stats *own = stats;
    ws_durations_transfer(transfer, &own->durations);
    ws_series_transfer(transfer, &own->self);
    ws_call_history_transfer(transfer, &own->history);
    WS_TRANSFER_ARRAY(transfer, own->sampled, own->sampled_count, own->sampled_capacity, NULL);
}

bool ws_call_history_copy(ws_call_history *into, const ws_call_history *from) {
    return ws_series_copy(&into->durations, &from->durations) &&
           ws_series_copy(&into->joules, &from->joules);
}

void ws_call_history_transfer(ws_transfer *transfer, void *history) {
    ws_series_transfer(transfer, &((ws_call_history *)history)->durations);
    ws_series_transfer(transfer, &((ws_call_history *)history)->joules);
}
