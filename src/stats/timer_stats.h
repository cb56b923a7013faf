/* All that is kept of one timer's calls in one process. Times are nanoseconds.
 *
 * A new figure is a field here, and a line where calls are added: in both ws_timer_stats_add and
 * ws_timer_stats_add_plain for single calls, and in ws_timer_stats_add_many for folds. If it owns
 * memory, it also gets a line in ws_timer_stats_transfer, which saves, loads and frees it. */
#pragma once

#include "stats/call_series.h"
#include "stats/durations.h"

enum { WS_MOST_SAMPLED_CALLS = 128 };

/* Every instant of a track is in one such phase of one call. */
typedef enum ws_call_phase {
    WS_GAP,  /* from the start or stop before it: its parent's time, or untimed */
    WS_TAIL, /* after its last child; all of it, if it has none */
    WS_CALL_PHASES
} ws_call_phase;

/* All ranks sample the calls of the same numbers, four in a row at a time. */
typedef struct ws_sampled_call {
    uint32_t call;
    float phases[WS_CALL_PHASES]; /* their lengths */
    int64_t start;
    int64_t end;
} ws_sampled_call;

/* The time and energy that went to a timer, spans still open included. */
typedef struct ws_usage {
    double self;       /* seconds */
    double busy;       /* seconds with any call open */
    double beside_gpu; /* of `busy`, the seconds in which a GPU had a span open too */
    double joules;
    double self_joules;
    bool on_gpu;
} ws_usage;

/* What a diff compares. It runs on from one process of a rank to the next. Zeroed is empty. */
typedef struct ws_call_history {
    ws_series durations;
    ws_series joules;
} ws_call_history;

/* Zeroed is empty. */
typedef struct ws_timer_stats {
    uint64_t plain_calls; /* how many more calls fill no bin and are not sampled */
    uint64_t calls;
    uint64_t total;
    double later_total; /* the durations of all calls but the first, and but tallies */
    int64_t later_longest;
    int64_t last_end;
    ws_durations durations;
    ws_series self; /* of all calls but tallies */
    ws_call_history history;

    uint32_t node;
    ws_usage usage;
    ws_track_class track_class; /* of its first call */
    bool has_single_call;       /* that is in no fold or tally */
    int64_t first_duration;
    int64_t first_end;

    bool samples_calls;      /* set before the first call, where there are ranks to compare */
    uint32_t sampling_shift; /* one call in 2^this is sampled */
    uint64_t next_sampled;   /* no call before this one is */
    ws_sampled_call *sampled;
    size_t sampled_count;
    size_t sampled_capacity;
} ws_timer_stats;

/* Adds any call. This and the others that add return false if out of memory. */
bool ws_timer_stats_add(ws_timer_stats *stats, const ws_call *call);

/* The same for most calls, at a few additions each: those that set no record, fill no bin, are not
 * sampled and need no memory. Returns false, having done nothing, for the others. */
WS_INLINE bool ws_timer_stats_add_plain(ws_timer_stats *stats, const ws_call *call) {
    double self = (double)call->self;
    if (WS_UNLIKELY(!stats->plain_calls) || WS_UNLIKELY(call->duration > stats->later_longest) ||
        WS_UNLIKELY(self > stats->self.open.peak.value) ||
        WS_UNLIKELY(!ws_durations_add_in_place(&stats->durations, call->duration)))
        return false;
    stats->plain_calls--;
    stats->calls++;
    stats->total += (uint64_t)call->duration;
    stats->later_total += (double)call->duration;
    stats->last_end = call->start + call->duration;
    ws_series_add_within_bin(&stats->self, self);
    ws_series_add_within_bin(&stats->history.durations, (double)call->duration);
    ws_series_add_within_bin(&stats->history.joules, call->joules);
    return true;
}

/* Adds the `count` calls of a fold, which ended by `end`. `sums` has their duration, self time and
 * joules, and the fold's start. `durations` may hold fewer than `count`. */
bool ws_timer_stats_add_many(ws_timer_stats *stats, const ws_call *sums, uint64_t count,
                             int64_t end, const ws_histogram *durations);

/* Adds calls of which only the total is known. */
bool ws_timer_stats_add_tally(ws_timer_stats *stats, int64_t total, uint64_t count);

void ws_timer_stats_transfer(ws_transfer *transfer, void *stats);

/* Replaces `into`. */
bool ws_call_history_copy(ws_call_history *into, const ws_call_history *from);
void ws_call_history_transfer(ws_transfer *transfer, void *history);
