/* The functions of wattspan._compare that take many runs. */
#pragma once

#include "ext/binding.h"

PyObject *ws_py_gather(PyObject *module, PyObject *name);
PyObject *ws_py_matching(PyObject *module, PyObject *arguments);
PyObject *ws_py_total(PyObject *module, PyObject *arguments);
PyObject *ws_py_tradeoff(PyObject *module, PyObject *arguments);
