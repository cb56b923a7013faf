/* For findings about the share of a run that a few timers take together. */
#pragma once

#include "analysis/findings/detector.h"

/* Zeroed is empty. */
typedef struct ws_timer_sum {
    double seconds;
    double joules;
    uint32_t largest; /* the node that added most */
    double largest_seconds;
} ws_timer_sum;

/* Adds `seconds` of the timer's time, with their part of its joules. */
void ws_timer_sum_add(ws_timer_sum *sum, const ws_timer_stats *timer, double seconds);

/* If the process is a rank, adds a candidate: `seconds` of the sum, out of `whole` (its `seen`). */
void ws_add_share(ws_finding_candidates *candidates, const ws_process_summary *summary,
                  const ws_timer_sum *sum, double seconds, double whole);

/* Leaves one such candidate for each rank, over all its attempts, with the most seconds first.
 * Returns their number. */
size_t ws_sum_shares_by_rank(ws_finding_context *context);
