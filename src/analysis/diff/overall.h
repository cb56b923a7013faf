/* A whole run's seconds for one unit of work, the time between its timers included. */
#pragma once

#include "analysis/diff/sides.h"

/* Fills each launch's steady part, and the diff's `overall` and `overall_share`. */
bool ws_diff_overall(ws_diff *diff, wattspan_error *error);

/* The untimed end of a run may grow with its work, or be the same for any amount. Returns the
 * fraction by which that doubt moves a comparison of runs of different lengths. */
double ws_tail_noise(const ws_diff *diff);
