/* The durations of a timer's calls, for quantiles: each one at first, then a histogram. */
#pragma once

#include "support/transfer.h"

enum { WS_EXACT_CALLS = 10000 };

/* Zeroed is empty. */
typedef struct ws_durations {
    ws_histogram *histogram; /* once there is one, `exact` is empty */
    int64_t *exact;
    size_t count;
    size_t capacity;
} ws_durations;

/* These three fail only for want of memory. */
bool ws_durations_add(ws_durations *durations, int64_t duration);
bool ws_durations_add_histogram(ws_durations *durations, const ws_histogram *more);
bool ws_durations_merge(ws_durations *durations, const ws_durations *more);

/* For a loop that must call nothing. False, and not added, if that would allocate. */
static inline bool ws_durations_add_in_place(ws_durations *durations, int64_t duration) {
    if (WS_LIKELY(durations->histogram))
        return ws_histogram_add_in_place(durations->histogram, (uint64_t)duration);
    if (durations->count == WS_MIN(durations->capacity, WS_EXACT_CALLS))
        return false;
    durations->exact[durations->count++] = duration;
    return true;
}

/* In nanoseconds, interpolated as numpy.quantile does. NAN if empty. */
double ws_durations_quantile(ws_durations *durations, double fraction);

void ws_durations_transfer(ws_transfer *transfer, ws_durations *durations);
void ws_durations_free(ws_durations *durations);
