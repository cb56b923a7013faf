/* Each timer's watts by one fit, and their uncertainty. A timer's calls are made of segments, so
 * its watts are a linear function of the coefficients: parents follow from their children. */
#pragma once

#include "resolve/regression.h"

typedef struct ws_watts {
    double value; /* NAN if no reading is near the timer's calls */
    double margin;
} ws_watts;

/* Fills `watts`, by timer of the activity, from a fit of all blocks that is the last in `work`. The
 * margins hold the noise and what the priors hide, at 95%. False if out of memory. */
bool ws_timer_watts(const ws_regression *work, const ws_fit *fit, ws_watts *watts);

/* From the lowest to the highest of the phases that take a fair part of the time. */
double ws_watts_range(const ws_activity *activity, const ws_fit *fit);
