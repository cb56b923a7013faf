/* The durations of a timer's calls, for quantiles: each one at first, then a histogram. */
#pragma once

#include "support/histogram.h"

enum { WS_EXACT_CALLS = 10000 };

/* Zeroed is empty. */
typedef struct ws_durations {
    ws_histogram *histogram; /* once there is one, `exact` is empty */
    int64_t *exact;
    size_t count;
    size_t capacity;
} ws_durations;

bool ws_durations_add_exact(ws_durations *durations, int64_t duration);

/* These fail only for want of memory. */
static inline bool ws_durations_add(ws_durations *durations, int64_t duration) {
    if (!durations->histogram)
        return ws_durations_add_exact(durations, duration);
    return ws_histogram_add(durations->histogram, ws_histogram_bucket((uint64_t)duration), 1);
}

bool ws_durations_merge(ws_durations *durations, const ws_histogram *more);

/* In nanoseconds, interpolated as numpy.quantile does. NAN if empty. */
double ws_durations_quantile(ws_durations *durations, double fraction);

void ws_durations_free(ws_durations *durations);
