/* wattspan._compare: diffs and trade-offs. */
#include "ext/binding.h"

#include "analysis/open_run.h"
#include "analysis/tradeoff/outcome.h"
#include "output/diff.h"
#include "output/tradeoff.h"
#include "reader/find_run.h"

#include <unistd.h>

static bool write_diff(ws_buffer *json, const char *base, const char *new, wattspan_error *error) {
    PyThreadState *thread = PyEval_SaveThread();
    ws_diff found;
    bool ok = ws_diff_make(&found, base, new, error);
    if (ok)
        ws_diff_json(json, &found, NAN);
    ws_diff_free(&found);
    PyEval_RestoreThread(thread);
    return ok;
}

static PyObject *diff(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *base;
    PyObject *new;
    if (!PyArg_ParseTuple(arguments, "O&O&", PyUnicode_FSConverter, &base, PyUnicode_FSConverter,
                          &new))
        return NULL;
    ws_buffer json = {0};
    wattspan_error error;
    bool ok = write_diff(&json, PyBytes_AsString(base), PyBytes_AsString(new), &error);
    Py_DECREF(base);
    Py_DECREF(new);
    return ok ? ws_py_take_text(&json) : ws_py_raise(&error);
}

static bool append_outcome(PyObject *list, const char *folder) {
    wattspan_error error;
    ws_outcome outcome;
    PyThreadState *thread = PyEval_SaveThread();
    ws_run *run = ws_run_open(folder, WS_INDEXED, &error);
    bool ok = run && ws_outcome_read(run, &outcome, &error);
    PyEval_RestoreThread(thread);
    PyObject *item =
        ok ? Py_BuildValue("(NNszdddId)", ws_py_text(run->header.run_id),
                           ws_py_text(run->header.config_json), ws_status_name(run->status),
                           ws_source_name(run->sources), run->joules, run->seconds,
                           outcome.limit_watts, outcome.gpus, outcome.reached)
           : ws_py_raise(&error);
    ok = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    if (run)
        ws_run_close(run);
    return ok;
}

static PyObject *outcomes(PyObject *Py_UNUSED(module), PyObject *path) {
    PyObject *name;
    if (!PyUnicode_FSConverter(path, &name))
        return NULL;
    wattspan_error error;
    ws_paths folders = {0};
    bool many = ws_list_runs(PyBytes_AsString(name), &folders, NULL) && folders.count > 0;
    char *one = many ? NULL : ws_find_run(PyBytes_AsString(name), NULL, &error);
    PyObject *list = many || one ? PyList_New(0) : ws_py_raise(&error);
    for (size_t i = 0; list && i < (many ? folders.count : 1); i++)
        if (!append_outcome(list, many ? folders.items[i] : one))
            Py_CLEAR(list);
    free(one);
    ws_paths_free(&folders);
    Py_DECREF(name);
    return list;
}

static ws_trial *read_trials(PyObject *list, size_t count) {
    ws_trial *trials = calloc(count + 1, sizeof *trials);
    if (!trials)
        PyErr_NoMemory();
    for (size_t i = 0; trials && i < count; i++) {
        ws_trial *trial = &trials[i];
        long long batch_size;
        int reached;
        if (!PyArg_Parse(PyList_GetItem(list, (Py_ssize_t)i), "(LddpdI)", &batch_size,
                         &trial->setting.limit_watts, &trial->joules, &reached, &trial->seconds,
                         &trial->gpus)) {
            free(trials);
            return NULL;
        }
        trial->setting.batch_size = batch_size;
        trial->reached = reached;
    }
    return trials;
}

static PyObject *describe_tradeoff(const ws_tradeoff *tradeoff) {
    ws_buffer json = {0};
    ws_buffer text = {0};
    ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &text);
    ws_tradeoff_json(&json, tradeoff);
    ws_tradeoff_print(&terminal, tradeoff);
    return Py_BuildValue("(NN)", ws_py_take_text(&json), ws_py_take_text(&text));
}

static PyObject *tradeoff(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *list;
    PyObject *pair;
    ws_tradeoff_options options = {0};
    if (!PyArg_ParseTuple(arguments, "O!ddO", &PyList_Type, &list, &options.eta, &options.max_watts,
                          &pair))
        return NULL;
    ws_setting baseline;
    if (pair != Py_None) {
        long long batch_size;
        if (!PyArg_Parse(pair, "(Ld)", &batch_size, &baseline.limit_watts))
            return NULL;
        baseline.batch_size = batch_size;
        options.baseline = &baseline;
    }
    size_t count = (size_t)PyList_Size(list);
    ws_trial *trials = read_trials(list, count);
    if (!trials)
        return NULL;
    ws_tradeoff found;
    wattspan_error error;
    PyObject *result = ws_tradeoff_find(&found, trials, count, &options, &error)
                           ? describe_tradeoff(&found)
                           : ws_py_raise(&error);
    ws_tradeoff_free(&found);
    free(trials);
    return result;
}

static PyMethodDef functions[] = {{"diff", diff, METH_VARARGS, NULL},
                                  {"outcomes", outcomes, METH_O, NULL},
                                  {"tradeoff", tradeoff, METH_VARARGS, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "wattspan._compare",
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__compare(void) { return PyModuleDef_Init(&definition); }
