#include "ext/record/automatic.h"

#include "ext/record/site_sampler.h"
#include "record/worker_spans.h"

static bool is_open(const ws_py_recorder *recorder) {
    return recorder->run && ws_run_is_open(recorder->run);
}

PyObject *ws_py_put_fact(ws_py_recorder *recorder, PyObject *args) {
    ws_record record = {.kind = WS_RECORD_FACT};
    if (!PyArg_ParseTuple(args, "ss", &record.fact.key, &record.fact.value))
        return NULL;
    if (is_open(recorder))
        ws_run_put(recorder->run, &record);
    Py_RETURN_NONE;
}

PyObject *ws_py_take_sites(ws_py_recorder *recorder, PyObject *Py_UNUSED(unused)) {
    if (is_open(recorder))
        ws_py_sites_follow(recorder->run);
    Py_RETURN_NONE;
}

PyObject *ws_py_add_worker_spans(ws_py_recorder *recorder, PyObject *args) {
    static ws_worker_tracks tracks;
    static ws_py_recorder *tracks_of; /* held, as the tracks point into its run */
    int worker;
    const uint8_t *parcel;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "iy#", &worker, &parcel, &size))
        return NULL;
    if (!is_open(recorder))
        Py_RETURN_NONE;
    ws_py_recorder *earlier = tracks_of;
    if (earlier != recorder)
        ws_worker_tracks_free(&tracks);
    tracks_of = (ws_py_recorder *)Py_NewRef((PyObject *)recorder);
    ws_worker_unpack(recorder->run, &tracks, worker, (ws_cursor){parcel, parcel + size});
    Py_XDECREF((PyObject *)earlier);
    return ws_py_return(Py_NewRef(Py_None));
}

static ws_buffer caught;

static void catch_span(const wattspan_timer *timer, int64_t start, int64_t end) {
    if (!timer->disabled)
        ws_worker_pack(&caught, timer, start, end);
}

PyObject *ws_py_catch_worker_spans(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    ws_span_catcher = catch_span;
    Py_RETURN_NONE;
}

PyObject *ws_py_take_worker_spans(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    ws_buffer parcel = {0};
    ws_worker_seal(&caught, &parcel);
    Py_ssize_t size = parcel.failed ? 0 : (Py_ssize_t)parcel.size;
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)parcel.data, size);
    ws_buffer_free(&parcel);
    return bytes;
}
