/* One figure of a timer's calls in order, in bounded memory: each call while they are few, and then
 * bins of 2, 4, 8... calls in a row. */
#pragma once

#include "support/buffer.h"

enum { WS_SERIES_BINS = 128 };

/* Which call a figure belongs to. */
typedef struct ws_call {
    int64_t end;
    int64_t step;
    double joules;
} ws_call;

/* The call with the largest figure in a bin. The series' first call is never one. */
typedef struct ws_peak {
    double value; /* 0 for none */
    uint64_t call;
    int64_t end;
    int64_t step;
    double joules;
} ws_peak;

typedef struct ws_call_bin {
    double sum;
    ws_peak peak;
} ws_call_bin;

/* Zeroed is empty. */
typedef struct ws_series {
    uint64_t calls;
    ws_call_bin open; /* the calls after the last full bin */
    unsigned shift;   /* a bin is 2^shift calls */
    ws_call_bin *bins;
    size_t count;
    size_t capacity;
} ws_series;

/* These three return false if out of memory. */
bool ws_series_close_bin(ws_series *series);

static inline bool ws_series_add(ws_series *series, double value, ws_call call) {
    series->open.sum += value;
    if (WS_UNLIKELY(value > series->open.peak.value) && series->calls)
        series->open.peak = (ws_peak){value, series->calls, call.end, call.step, call.joules};
    series->calls++;
    return WS_LIKELY(series->calls & ((UINT64_C(1) << series->shift) - 1)) ||
           ws_series_close_bin(series);
}

/* The calls that the open bin still takes. */
static inline uint64_t ws_series_room(const ws_series *series) {
    return (~series->calls & ((UINT64_C(1) << series->shift) - 1)) + 1;
}

/* For calls of which only the sum is known. */
bool ws_series_add_many(ws_series *series, double sum, uint64_t calls);

/* Each full bin's mean per call. Returns their number. */
size_t ws_series_means(const ws_series *series, double means[WS_SERIES_BINS]);

/* The mean of all calls but those of the first `skipped` bins. */
double ws_series_mean(const ws_series *series, size_t skipped);

void ws_series_free(ws_series *series);
