/* Gives an open run other settings, as when a script takes over the run that was opened for it. */
#pragma once

#include "record/run.h"

/* Texts that are NULL stay as they are, and so does the energy unless it is asked to be off or
 * estimated. The run keeps its id, folder and rank. */
bool ws_run_amend(wattspan_run *run, const char *project, const wattspan_options *options,
                  wattspan_error *error);
