/* Counts of durations in buckets at most 1/64 wide, so that a bucket's middle is within 0.8% of
 * every value in it. The bucket numbers are part of the run format. */
#pragma once

#include "support/buffer.h"

enum {
    WS_HISTOGRAM_ROW = 64,
    WS_HISTOGRAM_ROWS = 59,
    WS_HISTOGRAM_BUCKETS = WS_HISTOGRAM_ROW * WS_HISTOGRAM_ROWS
};

/* Zeroed is empty. A row, one power of two, is allocated when first used. */
typedef struct ws_histogram {
    uint64_t *rows[WS_HISTOGRAM_ROWS];
} ws_histogram;

static inline uint64_t ws_histogram_shift(uint64_t value) {
    return 57 - (uint64_t)__builtin_clzll(value | WS_HISTOGRAM_ROW);
}

static inline unsigned ws_histogram_bucket(uint64_t value) {
    uint64_t shift = ws_histogram_shift(value);
    return (unsigned)(shift * WS_HISTOGRAM_ROW + (value >> shift));
}

/* The least value of a bucket, and the middle of its values. */
uint64_t ws_histogram_low(unsigned bucket);
double ws_histogram_middle(unsigned bucket);

bool ws_histogram_add_row(ws_histogram *histogram, unsigned row);

/* False if out of memory. */
static inline bool ws_histogram_add(ws_histogram *histogram, unsigned bucket, uint64_t count) {
    unsigned row = bucket / WS_HISTOGRAM_ROW;
    if (WS_UNLIKELY(!histogram->rows[row]) && !ws_histogram_add_row(histogram, row))
        return false;
    histogram->rows[row][bucket % WS_HISTOGRAM_ROW] += count;
    return true;
}

/* For a loop that must call nothing. False, and not counted, if that would allocate. */
static inline bool ws_histogram_add_in_place(ws_histogram *histogram, uint64_t value) {
    uint64_t shift = ws_histogram_shift(value);
    uint64_t *row = histogram->rows[shift + (value >= WS_HISTOGRAM_ROW)];
    if (WS_LIKELY(row))
        row[(value >> shift) % WS_HISTOGRAM_ROW]++;
    return row != NULL;
}

/* The first bucket from `bucket` on that holds anything, or WS_HISTOGRAM_BUCKETS. */
unsigned ws_histogram_next(const ws_histogram *histogram, unsigned bucket);
uint64_t ws_histogram_count(const ws_histogram *histogram, unsigned bucket);

/* Interpolates between ranks as numpy.quantile does. NAN if empty. */
double ws_histogram_quantile(const ws_histogram *histogram, double fraction);

void ws_histogram_free(ws_histogram *histogram);
