/* How fast an energy counter runs against the integral of the power readings, and how sure that is.
 *
 * The ratio is the slope of a least-squares line through (power's integral, counter). Its margin
 * adds up what can tilt that line while the counter is sound: a power reading that lags by another
 * time than we take it to, the scatter about the line, and readings of an instant that miss some of
 * a changing load. */
#pragma once

#include <stdint.h>

/* One look at both, in microjoules from any zero. */
typedef struct ws_counter_look {
    int64_t time;
    double counter;
    double power;
    double watts;     /* the power reading then */
    double staleness; /* the counter may be behind by up to this many microjoules */
} ws_counter_look;

typedef struct ws_counter_fit {
    ws_counter_look first;
    ws_counter_look last;
    double count;
    /* Sums over the looks of counter (c) and power (p), both less the first look's, and watts. */
    double c, p, w, cc, cp, pp, pw;
    double staleness_squares;
    double sampling_variance; /* of the power's integral. The caller adds to it */
    double least_scatter;     /* known from before. The caller may set it */
} ws_counter_fit;

typedef struct ws_counter_ratio {
    double value;
    double margin;  /* INFINITY while there is nothing to go by */
    double scatter; /* root mean square, in microjoules */
} ws_counter_ratio;

/* A zeroed fit is empty. */
void ws_counter_fit_add(ws_counter_fit *fit, ws_counter_look look);
ws_counter_ratio ws_counter_fit_ratio(const ws_counter_fit *fit);
