/* Finds a stretch of calls in a row that take longer than the others. */
#pragma once

#include "stats/call_series.h"

/* The bins from `first` up to, but without, `end`. Zeroed is none. */
typedef struct ws_bin_range {
    size_t first;
    size_t end;
} ws_bin_range;

/* A bin's usual call. Its longest is left out if it has enough others. */
static inline double ws_bin_level(double mean, double peak, double calls) {
    return calls >= 4 && peak > mean ? (mean * calls - peak) / (calls - 1) : mean;
}

/* The level of each full bin. Returns their number. */
size_t ws_series_levels(const ws_series *series, double levels[WS_SERIES_BINS]);

/* The range that best splits `values` into a high level and a low one. It begins at `earliest` or
 * later, and is at least `shortest` long. From 3 up, lone outliers are ignored. */
ws_bin_range ws_highest_range(const double *values, size_t count, size_t earliest, size_t shortest);

/* These leave `values` as they are. */
double ws_quantile_inside(const double *values, ws_bin_range range, double fraction);
double ws_quantile_outside(const double *values, size_t count, ws_bin_range range, double fraction);

/* Where the calls become longer at once, by `growth` or more, and stay so for a while. */
ws_bin_range ws_find_plateau(const ws_series *series, double growth);
