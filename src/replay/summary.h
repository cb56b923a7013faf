/* All that is kept of one process's spans: what the report, the findings and the diff are computed
 * from. It is plain data, so the cache can hold it. Times are nanoseconds.
 *
 * A new figure of a timer goes in stats/timer_stats.h. A new figure of a process is a field here
 * and a line in ws_summary_add_span, which sees every span but most plain calls; those go
 * to ws_summary_add_plain. If it owns memory, it also gets a line in
 * ws_summary_transfer. It must follow from the spans so far alone, and not from the process's
 * status, end or total joules, which change as a run grows. */
#pragma once

#include "replay/excerpts.h"
#include "replay/span.h"
#include "stats/timer_stats.h"

/* A span that was never stopped. */
typedef struct ws_open_call {
    uint32_t node;
    uint64_t track;
    ws_track_kind track_kind;
    int64_t start;
    double seconds;
    double joules; /* NAN if unknown */
} ws_open_call;

typedef struct ws_process_summary {
    const ws_process *process;
    /* By node, while spans are added: the history that the rank's earlier processes left. */
    const ws_call_history *earlier;

    ws_timer_stats *timers; /* in the order in which their first calls ended */
    size_t timer_count;
    size_t timer_capacity;
    uint32_t *slots; /* by node: its index in `timers`, plus 1. NULL once trimmed */
    size_t slot_capacity;
    int64_t first_start;  /* INT64_MAX if it has no spans */
    uint64_t dropped;     /* calls that were folded or tallied for want of room */
    ws_unit_totals *work; /* by node, then by the unit's id */
    size_t work_capacity;
    bool has_metadata;
    bool uses_main;
    bool samples_calls;

    /* These, and each timer's `usage`, are set at the end of each round of the replay. */
    ws_open_call *open; /* by track, outermost first */
    size_t open_count;
    size_t open_capacity;
    double timed;     /* seconds with any span open */
    uint64_t damaged; /* bytes in sound frames that made no sense */

    ws_process_resolution *resolution; /* of its short timers; NULL if it is not examined */
} ws_process_summary;

ws_process_summary ws_summary_empty(const ws_run *run, const ws_process *process);

/* The node's entry, added if it is new. NULL if out of memory. */
ws_timer_stats *ws_summary_entry(ws_process_summary *summary, uint32_t node);

/* False if out of memory. */
bool ws_summary_add_span(ws_process_summary *summary, const ws_span *span);

/* See ws_timer_stats_add_plain. `slots` must reach the node. */
WS_INLINE bool ws_summary_add_plain(ws_process_summary *summary, uint32_t node,
                                    const ws_call *call) {
    uint32_t slot = summary->slots[node];
    return WS_LIKELY(slot) && ws_timer_stats_add_plain(&summary->timers[slot - 1], call);
}

/* NULL if the process has not been at the node, or if its entry was trimmed away. */
const ws_timer_stats *ws_summary_timer(const ws_process_summary *summary, uint32_t node);

/* Keeps only what is needed to compare ranks: the sampled calls and plain fields of the `most`
 * timers whose sampled calls cover the most time. */
void ws_summary_trim(ws_process_summary *summary, size_t most);

void ws_summary_transfer(ws_transfer *transfer, ws_process_summary *summary);

static inline ws_track_class ws_class_of(ws_track_kind kind) {
    return kind == WS_TRACK_MAIN  ? WS_CLASS_MAIN
           : kind == WS_TRACK_GPU ? WS_CLASS_GPU
                                  : WS_CLASS_OTHER;
}

/* False for a thread beside the main one, which may idle in a timer at no cost to the run. */
static inline bool ws_sets_pace(const ws_process_summary *summary, const ws_timer_stats *timer) {
    return timer->track_class != WS_CLASS_OTHER || !summary->uses_main;
}
