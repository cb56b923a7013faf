/* What `async with` awaits. The span has begun or ended by then, so nothing is left to do. */
#include "ext/record/objects.h"

typedef struct ready_object {
    PyObject ob_base;
    PyObject *value;
} ready_object;

static PyTypeObject *ready_type;

PyObject *ws_py_ready(PyObject *value) {
    ready_object *ready = value ? (ready_object *)PyType_GenericAlloc(ready_type, 0) : NULL;
    if (ready)
        ready->value = value;
    else
        Py_XDECREF(value);
    return (PyObject *)ready;
}

static PyObject *ready_next(ready_object *ready) {
    PyErr_SetObject(PyExc_StopIteration, ready->value);
    return NULL;
}

static void ready_free(ready_object *ready) {
    Py_DECREF(ready->value);
    ws_py_free_object((PyObject *)ready);
}

bool ws_py_add_ready_type(PyObject *module) {
    static PyType_Slot slots[] = {{Py_am_await, PyObject_SelfIter},
                                  {Py_tp_iter, PyObject_SelfIter},
                                  {Py_tp_iternext, ready_next},
                                  {Py_tp_dealloc, ready_free},
                                  {0}};
    static PyType_Spec spec = {"wattspan._record.Ready", sizeof(ready_object), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (ready_type = ws_py_add_type(module, &spec, NULL)) != NULL;
}
