/* The private methods that wattspan._auto and wattspan._workers use. */
#pragma once

#include "ext/record/objects.h"

/* Of a Recorder. */
PyObject *ws_py_automatic_timer(ws_py_recorder *recorder, PyObject *name);
PyObject *ws_py_put_fact(ws_py_recorder *recorder, PyObject *args);
PyObject *ws_py_take_sites(ws_py_recorder *recorder, PyObject *unused);
PyObject *ws_py_add_worker_spans(ws_py_recorder *recorder, PyObject *args);

/* Of a Timer. */
PyObject *ws_py_timer_start_ago(ws_py_timer *timer, PyObject *seconds);
PyObject *ws_py_timer_use_events(ws_py_timer *timer, PyObject *unused);

/* Of the module, in a DataLoader's worker. */
PyObject *ws_py_catch_worker_spans(PyObject *module, PyObject *unused);
PyObject *ws_py_take_worker_spans(PyObject *module, PyObject *unused);
