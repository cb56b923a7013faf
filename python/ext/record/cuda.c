/* The GPU, as the user's torch sees it. torch is never imported from here. */
#include "ext/record/objects.h"

enum { IS_STARTED, CURRENT_DEVICE, CURRENT_STREAM }; /* in the tuple of getters */

bool ws_py_synchronize(ws_py_timer *timer) {
    if (!PyDict_GetItemString(PyImport_GetModuleDict(), "torch"))
        return true;
    PyObject *fault = ws_py_call_helper("wattspan._cuda", "synchronize", "()");
    const char *text = fault && fault != Py_None ? PyUnicode_AsUTF8AndSize(fault, NULL) : NULL;
    if (text)
        ws_py_queue_mistake(timer->core, WS_SYNC_FAILED, text);
    Py_XDECREF(fault);
    return !PyErr_Occurred() || ws_py_absorb_error();
}

/* The tuple of `_cuda.stream_getters`, which is never freed. NULL if there is no CUDA. */
static PyObject *stream_getters(void) {
    static PyObject *getters;
    static PyObject *asked_of;
    static PyObject *module_name;
    if (!module_name && !(module_name = PyUnicode_InternFromString("torch")))
        return NULL;
    PyObject *torch = PyDict_GetItem(PyImport_GetModuleDict(), module_name);
    if (torch && torch != asked_of) {
        Py_INCREF(torch);
        PyObject *found = ws_py_call_helper("wattspan._cuda", "stream_getters", "()");
        if (!found && !ws_py_absorb_error()) {
            Py_DECREF(torch);
            return NULL;
        }
        if (found && found != Py_None && !ws_gpu_marks_available())
            Py_CLEAR(found);
        /* This is before any C library's exit handlers, but after Python's own end the runs. */
        if (found && found != Py_None)
            Py_AtExit(ws_gpu_marks_shut_down);
        getters = found;
        asked_of = torch;
    }
    return torch && getters != Py_None ? getters : NULL;
}

/* Once it has, it is not asked again: the question runs a Python frame. */
static bool cuda_has_started(PyObject *getters) {
    static PyObject *started_for;
    if (started_for != getters) {
        PyObject *answer = PyObject_CallNoArgs(PyTuple_GetItem(getters, IS_STARTED));
        started_for = answer && PyObject_IsTrue(answer) == 1 ? getters : NULL;
        Py_XDECREF(answer);
    }
    return started_for == getters;
}

/* -1 if the program uses none yet. */
static int device_in_use(PyObject *getters) {
    PyObject *current = cuda_has_started(getters)
                            ? PyObject_CallNoArgs(PyTuple_GetItem(getters, CURRENT_DEVICE))
                            : NULL;
    int device = current ? ws_gpu_in_use((int)PyLong_AsLong(current)) : -1;
    Py_XDECREF(current);
    return device;
}

bool ws_py_current_stream(ws_py_timer *timer, ws_gpu_stream *stream) {
    PyObject *getters = stream_getters();
    int device = getters ? device_in_use(getters) : -1;
    PyObject *handle =
        device >= 0 ? PyObject_CallFunction(PyTuple_GetItem(getters, CURRENT_STREAM), "i", device)
                    : NULL;
    if (handle)
        *stream = (ws_gpu_stream){.device = device, .handle = (uintptr_t)PyLong_AsVoidPtr(handle)};
    bool failed = !getters || PyErr_Occurred();
    bool found = handle && !failed;
    Py_XDECREF(handle);
    if (failed && (!PyErr_Occurred() || ws_py_absorb_error()))
        ws_py_queue_mistake(timer->core, WS_NO_CUDA, NULL);
    return found;
}

PyObject *ws_py_gpu_in_use(PyObject *Py_UNUSED(module), PyObject *current) {
    int device = (int)PyLong_AsLong(current);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(ws_gpu_in_use(device));
}
