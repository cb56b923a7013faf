/* From what the user typed to a run's folder. */
#pragma once

#include "store/folder.h"

/* `name` is a run's folder, or the id or name of a run under ws_runs_dir(dir); NULL is the run that
 * started last there. Gives the folder, to free. An ambiguous name's error lists the ids. */
char *ws_find_run(const char *name, const char *dir, wattspan_error *error);

/* The folders under `dir` that hold run files, by path. Reads none of those files. */
bool ws_list_runs(const char *dir, ws_paths *folders, wattspan_error *error);
