/* Finds the run that a command's argument means. */
#pragma once

#include "reader/find_run.h"

/* As ws_find_run. Where it chooses one of several runs, it says so on standard error. */
char *ws_cli_find_run(const char *name, const char *dir, wattspan_error *error);
