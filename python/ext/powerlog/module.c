/* wattspan._powerlog: the log reader, for wattspan.analyze. */
#include "ext/binding.h"

#include "output/energy.h"
#include "support/clock.h"

#define CAPSULE_NAME "wattspan.log"
#define SIGNAL_CHECK_PERIOD (50 * WS_MILLISECOND)

/* The reader runs without the GIL, and its callbacks take it back for a moment. */
typedef struct callbacks {
    PyThreadState *thread;
    PyObject *utc_offset;
    int64_t next_check;
} callbacks;

static bool lookup_zone(void *context, const char *zone, int64_t unix_seconds, int32_t *east) {
    callbacks *state = context;
    PyEval_RestoreThread(state->thread);
    PyObject *result = PyErr_Occurred() ? NULL
                                        : PyObject_CallFunction(state->utc_offset, "sL", zone,
                                                                (long long)unix_seconds);
    bool found = result && result != Py_None;
    if (found)
        *east = (int32_t)PyLong_AsLong(result);
    Py_XDECREF(result);
    state->thread = PyEval_SaveThread();
    return found;
}

static bool check_signals(void *context, uint64_t bytes, uint64_t size) {
    (void)bytes;
    (void)size;
    callbacks *state = context;
    int64_t now = ws_system_time(CLOCK_MONOTONIC);
    if (now < state->next_check)
        return true;
    state->next_check = now + SIGNAL_CHECK_PERIOD;
    PyEval_RestoreThread(state->thread);
    bool go_on = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
    state->thread = PyEval_SaveThread();
    return go_on;
}

static void free_log(PyObject *capsule) {
    ws_log_free(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

static PyObject *read_log(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    static char *names[] = {"path",    "utc_offset", "zeus_rule", "totals_only", "column",
                            "channel", "unit",       "period",    "devices",     "tz",
                            "dates",   "energy",     NULL};
    callbacks state = {0};
    ws_log_options options = {.lookup_zone = lookup_zone,
                              .progress = check_signals,
                              .context = &state,
                              .python_names = true};
    const char *path;
    int zeus_rule = 0;
    int totals_only = 0;
    long long devices = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "yO|$ppzzzdLzzz", names, &path,
                                     &state.utc_offset, &zeus_rule, &totals_only, &options.column,
                                     &options.channel, &options.unit, &options.period, &devices,
                                     &options.tz, &options.dates, &options.energy))
        return NULL;
    options.rule = zeus_rule ? WS_RULE_ZEUS : WS_RULE_EXACT;
    options.totals_only = totals_only;
    options.devices = devices;
    wattspan_error error;
    state.thread = PyEval_SaveThread();
    ws_log *log = ws_log_read(path, &options, &error);
    PyEval_RestoreThread(state.thread);
    PyObject *capsule = NULL;
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0)
        capsule = log ? PyCapsule_New(log, CAPSULE_NAME, free_log) : ws_py_raise(&error);
    if (!capsule)
        ws_log_free(log);
    return capsule;
}

static PyObject *integrate(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    double start;
    double end;
    if (!PyArg_ParseTuple(arguments, "Odd", &capsule, &start, &end))
        return NULL;
    ws_log *log = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (!log)
        return NULL;
    wattspan_error error;
    ws_energy energy;
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = ws_integrate(&energy, &log, 1, start, end, &error);
    PyEval_RestoreThread(thread);
    if (!ok)
        return ws_py_raise(&error);
    ws_buffer out = {0};
    ws_put_energy_json(&out, &energy);
    ws_energy_free(&energy);
    return ws_py_take_text(&out);
}

static PyMethodDef methods[] = {
    {"read", (PyCFunction)(void (*)(void))read_log, METH_VARARGS | METH_KEYWORDS, NULL},
    {"integrate", integrate, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "wattspan._powerlog", .m_methods = methods};

PyMODINIT_FUNC PyInit__powerlog(void) { return PyModuleDef_Init(&definition); }
