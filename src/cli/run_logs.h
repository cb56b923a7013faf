/* Power logs named on the command line, joined to a run. */
#pragma once

#include "cli/log_options.h"
#include "energy/attached_logs.h"

/* Finds the run that `name` means (NULL is the latest) and opens it. */
ws_run *ws_cli_open_run(const char *name, ws_depth depth, wattspan_error *error);

/* Each of the `count` words is [HOST=]FILE; `use.host` is taken from it. */
bool ws_cli_add_logs(ws_run *run, const char *const *words, size_t count,
                     ws_log_arguments *arguments, ws_log_use use, wattspan_error *error);
