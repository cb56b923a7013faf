/* A span's metadata: given before it begins, or added while it is open. */
#include "ext/record/objects.h"

/* None if there is nothing in it. */
static PyObject *to_json(PyObject *values, PyObject *earlier) {
    return ws_py_call_helper("wattspan._values", "metadata_json", "(OO)", values,
                             earlier ? earlier : Py_None);
}

bool ws_py_timer_set_json(ws_py_timer *timer, PyObject *json) {
    PyObject *thread = PyLong_FromUnsignedLongLong(ws_py_thread());
    PyObject *fresh = thread && !timer->next_metadata ? PyDict_New() : NULL;
    /* Making it may have run a collection, and so another thread. */
    if (!timer->next_metadata)
        timer->next_metadata = Py_XNewRef(fresh);
    bool ok = !PyErr_Occurred() && PyDict_SetItem(timer->next_metadata, thread, json) == 0;
    Py_XDECREF(fresh);
    Py_XDECREF(thread);
    return ok;
}

bool ws_py_timer_set_metadata(ws_py_timer *timer, PyObject *values) {
    PyObject *json = to_json(values, NULL);
    bool ok = json && ws_py_timer_set_json(timer, json);
    Py_XDECREF(json);
    return ok;
}

PyObject *ws_py_timer_take_json(ws_py_timer *timer) {
    if (!timer->next_metadata)
        return NULL;
    PyObject *thread = PyLong_FromUnsignedLongLong(ws_py_thread());
    PyObject *json = thread ? Py_XNewRef(PyDict_GetItem(timer->next_metadata, thread)) : NULL;
    if (!thread || (json && PyDict_DelItem(timer->next_metadata, thread) < 0))
        PyErr_Clear(); /* out of memory */
    Py_XDECREF(thread);
    if (PyDict_Size(timer->next_metadata) == 0)
        Py_CLEAR(timer->next_metadata);
    if (json == Py_None)
        Py_CLEAR(json);
    return json;
}

static ws_py_span *own_span(ws_py_timer *timer) {
    ws_py_span *span = ws_py_find_own_span(timer);
    if (span)
        ws_py_add_details(timer, span);
    return span;
}

PyObject *ws_py_timer_annotate(ws_py_timer *timer, PyObject *args, PyObject *values) {
    if (PyTuple_Size(args))
        return PyErr_Format(PyExc_TypeError, "annotate() takes only keywords: annotate(key=value)");
    ws_py_span *span = own_span(timer);
    /* A finish takes a timer's spans away, and has warned of that. */
    if (!span && ws_run_is_open(timer->core->run))
        ws_py_queue_mistake(timer->core, WS_NOTHING_TO_ANNOTATE, NULL);
    if (!span || !values)
        return ws_py_return(Py_NewRef(Py_None));
    PyObject *json = to_json(values, span->metadata);
    if (!json)
        return NULL;
    /* Python code has run, so the span may have moved. */
    if (json != Py_None && (span = own_span(timer))) {
        ws_span_annotate(timer->core, &span->span, PyBytes_AsString(json));
        Py_XDECREF(span->metadata);
        span->metadata = Py_NewRef(json);
    }
    Py_DECREF(json);
    return ws_py_return(Py_NewRef(Py_None));
}
