/* wattspan._analysis: what RunReader asks of a stored run. Each call reads the run afresh, without
 * the GIL. */
#include "ext/binding.h"

#include "analysis/open_run.h"
#include "analysis/scalar_names.h"
#include "analysis/scalars.h"
#include "output/report_text.h"
#include "reader/find_run.h"
#include "support/clock.h"

enum { COLUMNS = 4, TEXT_WIDTH = 100 };

typedef struct job {
    const char *path;
    long long rank;
    const char *key;
    ws_buffer out[COLUMNS];
    wattspan_error error;
} job;

typedef bool task(job *work, const ws_run *run);

static void discard(job *work) {
    for (size_t i = 0; i < COLUMNS; i++)
        ws_buffer_free(&work->out[i]);
}

/* The arguments are a path as bytes, then as far as they are given a rank and a key. */
static bool perform(PyObject *arguments, ws_depth depth, task *perform_on, job *work) {
    *work = (job){.rank = WS_ALL_RANKS};
    if (!PyArg_ParseTuple(arguments, "y|Ls", &work->path, &work->rank, &work->key))
        return false;
    PyThreadState *thread = PyEval_SaveThread();
    ws_run *run = ws_run_open(work->path, depth, &work->error);
    bool done = run && perform_on(work, run);
    ws_run_close(run);
    PyEval_RestoreThread(thread);
    if (!done) {
        discard(work);
        ws_py_raise(&work->error);
    }
    return done;
}

static PyObject *text_from(PyObject *arguments, ws_depth depth, task *perform_on) {
    job work;
    return perform(arguments, depth, perform_on, &work) ? ws_py_take_text(&work.out[0]) : NULL;
}

static bool write_summary(job *work, const ws_run *run) {
    ws_json_run_summary(&(ws_json){.out = &work->out[0]}, NULL, run);
    return true;
}

static bool write_report(job *work, const ws_run *run, bool as_json) {
    ws_report report;
    if (!ws_report_make(run, work->rank, &report, &work->error))
        return false;
    if (as_json)
        ws_json_report(&(ws_json){.out = &work->out[0]}, NULL, &report, NULL);
    else
        ws_print_report(&(ws_terminal){.out = &work->out[0], .width = TEXT_WIDTH}, &report, NULL);
    ws_report_free(&report);
    return true;
}

static bool write_json(job *work, const ws_run *run) { return write_report(work, run, true); }
static bool write_text(job *work, const ws_run *run) { return write_report(work, run, false); }

static bool write_names(job *work, const ws_run *run) {
    ws_names names = {0};
    ws_json json = {.out = &work->out[0]};
    bool ok = ws_list_scalar_names(run, work->rank, &names, &work->error);
    ws_json_list(&json, NULL);
    for (size_t i = 0; i < names.count; i++)
        ws_json_string(&json, NULL, names.texts[i]);
    ws_json_list_end(&json);
    ws_names_free(&names);
    return ok;
}

static bool add_point(void *context, const ws_point *point, wattspan_error *error) {
    (void)error;
    job *work = context;
    double time = ws_unix_seconds(point->wall);
    ws_buffer_append(&work->out[0], &point->step, sizeof point->step);
    ws_buffer_append(&work->out[1], &time, sizeof time);
    ws_buffer_append(&work->out[2], &point->value, sizeof point->value);
    ws_buffer_append(&work->out[3], &point->calls, sizeof point->calls);
    return true;
}

static bool read_points(job *work, const ws_run *run) {
    return ws_visit_scalars(run, work->rank, work->key, WS_ALL_POINTS, add_point, work,
                            &work->error);
}

static PyObject *summary(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return text_from(arguments, WS_OUTLINE, write_summary);
}

static PyObject *report_json(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return text_from(arguments, WS_INDEXED, write_json);
}

static PyObject *report_text(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return text_from(arguments, WS_INDEXED, write_text);
}

static PyObject *scalar_names(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return text_from(arguments, WS_INDEXED, write_names);
}

static PyObject *points(PyObject *Py_UNUSED(module), PyObject *arguments) {
    job work;
    if (!perform(arguments, WS_INDEXED, read_points, &work))
        return NULL;
    PyObject *columns = PyTuple_New(COLUMNS);
    for (Py_ssize_t i = 0; columns && i < COLUMNS; i++) {
        PyObject *column = ws_py_take_bytes(&work.out[i]);
        if (!column || PyTuple_SetItem(columns, i, column) != 0)
            Py_CLEAR(columns);
    }
    discard(&work);
    return columns;
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    wattspan_error error;
    if (!PyArg_ParseTuple(arguments, "y", &name))
        return NULL;
    ws_buffer notice = {0};
    char *folder = ws_pick_run(name, NULL, &notice, &error);
    PyObject *result = folder ? Py_BuildValue("(NN)", PyUnicode_DecodeFSDefault(folder),
                                              ws_py_text(ws_buffer_string(&notice)))
                              : ws_py_raise(&error);
    ws_buffer_free(&notice);
    free(folder);
    return result;
}

static PyObject *list_runs(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *dir;
    ws_paths folders;
    wattspan_error error;
    if (!PyArg_ParseTuple(arguments, "y", &dir))
        return NULL;
    if (!ws_list_runs(ws_runs_dir(dir), &folders, &error))
        return ws_py_raise(&error);
    PyObject *list = PyList_New((Py_ssize_t)folders.count);
    for (size_t i = 0; list && i < folders.count; i++) {
        PyObject *folder = PyUnicode_DecodeFSDefault(folders.items[i]);
        if (!folder || PyList_SetItem(list, (Py_ssize_t)i, folder) != 0)
            Py_CLEAR(list);
    }
    ws_paths_free(&folders);
    return list;
}

static PyMethodDef functions[] = {{"find", find, METH_VARARGS},
                                  {"list_runs", list_runs, METH_VARARGS},
                                  {"summary", summary, METH_VARARGS},
                                  {"report_json", report_json, METH_VARARGS},
                                  {"report_text", report_text, METH_VARARGS},
                                  {"scalar_names", scalar_names, METH_VARARGS},
                                  {"points", points, METH_VARARGS},
                                  {NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "wattspan._analysis",
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__analysis(void) { return PyModuleDef_Init(&definition); }
