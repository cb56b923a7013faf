/* From what the user typed to a run's folder. */
#pragma once

#include "store/folder.h"
#include "support/names.h"

/* `name` is a run's folder, or the id or name of a run under ws_runs_dir(dir); NULL is the run that
 * started last there. Gives the folder, to free. A name that several runs share, or a folder of
 * runs, means the latest of them. */
char *ws_find_run(const char *name, const char *dir, wattspan_error *error);

/* The same. Where it takes one of several runs, it appends a sentence that says so to `notice`. */
char *ws_pick_run(const char *name, const char *dir, ws_buffer *notice, wattspan_error *error);

/* Appends all the runs in the folder `name`, or else the one run that `name` means. */
bool ws_gather_runs(const char *name, ws_paths *folders, ws_names *notices, wattspan_error *error);

/* Appends a copy. False if out of memory. */
bool ws_add_path(ws_paths *paths, const char *path);

/* The folders under `dir` that hold run files, by path. Reads none of those files. */
bool ws_list_runs(const char *dir, ws_paths *folders, wattspan_error *error);
