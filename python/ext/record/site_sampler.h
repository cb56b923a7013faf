/* Samples where the main thread is in the user's code. The GIL guards all of it. */
#pragma once

#include "ext/record/objects.h"

/* sample_sites(library_folders, spool, script) starts the thread, unless it runs. The file
 * `spool`, if that is not empty, keeps the samples until a run takes them, and in the end the time
 * that Python took to exit, as line 0 of `script`. */
PyObject *ws_py_sample_sites(PyObject *module, PyObject *args);
PyObject *ws_py_stop_sampling_sites(PyObject *module, PyObject *unused);

/* Set while the main thread is in a call that the hooks time. Samples then need not take the GIL.
 */
extern __attribute__((visibility("hidden"))) atomic_bool ws_py_main_is_hooked;

/* The samples go to this run from now on, with those from before there was any run. */
void ws_py_sites_follow(wattspan_run *run);

/* Before any run's end: stores what is left of its samples. */
void ws_py_sites_leave(wattspan_run *run);
