/* The base of wattspan.Run: opening and ending the C run, and which run is current. */
#include "ext/record/automatic.h"
#include "ext/record/site_sampler.h"
#include "record/amend.h"
#include "record/scalars.h"
#include "support/system.h"

static ws_py_recorder *newest_open;
static ws_py_recorder *stand_in;

ws_py_recorder *ws_py_current_recorder(void) {
    ws_py_recorder *newest = NULL;
    for (ws_py_recorder *recorder = newest_open; recorder; recorder = recorder->older) {
        if (!ws_run_is_open(recorder->run))
            continue;
        if (recorder->thread == ws_py_thread_number)
            return recorder;
        newest = newest ? newest : recorder;
    }
    return newest ? newest : stand_in;
}

PyObject *ws_py_runs_of_this_thread(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *runs = PyList_New(0);
    for (ws_py_recorder *recorder = newest_open; runs && recorder; recorder = recorder->older)
        if (ws_run_is_open(recorder->run) && recorder->thread == ws_py_thread() &&
            PyList_Append(runs, (PyObject *)recorder) < 0)
            Py_CLEAR(runs);
    return runs;
}

static void recorder_free(ws_py_recorder *recorder) {
    for (size_t i = 0; i < WS_NAME_CACHE_SIZE; i++) {
        Py_XDECREF(recorder->cache[i].name);
        Py_XDECREF((PyObject *)recorder->cache[i].timer);
    }
    for (size_t i = 0; i < WS_UNIT_CACHE_SIZE; i++) {
        Py_XDECREF(recorder->units[0][i].name);
        Py_XDECREF(recorder->units[WS_UNIT_AUTOMATIC][i].name);
    }
    Py_XDECREF(recorder->table.timers);
    ws_interval_free(&recorder->last_interval);
    ws_py_free_object((PyObject *)recorder);
}

static int optional_bytes(PyObject *value, const char **text) {
    return value == Py_None || PyBytes_AsStringAndSize(value, (char **)text, NULL) == 0;
}

/* On a run that is open, this changes its settings. */
static PyObject *open_run(ws_py_recorder *recorder, PyObject *args, PyObject *keywords) {
    static char *names[] = {
        "project", "run_name",       "dir",       "run_id",        "job",
        "config",  "tags",           "notes",     "timing_prefix", "system_prefix",
        "resume",  "energy",         "has_rank",  "rank",          "world_size",
        "nvtx",    "watts_per_core", "all_ranks", "with_startup",  NULL};
    wattspan_options options = {.size = sizeof options, .warn = ws_py_queue_warning};
    const char *project = NULL;
    int all_ranks;
    int with_startup = false;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O&O&O&O&O&O&O&O&O&O&iipiipdp|p:init", names, optional_bytes, &project,
            optional_bytes, &options.run_name, optional_bytes, &options.dir, optional_bytes,
            &options.run_id, optional_bytes, &options.job, optional_bytes, &options.config_json,
            optional_bytes, &options.tags_json, optional_bytes, &options.notes, optional_bytes,
            &options.timing_prefix, optional_bytes, &options.system_prefix, &options.resume,
            &options.energy, &options.has_rank, &options.rank, &options.world_size, &options.nvtx,
            &options.watts_per_core, &all_ranks, &with_startup))
        return NULL;
    /* The GIL is kept: it is what keeps os.environ still while the environment is read. */
    wattspan_error error;
    recorder->default_flags = all_ranks ? WS_TIMER_ALL_RANKS : 0;
    recorder->thread = ws_py_thread();
    if (recorder->run)
        return ws_run_amend(recorder->run, project, &options, &error)
                   ? ws_py_return(Py_NewRef(Py_None))
                   : ws_py_raise(&error);
    recorder->run = with_startup ? ws_record_open_with_startup(project, &options, &error)
                                 : wattspan_open(project, &options, &error);
    if (!recorder->run)
        return ws_py_raise(&error);
    recorder->older = newest_open;
    newest_open = (ws_py_recorder *)Py_NewRef((PyObject *)recorder);
    return ws_py_return(Py_NewRef(Py_None));
}

static bool check_opened(const ws_py_recorder *recorder) {
    if (!recorder->run)
        PyErr_SetString(PyExc_TypeError, "a Run comes from wattspan.init()");
    return recorder->run != NULL;
}

static PyObject *flush(ws_py_recorder *recorder, PyObject *Py_UNUSED(unused)) {
    PyThreadState *thread = PyEval_SaveThread();
    wattspan_flush(recorder->run, NULL);
    PyEval_RestoreThread(thread);
    return ws_py_return(Py_NewRef(Py_None));
}

/* True if it was in the list, whose reference passes to the caller. */
static bool take_from_open(ws_py_recorder *recorder) {
    ws_py_recorder **link = &newest_open;
    while (*link && *link != recorder)
        link = &(*link)->older;
    if (!*link)
        return false;
    *link = recorder->older;
    return true;
}

/* So that a name's options in one run do not bind the next. */
static bool renew_stand_in(PyTypeObject *type) {
    PyObject *fresh = PyType_GenericAlloc(type, 0);
    if (!fresh)
        return false;
    PyObject *stale = (PyObject *)stand_in;
    stand_in = (ws_py_recorder *)fresh;
    Py_XDECREF(stale);
    return true;
}

static PyThreadState *leave_gil(ws_py_recorder *recorder) {
    recorder->calls_without_gil++;
    return PyEval_SaveThread();
}

/* The last thread to come back from an ended run frees what it no longer needs. */
static bool regain_gil(ws_py_recorder *recorder, PyThreadState *thread) {
    PyEval_RestoreThread(thread);
    if (--recorder->calls_without_gil > 0 || !recorder->run ||
        recorder->run->state != WS_RUN_ENDED || recorder->timers_freed)
        return true;
    recorder->timers_freed = true;
    recorder->has_last_interval = ws_metrics_take(recorder->run, &recorder->last_interval);
    if (ws_py_current_recorder() == stand_in) {
        ws_py_forget_current_run_timers();
        if (!renew_stand_in(Py_TYPE((PyObject *)stand_in)))
            return false;
    }
    return ws_py_recorder_free_timers(recorder);
}

static PyObject *end(ws_py_recorder *recorder, PyObject *args) {
    int failed;
    int at_exit;
    if (!PyArg_ParseTuple(args, "pp", &failed, &at_exit))
        return NULL;
    bool was_listed = take_from_open(recorder);
    ws_py_sites_leave(recorder->run);
    bool ok = true;
    if (was_listed && ws_run_is_open(recorder->run)) {
        ok = ws_py_recorder_close_timers(recorder, !failed);
        if (at_exit)
            ws_run_follow_exit_status(recorder->run);
    }
    PyThreadState *thread = leave_gil(recorder);
    (void)(failed ? wattspan_fail(recorder->run, NULL) : wattspan_finish(recorder->run, NULL));
    ok = regain_gil(recorder, thread) && ok;
    if (was_listed)
        Py_DECREF((PyObject *)recorder);
    return ok ? ws_py_return(Py_NewRef(Py_None)) : NULL;
}

static PyObject *entries_to_dict(const ws_buffer *entries) {
    PyObject *dict = entries->failed ? PyErr_NoMemory() : PyDict_New();
    for (size_t at = 0; dict && at < entries->size;) {
        double number;
        memcpy(&number, entries->data + at, sizeof number);
        const char *name = (const char *)entries->data + at + sizeof number;
        PyObject *value = PyFloat_FromDouble(number);
        if (!value || PyDict_SetItemString(dict, name, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
        at += sizeof number + strlen(name) + 1;
    }
    return dict;
}

/* Seconds, joules or NaN, seconds by timer, and work by unit; or None. */
static PyObject *take_interval(ws_py_recorder *recorder, PyObject *Py_UNUSED(unused)) {
    ws_interval interval = recorder->last_interval;
    bool taken = recorder->has_last_interval;
    recorder->last_interval = (ws_interval){0};
    recorder->has_last_interval = false;
    bool ok = true;
    if (recorder->run && ws_run_is_open(recorder->run)) {
        PyThreadState *thread = leave_gil(recorder);
        taken = ws_metrics_take(recorder->run, &interval);
        ok = regain_gil(recorder, thread);
    }
    PyObject *timers = ok ? entries_to_dict(&interval.timer_seconds) : NULL;
    PyObject *work = timers ? entries_to_dict(&interval.work) : NULL;
    PyObject *result = NULL;
    if (work)
        result = taken ? Py_BuildValue("(ddOO)", ws_seconds(interval.nanoseconds), interval.joules,
                                       timers, work)
                       : Py_NewRef(Py_None);
    Py_XDECREF(timers);
    Py_XDECREF(work);
    ws_interval_free(&interval);
    return ws_py_return(result);
}

static PyObject *take_step(ws_py_recorder *recorder, PyObject *given) {
    if (!check_opened(recorder))
        return NULL;
    int64_t step;
    ws_step_result result = ws_py_step(given == Py_None ? NULL : given, &step);
    ws_shown_value shown;
    if ((result == WS_STEP_RAISED && !ws_py_absorb_error()) ||
        (result != WS_STEP_READ && !ws_py_show(given, shown)))
        return NULL;
    if (result != WS_STEP_READ && ws_notice_claim(&recorder->run->notices, WS_NOTICE_BAD_STEP))
        ws_notices_say(&recorder->run->notices,
                       "the step %s is not a finite number of at most 64 bits, so the scalar is "
                       "logged at the next step",
                       shown);
    return ws_py_return(PyLong_FromLongLong(ws_run_take_step(recorder->run, step)));
}

static PyObject *put_scalar(ws_py_recorder *recorder, PyObject *args) {
    const char *key;
    double value;
    long long step;
    if (!check_opened(recorder) || !PyArg_ParseTuple(args, "ydL", &key, &value, &step))
        return NULL;
    ws_run_put_scalar(recorder->run, key, value, step);
    return ws_py_return(Py_NewRef(Py_None));
}

static PyObject *describe(ws_py_recorder *recorder, PyObject *Py_UNUSED(unused)) {
    if (!check_opened(recorder))
        return NULL;
    const ws_process_record *process = &recorder->run->claim.header->process;
    // clang-format off
    return Py_BuildValue("{sN sN s{sN sN} sK sN sN sN}",
                         "id", ws_py_text(process->run_id),
                         "project", ws_py_text(process->project),
                         "prefixes", "timing", ws_py_text(process->timing_prefix),
                                     "system", ws_py_text(process->system_prefix),
                         "rank", (unsigned long long)process->rank,
                         "_folder", PyUnicode_DecodeFSDefault(recorder->run->claim.folder),
                         "_stored", PyBool_FromLong(!ws_env_flag("WATTSPAN_DISABLE")),
                         "_stores_scalars", PyBool_FromLong(ws_run_stores_scalars(recorder->run)));
    // clang-format on
}

static PyObject *get_finished(ws_py_recorder *recorder, void *Py_UNUSED(unused)) {
    return PyBool_FromLong(!recorder->run || !ws_run_is_open(recorder->run));
}

bool ws_py_add_recorder_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"timer", WS_METHOD(ws_py_run_timer), METH_FASTCALL | METH_KEYWORDS,
         "timer($self, name, step=None, *, accumulate=None, all_ranks=None, sync=None, "
         "metadata=None)\n--\n\n"
         "The timer of this name: the same object every time.\n\n"
         "`step` is that of this thread's next stop, or of an accumulating timer's next flush.\n"
         "`metadata` is that of this thread's next span. The other options are fixed by the first\n"
         "call for a name."},
        {"count", WS_METHOD(ws_py_run_count), METH_FASTCALL | METH_KEYWORDS,
         "count($self, /, **amounts)\n--\n\n"
         "Add work done, such as tokens=512, to the run and to the caller's open spans."},
        {"_count_automatic", WS_METHOD(ws_py_run_count_automatic), METH_FASTCALL | METH_KEYWORDS,
         NULL},
        {"_take_interval", WS_METHOD(take_interval), METH_NOARGS, NULL},
        {"flush", WS_METHOD(flush), METH_NOARGS,
         "flush($self)\n--\n\nReturn once all that was recorded is written."},
        {"_open", WS_METHOD(open_run), METH_VARARGS | METH_KEYWORDS, NULL},
        {"_end", WS_METHOD(end), METH_VARARGS, NULL},
        {"_take_step", WS_METHOD(take_step), METH_O, NULL},
        {"_put_scalar", WS_METHOD(put_scalar), METH_VARARGS, NULL},
        {"_put_fact", WS_METHOD(ws_py_put_fact), METH_VARARGS, NULL},
        {"_take_sites", WS_METHOD(ws_py_take_sites), METH_NOARGS, NULL},
        {"_add_worker_spans", WS_METHOD(ws_py_add_worker_spans), METH_VARARGS, NULL},
        {"_describe", WS_METHOD(describe), METH_NOARGS, NULL},
        {0}};
    static PyGetSetDef attributes[] = {
        {"finished", (getter)get_finished, NULL, "Whether it records no more.", NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_new, PyType_GenericNew},
                                  {Py_tp_dealloc, recorder_free},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, attributes},
                                  {0}};
    static PyType_Spec spec = {"wattspan._record.Recorder", sizeof(ws_py_recorder), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    PyTypeObject *type = ws_py_add_type(module, &spec, NULL);
    return type && renew_stand_in(type);
}
