/* Opens a run for questions: reads its folder, then divides its energy among its processes. */
#pragma once

#include "reader/stored_run.h"

ws_run *ws_run_open(const char *folder, ws_depth depth, wattspan_error *error);

/* The same with all options given, where ws_run_open uses every CPU and the user's cache. */
ws_run *ws_run_open_with(const char *folder, ws_read_options options, wattspan_error *error);

/* Reads only the files and bytes that are new. Pointers to channels and nodes go stale; node
 * numbers do not. After a failure the run may only be closed. */
bool ws_run_refresh(ws_run *run, wattspan_error *error);

void ws_run_close(ws_run *run);
