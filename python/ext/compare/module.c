/* wattspan._compare: diffs, trade-offs, filters and totals. */
#include "ext/compare/sweeps.h"

#include "output/diff.h"

#include <math.h>

static bool write_diff(ws_buffer *json, char *base, char *new, const char *per,
                       wattspan_error *error) {
    const ws_paths folders[WS_SIDES] = {{&base, 1}, {&new, 1}};
    PyThreadState *thread = PyEval_SaveThread();
    ws_diff found;
    bool ok = ws_diff_make_sides(&found, folders, per, error);
    if (ok)
        ws_diff_json(json, &found, NAN);
    ws_diff_free(&found);
    PyEval_RestoreThread(thread);
    return ok;
}

static PyObject *diff(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *base;
    PyObject *new;
    const char *per = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&|z", PyUnicode_FSConverter, &base, PyUnicode_FSConverter,
                          &new, &per))
        return NULL;
    ws_buffer json = {0};
    wattspan_error error;
    bool ok = write_diff(&json, PyBytes_AsString(base), PyBytes_AsString(new), per, &error);
    Py_DECREF(base);
    Py_DECREF(new);
    return ok ? ws_py_take_text(&json) : ws_py_raise(&error);
}

static PyMethodDef functions[] = {{"diff", diff, METH_VARARGS, NULL},
                                  {"gather", ws_py_gather, METH_O, NULL},
                                  {"matching", ws_py_matching, METH_VARARGS, NULL},
                                  {"total", ws_py_total, METH_VARARGS, NULL},
                                  {"tradeoff", ws_py_tradeoff, METH_VARARGS, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "wattspan._compare",
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__compare(void) { return PyModuleDef_Init(&definition); }
