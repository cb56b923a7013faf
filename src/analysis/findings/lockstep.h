/* The ranks of one attempt side by side: how long each takes over each part of the loop, and in
 * which parts they wait for one another. */
#pragma once

#include "replay/summary.h"
#include "stats/statistics.h"

/* One part of one timer's calls. */
typedef struct ws_loop_phase {
    uint32_t node;
    ws_call_phase part;
    uint32_t owner; /* the node whose self time it is; the root for untimed code */
    double calls;   /* on the median rank of those that have the timer */
    size_t busiest; /* the index of the rank on which it takes longest */
    double pause;   /* the usual seconds from one call's end to the next one's start, there */
    bool is_wait;
    bool is_partial;      /* some ranks lack the timer */
    ws_estimate *seconds; /* by rank's index: a usual call's; 0 without the timer */
} ws_loop_phase;

typedef struct ws_lockstep {
    const ws_process_summary **ranks;
    size_t rank_count;
    ws_loop_phase *phases; /* none with fewer than two ranks */
    size_t count;
    size_t capacity;
    bool has_waits;
} ws_lockstep;

/* Compares those of `summaries` that are ranks of the run's longest attempt. False if out of
 * memory. Free it either way. */
bool ws_lockstep_make(ws_lockstep *lockstep, const ws_run *run,
                      const ws_process_summary *const *summaries, ws_track_class track_class);
void ws_lockstep_free(ws_lockstep *lockstep);

void ws_lockstep_find_waits(ws_lockstep *lockstep);
bool ws_lockstep_waits_in(const ws_lockstep *lockstep, uint32_t node);
