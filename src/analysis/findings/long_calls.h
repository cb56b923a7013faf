/* A timer's longest calls, less those that are to be expected: warm-up, work that keeps a rhythm,
 * and the calls of a lasting slowdown. Figures are nanoseconds of self time. */
#pragma once

#include "stats/timer_stats.h"

typedef struct ws_long_calls {
    ws_peak items[WS_SERIES_BINS]; /* in order; their excess is at least half of the longest's */
    size_t count;
    double excess; /* of those, and of like calls in the same bins */
    double usual;
    double next_longest; /* a long one among the other calls */
} ws_long_calls;

/* With `ended`, the last call is expected to do more, such as a final evaluation. With `restarts`,
 * so is any call about as long as the first, as when a loader starts its workers again. */
void ws_find_long_calls(ws_long_calls *found, const ws_timer_stats *timer, bool ended,
                        bool restarts);
