/* run.count(), and the same for what wattspan counts by itself. */
#include "record/count.h"
#include "ext/record/objects.h"

/* NULL after a warning, or with an exception set. */
__attribute__((noinline)) static ws_unit *find_unit(ws_py_recorder *recorder, PyObject *name,
                                                    unsigned flags) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (!text && !ws_py_absorb_error())
        return NULL;
    /* A NUL or a lone surrogate is refused as a control character is. */
    ws_unit *unit =
        ws_unit_get(recorder->run, text && strlen(text) == (size_t)size ? text : "\x01", flags);
    if (unit) {
        size_t index = ws_py_hash_address(name) % WS_UNIT_CACHE_SIZE;
        PyObject *old_name = recorder->units[flags][index].name;
        recorder->units[flags][index].name = Py_NewRef(name);
        recorder->units[flags][index].unit = unit;
        Py_XDECREF(old_name);
    }
    return unit;
}

/* False if the program's own exception came up. */
__attribute__((noinline)) static bool skip_amount(wattspan_run *run, ws_unit *unit,
                                                  PyObject *value) {
    if (PyErr_Occurred() && !ws_py_absorb_error())
        return false;
    ws_shown_value shown;
    if (unit->told_of_bad_amount)
        return true;
    if (!ws_py_show(value, shown))
        return false;
    ws_unit_warn_of_amount(run, unit, shown);
    return true;
}

WS_INLINE PyObject *count_all(ws_py_recorder *recorder, PyObject *const *values,
                              Py_ssize_t positional, PyObject *names, unsigned flags) {
    if (WS_UNLIKELY(positional))
        return PyErr_Format(PyExc_TypeError, "count() takes only keywords: count(tokens=512)");
    wattspan_run *run = recorder->run;
    Py_ssize_t count = names && run && ws_run_is_open(run) ? Py_SIZE(names) : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        size_t index = ws_py_hash_address(name) % WS_UNIT_CACHE_SIZE;
        ws_unit *unit = recorder->units[flags][index].unit;
        if (WS_UNLIKELY(recorder->units[flags][index].name != name) &&
            !(unit = find_unit(recorder, name, flags))) {
            if (PyErr_Occurred())
                return NULL;
            continue;
        }
        /* Both give -1 when they fail. */
        double amount =
            PyLong_CheckExact(values[i]) ? PyLong_AsDouble(values[i]) : PyFloat_AsDouble(values[i]);
        if (WS_LIKELY(ws_is_amount(amount)))
            ws_count(run, unit, amount, ws_py_held_task_slot());
        else if (!skip_amount(run, unit, values[i]))
            return NULL;
    }
    Py_INCREF(Py_None);
    return ws_py_return(Py_None);
}

PyObject *ws_py_run_count(ws_py_recorder *recorder, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords) {
    return count_all(recorder, args, count, keywords, 0);
}

PyObject *ws_py_run_count_automatic(ws_py_recorder *recorder, PyObject *const *args,
                                    Py_ssize_t count, PyObject *keywords) {
    return count_all(recorder, args, count, keywords, WS_UNIT_AUTOMATIC);
}
