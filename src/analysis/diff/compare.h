/* Whether a figure of a timer's calls differs between two runs by more than noise. */
#pragma once

#include "stats/call_series.h"

#include <math.h>

enum { WS_FEWEST_CALLS = 5 };

/* Two launches of one program differ by up to about this fraction, which no number of calls
 * averages out, and which one pair of runs cannot measure. */
#define WS_RUN_TO_RUN_SHIFT 0.04

/* Margins are half the width of a 90% interval, or NAN with too few calls. */
typedef struct ws_level {
    double mean;
    double margin;
    double calm_mean; /* with rare long calls cut down */
    double calm_margin;
    double fast; /* of the fastest calls, which a busy machine disturbs least */
} ws_level;

/* Taken as the margin of a figure that has no repeated calls to show its spread. */
#define WS_ONE_OFF_MARGIN 0.05

typedef struct ws_change {
    double base; /* NAN where there is none */
    double new;
    double change;      /* a fraction of `base` */
    double noise;       /* the least change that would be believed; NAN with too few calls */
    double calm_change; /* without outliers */
    double proven;      /* `change` or else `calm_change`, if beyond its noise; else 0 */
} ws_change;

#define WS_UNKNOWN_CHANGE ((ws_change){NAN, NAN, NAN, NAN, NAN, 0})

static inline ws_level ws_lone_level(double value, double margin) {
    return (ws_level){value, margin, value, margin, value};
}

ws_level ws_level_times(ws_level level, double factor);
ws_level ws_level_over(ws_level level, double divisor);

/* Adds a level whose errors go with those of `sum`, as a busy spell slows all timers. */
void ws_level_add(ws_level *sum, ws_level level);

/* The level plus a figure that was measured once. */
ws_level ws_level_with_rest(ws_level level, double rest);

/* How many bins at the start of a series of durations are its warm-up. */
size_t ws_warm_up_bins(const ws_series *durations);

ws_level ws_level_of(const ws_series *series, size_t skipped_bins);

/* `further_noise` is a fraction, for what the calls' spread does not show. */
ws_change ws_compare_levels(ws_level base, ws_level new, double further_noise);
