/* Scalars, and the step counter that they move. */
#pragma once

#include "record/run.h"

/* Moves the counter, and gives the step to log at. `step` may be WATTSPAN_AUTO_STEP. */
int64_t ws_run_take_step(wattspan_run *run, int64_t step);

/* Only rank 0 stores scalars. */
bool ws_run_stores_scalars(const wattspan_run *run);

void ws_run_put_scalar(wattspan_run *run, const char *key, double value, int64_t step);
