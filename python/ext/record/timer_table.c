/* A program may make up a new timer name for every request. Timers that nobody holds are therefore
 * dropped from time to time, and made again if their names come back. */
#include "ext/record/objects.h"

enum { FIRST_SWEEP = 4096 };

ws_py_timer *ws_timer_table_find(ws_timer_table *table, PyObject *name) {
    return table->timers && PyUnicode_Check(name)
               ? (ws_py_timer *)PyDict_GetItemWithError(table->timers, name)
               : NULL;
}

bool ws_timer_table_put(ws_timer_table *table, PyObject *name, ws_py_timer *timer) {
    PyObject *fresh = table->timers ? NULL : PyDict_New();
    /* Making it may have run a collection, and so another thread. */
    if (!table->timers)
        table->timers = Py_XNewRef(fresh);
    Py_XDECREF(fresh);
    return table->timers && PyDict_SetItem(table->timers, name, (PyObject *)timer) == 0;
}

bool ws_timer_table_needs_sweep(const ws_timer_table *table) {
    return table->timers && PyDict_Size(table->timers) >= WS_MAX(table->sweep_at, FIRST_SWEEP);
}

/* A run keeps its timers' options and sums. With no run, only the object does. */
static bool has_settings(const ws_py_timer *timer) {
    bool has_run = timer->core->run->claim.header != NULL;
    if (has_run && !ws_run_is_open(timer->core->run))
        return false;
    return timer->step_count || timer->next_metadata || (!has_run && timer->core->flags);
}

/* Past the limit on names, even settings are given up. */
static bool is_needed(ws_py_timer *timer, bool past_limit) {
    ws_py_timer_clear(timer); /* its bound methods refer to it */
    return Py_REFCNT((PyObject *)timer) > 1 || (!past_limit && has_settings(timer));
}

bool ws_timer_table_sweep(ws_timer_table *table, bool (*is_running)(ws_py_timer *timer)) {
    PyObject *kept = PyDict_New();
    PyObject *all = table->timers;
    if (!kept || !all) {
        Py_XDECREF(kept);
        return kept != NULL;
    }
    bool past_limit = PyDict_Size(all) > WS_MAX_TIMERS;
    PyObject *name;
    PyObject *timer;
    for (Py_ssize_t position = 0; PyDict_Next(all, &position, &name, &timer);) {
        bool keep = is_running((ws_py_timer *)timer) || is_needed((ws_py_timer *)timer, past_limit);
        if (keep && PyDict_SetItem(kept, name, timer) < 0) {
            Py_DECREF(kept);
            return false;
        }
    }
    table->timers = kept;
    table->sweep_at = 2 * PyDict_Size(kept);
    Py_DECREF(all);
    return true;
}
