/* What a recorded run says about its place in a trade-off. */
#pragma once

#include "reader/stored_run.h"

#define WS_REACHED_KEY "reached"

typedef struct ws_outcome {
    double limit_watts; /* the highest in force on its GPUs; NAN if none was recorded */
    unsigned gpus;      /* at least 1 */
    double reached;     /* the last value of rank 0's scalar WS_REACHED_KEY, or NAN */
} ws_outcome;

bool ws_outcome_read(const ws_run *run, ws_outcome *outcome, wattspan_error *error);
