/* Samples where the main thread is in the user's code. The GIL guards all of it. */
#pragma once

#include "ext/record/objects.h"

/* sample_sites(library_folders, spool) starts the thread, unless it runs. Until a run takes the
 * samples, they are also kept in the file `spool`, if that is not empty. */
PyObject *ws_py_sample_sites(PyObject *module, PyObject *args);
PyObject *ws_py_stop_sampling_sites(PyObject *module, PyObject *unused);

/* The samples go to this run from now on, with those from before there was any run. */
void ws_py_sites_follow(wattspan_run *run);

/* Before any run's end: stores what is left of its samples. */
void ws_py_sites_leave(wattspan_run *run);
