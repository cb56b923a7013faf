/* The GPU, as the user's torch sees it. torch is never imported from here. */
#include "ext/record/objects.h"

void ws_py_synchronize(wattspan_timer *timer) {
    if (!PyDict_GetItemString(PyImport_GetModuleDict(), "torch"))
        return;
    PyObject *fault = ws_py_call_helper("wattspan._cuda", "synchronize", "()");
    const char *text = fault && fault != Py_None ? PyUnicode_AsUTF8AndSize(fault, NULL) : NULL;
    if (text)
        ws_py_queue_mistake(timer, WS_SYNC_FAILED, text);
    Py_XDECREF(fault);
    /* A Ctrl-C during the wait is raised again once the span is in order. */
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Clear();
}

/* torch's functions for the current device and its stream; None if it has no CUDA. */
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
        if (found && found != Py_None && !ws_gpu_marks_available())
            Py_CLEAR(found);
        getters = found;
        asked_of = torch;
    }
    return torch && getters != Py_None ? getters : NULL;
}

bool ws_py_current_stream(wattspan_timer *timer, ws_gpu_stream *stream) {
    PyObject *getters = stream_getters();
    PyObject *device = getters ? PyObject_CallNoArgs(PyTuple_GetItem(getters, 0)) : NULL;
    PyObject *handle =
        device ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(getters, 1), device, NULL) : NULL;
    if (handle)
        *stream = (ws_gpu_stream){.device = (int)PyLong_AsLong(device),
                                  .handle = (uintptr_t)PyLong_AsVoidPtr(handle)};
    bool found = handle && !PyErr_Occurred();
    Py_XDECREF(device);
    Py_XDECREF(handle);
    PyErr_Clear();
    if (!found)
        ws_py_queue_mistake(timer, WS_NO_CUDA, NULL);
    return found;
}
