/* What `wattspan run --auto` does before and after its command. The hooks are in
 * python/wattspan/_auto. */
#pragma once

#include "record/run.h"

/* Sets the variables that make each Python process of the command load the hooks. `project` and
 * `name` are the user's, or NULL. No thread may be running yet. False, having said why, if
 * wattspan's Python package is not there. */
bool ws_auto_prepare(const char *project, const char *name);

/* The command's name, to free. With `of_script`, that of the script or module that it runs, if one
 * is named, without folder and suffix. */
char *ws_program_name(char *const *command, bool of_script);

/* Moves into the wrapper's run the sites of the scripts that opened no run. Only rank 0's
 * scripts keep any, so only its wrapper may call this. */
void ws_auto_gather_sites(wattspan_run *wrapper);
