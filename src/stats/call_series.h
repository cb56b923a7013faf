/* One figure of a timer's calls in order, in bounded memory: each call while they are few, and then
 * bins of 2, 4, 8... calls in a row. */
#pragma once

#include "support/transfer.h"

enum { WS_SERIES_BINS = 128 };

/* Tracks whose spans can be compared between ranks. */
typedef enum ws_track_class {
    WS_CLASS_MAIN,
    WS_CLASS_GPU,
    WS_CLASS_OTHER,
    WS_TRACK_CLASSES
} ws_track_class;

/* One call of a timer. Times are nanoseconds, on its process's clock. */
typedef struct ws_call {
    int64_t start;
    int64_t duration;
    int64_t self;
    int64_t gap;  /* from its track's previous start or stop to its start */
    int64_t tail; /* the same to its stop */
    int64_t step;
    double joules; /* 0 where there are no readings */
    ws_track_class track_class;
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
    int64_t end; /* of its last call, or of the fold that holds that; not kept up in the open bin */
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
bool ws_series_add(ws_series *series, double value, const ws_call *call);

/* For calls of which only the sum is known. Bins that they fill get the open bin's `end`. */
bool ws_series_add_many(ws_series *series, double sum, uint64_t calls);

/* Replaces `into`, which is a series or zeroed. */
bool ws_series_copy(ws_series *into, const ws_series *from);

/* The number of calls that can be added before the one that fills the open bin. */
static inline uint64_t ws_series_calls_within_bin(const ws_series *series) {
    return ~series->calls & ((UINT64_C(1) << series->shift) - 1);
}

/* For one of those calls, if it is not to be the bin's peak. */
static inline void ws_series_add_within_bin(ws_series *series, double value) {
    series->open.sum += value;
    series->calls++;
}

/* Each full bin's mean per call. Returns their number. */
size_t ws_series_means(const ws_series *series, double means[WS_SERIES_BINS]);

/* The mean of all calls but those of the first `skipped` bins. */
double ws_series_mean(const ws_series *series, size_t skipped);

/* Once freed, a series still has its number of calls. */
void ws_series_transfer(ws_transfer *transfer, ws_series *series);
void ws_series_free(ws_series *series);
