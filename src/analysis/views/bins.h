/* A histogram of durations in few enough bars to draw. */
#pragma once

#include "support/histogram.h"

enum { WS_MAX_BINS = 40 };

/* About equal on a logarithmic axis. Edges lie on the histogram's own, so the counts are exact. */
typedef struct ws_bins {
    size_t count;
    uint64_t edges[WS_MAX_BINS + 1]; /* bin i is from edge i up to, but without, edge i + 1 */
    uint64_t calls[WS_MAX_BINS];
} ws_bins;

ws_bins ws_bins_of(const ws_histogram *histogram);
