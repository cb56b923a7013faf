#include "ext/record/hook_timers.h"

#include <inttypes.h>

enum { STEPS, SAMPLES, TOKENS };

static bool is_open(const ws_hook_timers *timers) {
    return timers->recorder->run && ws_run_is_open(timers->recorder->run);
}

/* It accumulates, unless the script has made it otherwise. That is no cause for a warning. */
static ws_py_timer *make_timer(ws_hook_timers *timers, ws_hooked kind) {
    static const char *const names[] = {
        [WS_HOOKED_WAIT] = "data/wait",          [WS_HOOKED_FORWARD] = "train/forward",
        [WS_HOOKED_EVALUATION] = "eval/forward", [WS_HOOKED_BACKWARD] = "train/backward",
        [WS_HOOKED_STEP] = "train/optimizer",    [WS_HOOKED_SAVE] = "checkpoint"};
    bool on_gpu = timers->uses_events && kind != WS_HOOKED_WAIT && kind != WS_HOOKED_SAVE;
    ws_timer_options options = {.flags = WS_TIMER_ACCUMULATE | (on_gpu ? WS_TIMER_EVENTS : 0)};
    PyObject *name = PyUnicode_FromString(names[kind]);
    ws_py_timer *timer = name ? ws_py_recorder_timer(timers->recorder, name, options) : NULL;
    Py_XDECREF(name);
    if (timer) /* torch may be built for CUDA on a machine that has none */
        timer->core->mistakes_told |= 1U << WS_NO_CUDA;
    return timer;
}

int ws_hook_timers_start(ws_hook_timers *timers, ws_hooked kind, int64_t head_start) {
    if (!timers->timers[kind] && !(timers->timers[kind] = make_timer(timers, kind)))
        return -1;
    ws_py_timer *timer = timers->timers[kind];
    if (!timers->open[kind] && ws_py_open_count(timer))
        return 0;
    bool began;
    if (head_start) {
        timer->head_start = head_start;
        began = ws_py_timer_begin(timer, WS_BY_START);
    } else {
        PyObject *result = ws_py_timer_start(timer, NULL);
        began = result != NULL;
        Py_XDECREF(result);
    }
    timers->open[kind] += began;
    return began ? 1 : -1;
}

bool ws_hook_timers_stop(ws_hook_timers *timers, ws_hooked kind, bool is_call) {
    ws_py_timer *timer = timers->timers[kind];
    timers->open[kind]--;
    if (!is_call || !ws_py_open_count(timer)) { /* a run that has ended has no spans */
        ws_py_timer_cancel(timer);
        return true;
    }
    PyObject *seconds = ws_py_timer_stop(timer, NULL, 0, NULL);
    Py_XDECREF(seconds);
    return seconds != NULL;
}

static void count(ws_hook_timers *timers, int unit, double amount) {
    static const char *const names[] = {"steps", "samples", "tokens"};
    wattspan_run *run = timers->recorder->run;
    if (!(amount > 0) || !is_open(timers))
        return;
    if (!timers->units[unit])
        timers->units[unit] = ws_unit_get(run, names[unit], WS_UNIT_AUTOMATIC);
    if (timers->units[unit])
        ws_count(run, timers->units[unit], amount, ws_py_held_task_slot());
}

/* The timers also get a point about once a second, for their charts. */
void ws_hook_timers_count_step(ws_hook_timers *timers) {
    count(timers, STEPS, 1);
    timers->steps++;
    if (ws_now() < timers->point_due)
        return;
    timers->point_due = ws_now() + WS_SECOND;
    for (size_t i = 0; i < WS_HOOKED_KINDS; i++)
        if (timers->timers[i])
            ws_py_timer_flush(timers->timers[i], timers->steps);
}

static void put_settings(ws_hook_timers *timers, PyObject *settings) {
    for (Py_ssize_t i = 0; settings && is_open(timers) && i < PyTuple_Size(settings); i++) {
        ws_record record = {.kind = WS_RECORD_FACT};
        if (PyArg_ParseTuple(PyTuple_GetItem(settings, i), "ss", &record.fact.key,
                             &record.fact.value))
            ws_run_put(timers->recorder->run, &record);
        else
            PyErr_Clear();
    }
}

void ws_hook_timers_tell_evaluation_wait(ws_hook_timers *timers) {
    if (timers->evaluation_wait_told == timers->batches.evaluation_wait || !is_open(timers))
        return;
    timers->evaluation_wait_told = timers->batches.evaluation_wait;
    char value[24];
    snprintf(value, sizeof value, "%" PRId64, timers->evaluation_wait_told);
    ws_run_put(timers->recorder->run,
               &(ws_record){.kind = WS_RECORD_FACT, .fact = {"loader/evaluation_wait_ns", value}});
}

void ws_hook_timers_count_batches(ws_hook_timers *timers, bool counts) {
    ws_loader_pass *from;
    ws_batch trained = ws_batches_backward(&timers->batches, &from);
    if (counts) {
        count(timers, SAMPLES, trained.samples);
        count(timers, TOKENS, trained.tokens);
    }
    ws_hook_timers_tell_evaluation_wait(timers);
    if (from && from != timers->described) {
        timers->described = from;
        put_settings(timers, timers->settings[from - timers->batches.passes]);
    }
}

static PyObject *make(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *run;
    int uses_events;
    ws_hook_timers *timers = PyArg_ParseTuple(args, "Op", &run, &uses_events)
                                 ? (ws_hook_timers *)PyType_GenericAlloc(type, 0)
                                 : NULL;
    if (timers) {
        timers->recorder = (ws_py_recorder *)Py_NewRef(run);
        timers->uses_events = uses_events;
        timers->point_due = ws_now() + WS_SECOND;
    }
    return (PyObject *)timers;
}

static void release(ws_hook_timers *timers) {
    for (size_t i = 0; i < WS_HOOKED_KINDS; i++)
        Py_XDECREF((PyObject *)timers->timers[i]);
    for (size_t i = 0; i < WS_MOST_LOADER_PASSES; i++) {
        Py_XDECREF(timers->settings[i]);
        Py_XDECREF(timers->measures[i]);
    }
    ws_batches_free(&timers->batches);
    Py_DECREF((PyObject *)timers->recorder);
    ws_py_free_object((PyObject *)timers);
}

bool ws_py_add_hook_timers_type(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_new, make}, {Py_tp_dealloc, release}, {0}};
    static PyType_Spec spec = {"wattspan._record.HookTimers", sizeof(ws_hook_timers), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return ws_py_add_type(module, &spec, NULL) != NULL;
}
