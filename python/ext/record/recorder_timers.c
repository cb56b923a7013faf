/* A run's Timers: finding them by name, and letting go of them at its finish. */
#include "ext/record/objects.h"

static void warn_of_change(ws_py_timer *timer, unsigned changed) {
    ws_py_queue_mistake(timer->core, WS_OPTION_CHANGED,
                        changed & WS_TIMER_ACCUMULATE  ? "accumulate"
                        : changed & WS_TIMER_ALL_RANKS ? "all_ranks"
                                                       : "sync");
}

static bool is_running(ws_py_timer *timer) { return ws_py_open_count(timer) > 0; }

/* The cache holds references, which would keep its timers from being swept. */
static bool sweep(ws_py_recorder *recorder) {
    for (size_t i = 0; i < WS_NAME_CACHE_SIZE; i++) {
        Py_CLEAR(recorder->cache[i].name);
        Py_CLEAR(recorder->cache[i].timer);
    }
    return ws_timer_table_sweep(&recorder->table, is_running);
}

/* A new reference. */
static ws_py_timer *find_or_make(ws_py_recorder *recorder, PyObject *name,
                                 ws_timer_options options) {
    ws_py_timer *timer = ws_timer_table_find(&recorder->table, name);
    if (timer || PyErr_Occurred())
        return (ws_py_timer *)Py_XNewRef((PyObject *)timer);
    if (ws_timer_table_needs_sweep(&recorder->table) && !sweep(recorder))
        return NULL;
    timer = ws_py_timer_new(ws_py_timer_type, recorder->run, name,
                            options.flags | (recorder->default_flags & ~options.given));
    /* Making it may have run a collection, and so another thread. */
    ws_py_timer *first = timer ? ws_timer_table_find(&recorder->table, name) : NULL;
    if (!first && !PyErr_Occurred() && ws_timer_table_put(&recorder->table, name, timer))
        return timer;
    Py_XINCREF((PyObject *)first);
    Py_XDECREF((PyObject *)timer);
    return first;
}

static inline size_t cache_index(const PyObject *name) {
    return ws_py_hash_address(name) % WS_NAME_CACHE_SIZE;
}

ws_py_timer *ws_py_recorder_timer(ws_py_recorder *recorder, PyObject *name,
                                  ws_timer_options options) {
    size_t index = cache_index(name);
    ws_py_timer *timer = recorder->cache[index].timer;
    if (WS_LIKELY(recorder->cache[index].name == name)) {
        Py_INCREF((PyObject *)timer);
    } else {
        if (!(timer = find_or_make(recorder, name, options)))
            return NULL;
        PyObject *old_name = recorder->cache[index].name;
        PyObject *old_timer = (PyObject *)recorder->cache[index].timer;
        recorder->cache[index].name = Py_NewRef(name);
        recorder->cache[index].timer = (ws_py_timer *)Py_NewRef((PyObject *)timer);
        Py_XDECREF(old_name);
        Py_XDECREF(old_timer);
    }
    unsigned changed = (timer->core->flags ^ options.flags) & options.given;
    if (WS_UNLIKELY(changed))
        warn_of_change(timer, changed);
    return timer;
}

__attribute__((noinline)) static PyObject *get_timer_slowly(ws_py_recorder *recorder,
                                                            PyObject *const *args, Py_ssize_t count,
                                                            PyObject *keywords) {
    ws_timer_call call;
    if (!ws_py_timer_arguments(args, count, keywords, &call))
        return NULL;
    ws_py_timer *timer = ws_py_recorder_timer(recorder, call.name, call.options);
    if (timer && !ws_py_timer_prepare(timer, &call))
        Py_CLEAR(timer);
    return ws_py_return((PyObject *)timer);
}

PyObject *ws_py_run_timer(ws_py_recorder *recorder, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords) {
    if (WS_LIKELY(count == 1 && !keywords)) {
        size_t index = cache_index(args[0]);
        if (WS_LIKELY(recorder->cache[index].name == args[0]))
            return Py_NewRef((PyObject *)recorder->cache[index].timer);
    }
    return get_timer_slowly(recorder, args, count, keywords);
}

bool ws_py_recorder_close_timers(ws_py_recorder *recorder, bool warn) {
    if (!recorder->table.timers)
        return true;
    /* Closing one may free a task, whose code may make timers. */
    PyObject *timers = PyDict_Values(recorder->table.timers);
    for (Py_ssize_t i = 0; timers && i < PyList_Size(timers); i++)
        ws_py_timer_close((ws_py_timer *)PyList_GetItem(timers, i), warn);
    Py_XDECREF(timers);
    return timers != NULL;
}

/* A Timer that the program still holds gets a core of its own, so that the run's can all go. */
bool ws_py_recorder_free_timers(ws_py_recorder *recorder) {
    if (!sweep(recorder))
        return false;
    PyObject *timers = recorder->table.timers;
    PyObject *object;
    for (Py_ssize_t position = 0; timers && PyDict_Next(timers, &position, NULL, &object);) {
        ws_py_timer *timer = (ws_py_timer *)object;
        wattspan_timer *core = timer->owns_core ? timer->core : ws_timer_detached_copy(timer->core);
        if (!core) {
            PyErr_NoMemory();
            return false;
        }
        timer->core = core;
        timer->owns_core = true;
    }
    ws_run_free_timers(recorder->run);
    return true;
}
