/* The private methods that wattspan._auto and wattspan._workers use. */
#pragma once

#include "ext/record/objects.h"

/* Of a Recorder. */
PyObject *ws_py_put_fact(ws_py_recorder *recorder, PyObject *args);
PyObject *ws_py_take_sites(ws_py_recorder *recorder, PyObject *unused);
PyObject *ws_py_add_worker_spans(ws_py_recorder *recorder, PyObject *args);

/* Of the module, in a DataLoader's worker. */
PyObject *ws_py_catch_worker_spans(PyObject *module, PyObject *unused);
PyObject *ws_py_take_worker_spans(PyObject *module, PyObject *unused);
