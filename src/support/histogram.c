#include "support/histogram.h"

#include <math.h>
#include <stdlib.h>

static unsigned width_bits(unsigned bucket) {
    return bucket < WS_HISTOGRAM_ROW ? 0 : bucket / WS_HISTOGRAM_ROW - 1;
}

uint64_t ws_histogram_low(unsigned bucket) {
    unsigned shift = width_bits(bucket);
    return (uint64_t)(bucket - shift * WS_HISTOGRAM_ROW) << shift;
}

double ws_histogram_middle(unsigned bucket) {
    uint64_t width = UINT64_C(1) << width_bits(bucket);
    return (double)ws_histogram_low(bucket) + (double)(width - 1) / 2;
}

bool ws_histogram_add_row(ws_histogram *histogram, unsigned row) {
    histogram->rows[row] = calloc(WS_HISTOGRAM_ROW, sizeof(uint64_t));
    return histogram->rows[row] != NULL;
}

uint64_t ws_histogram_count(const ws_histogram *histogram, unsigned bucket) {
    const uint64_t *row = histogram->rows[bucket / WS_HISTOGRAM_ROW];
    return row ? row[bucket % WS_HISTOGRAM_ROW] : 0;
}

unsigned ws_histogram_next(const ws_histogram *histogram, unsigned bucket) {
    while (bucket < WS_HISTOGRAM_BUCKETS && ws_histogram_count(histogram, bucket) == 0) {
        bool row_exists = histogram->rows[bucket / WS_HISTOGRAM_ROW] != NULL;
        bucket += row_exists ? 1 : WS_HISTOGRAM_ROW - bucket % WS_HISTOGRAM_ROW;
    }
    return bucket;
}

static double value_at_rank(const ws_histogram *histogram, double rank) {
    double seen = 0;
    double value = NAN;
    for (unsigned bucket = ws_histogram_next(histogram, 0);
         bucket < WS_HISTOGRAM_BUCKETS && seen <= rank;
         bucket = ws_histogram_next(histogram, bucket + 1)) {
        seen += (double)ws_histogram_count(histogram, bucket);
        value = ws_histogram_middle(bucket);
    }
    return value;
}

double ws_histogram_quantile(const ws_histogram *histogram, double fraction) {
    double count = 0;
    for (unsigned bucket = ws_histogram_next(histogram, 0); bucket < WS_HISTOGRAM_BUCKETS;
         bucket = ws_histogram_next(histogram, bucket + 1))
        count += (double)ws_histogram_count(histogram, bucket);
    if (count == 0)
        return NAN;
    double rank = fraction * (count - 1);
    double below = value_at_rank(histogram, floor(rank));
    return below + (value_at_rank(histogram, ceil(rank)) - below) * (rank - floor(rank));
}

void ws_histogram_free(ws_histogram *histogram) {
    for (unsigned row = 0; row < WS_HISTOGRAM_ROWS; row++) {
        free(histogram->rows[row]);
        histogram->rows[row] = NULL;
    }
}
