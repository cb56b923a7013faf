#include "ext/compare/sweeps.h"

#include "analysis/tradeoff/trials.h"
#include "output/total.h"
#include "output/tradeoff.h"
#include "reader/find_run.h"

#include <unistd.h>

/* Copies a list of strings or paths, as the file system's bytes. False has raised. */
static bool read_list(PyObject *list, ws_paths *texts) {
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        PyObject *bytes;
        if (!PyUnicode_FSConverter(PyList_GetItem(list, i), &bytes))
            return false;
        bool ok = ws_add_path(texts, PyBytes_AsString(bytes));
        Py_DECREF(bytes);
        if (!ok)
            return PyErr_NoMemory();
    }
    return true;
}

static const char *const *items_of(const ws_paths *texts) {
    return (const char *const *)texts->items;
}

/* Takes over `item`, which may be NULL. A failure clears the list. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) != 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *list_of(const ws_names *names) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < names->count; i++)
        append(&list, ws_py_text(names->texts[i]));
    return list;
}

PyObject *ws_py_gather(PyObject *Py_UNUSED(module), PyObject *name) {
    PyObject *bytes;
    if (!PyUnicode_FSConverter(name, &bytes))
        return NULL;
    wattspan_error error;
    ws_paths folders = {0};
    ws_names notices = {0};
    PyObject *list = ws_gather_runs(PyBytes_AsString(bytes), &folders, &notices, &error)
                         ? PyList_New(0)
                         : ws_py_raise(&error);
    for (size_t i = 0; list && i < folders.count; i++)
        append(&list, PyUnicode_DecodeFSDefault(folders.items[i]));
    PyObject *result = list ? Py_BuildValue("(NN)", list, list_of(&notices)) : NULL;
    ws_names_free(&notices);
    ws_paths_free(&folders);
    Py_DECREF(bytes);
    return result;
}

PyObject *ws_py_matching(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *lists[2];
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &lists[0], &PyList_Type, &lists[1]))
        return NULL;
    ws_paths folders = {0};
    ws_paths where = {0};
    PyObject *result = NULL;
    if (read_list(lists[0], &folders) && read_list(lists[1], &where)) {
        wattspan_error error;
        ws_run_table table;
        ws_run_query query = {items_of(&where), where.count, .depth = WS_OUTLINE};
        PyThreadState *thread = PyEval_SaveThread();
        bool ok = ws_run_table_read(&table, &folders, &query, &error);
        PyEval_RestoreThread(thread);
        result = ok ? PyList_New(0) : ws_py_raise(&error);
        for (size_t i = 0; result && i < table.count; i++)
            append(&result, PyLong_FromSize_t(table.rows[i].input));
        ws_run_table_free(&table);
    }
    ws_paths_free(&folders);
    ws_paths_free(&where);
    return result;
}

PyObject *ws_py_total(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *list;
    ws_tariff tariff;
    if (!PyArg_ParseTuple(arguments, "O!ddd", &PyList_Type, &list, &tariff.grams_per_kwh,
                          &tariff.price_per_kwh, &tariff.pue))
        return NULL;
    ws_paths folders = {0};
    PyObject *result = NULL;
    if (read_list(list, &folders)) {
        wattspan_error error;
        ws_total total;
        ws_buffer json = {0};
        PyThreadState *thread = PyEval_SaveThread();
        bool ok = ws_total_make(&total, &folders, NULL, 0, &error);
        if (ok)
            ws_total_json(&json, &total, &tariff);
        ws_total_free(&total);
        PyEval_RestoreThread(thread);
        result = ok ? ws_py_take_text(&json) : ws_py_raise(&error);
    }
    ws_paths_free(&folders);
    return result;
}

typedef struct tradeoff_request {
    ws_paths folders;
    ws_given_trial *given; /* their texts belong to the caller's list */
    size_t given_count;
    ws_names by;
    ws_paths baseline;
    ws_tradeoff_options options;
} tradeoff_request;

static bool read_given(PyObject *list, tradeoff_request *asked) {
    asked->given_count = (size_t)PyList_Size(list);
    if (!(asked->given = calloc(asked->given_count + 1, sizeof *asked->given)))
        return PyErr_NoMemory();
    for (size_t i = 0; i < asked->given_count; i++) {
        ws_given_trial *given = &asked->given[i];
        ws_trial *trial = &given->trial;
        long long batch_size;
        int reached;
        if (!PyArg_Parse(PyList_GetItem(list, (Py_ssize_t)i), "(Lddpdyy)", &batch_size,
                         &trial->setting.limit_watts, &trial->joules, &reached, &trial->seconds,
                         &given->place, &given->config_json))
            return false;
        trial->setting.batch_size = batch_size;
        trial->reached = reached;
        trial->gpus = 1;
    }
    return true;
}

static bool read_keys(PyObject *list, ws_names *keys) {
    ws_paths texts = {0};
    bool ok = read_list(list, &texts);
    for (size_t i = 0; ok && i < texts.count; i++)
        ok = ws_names_add(keys, texts.items[i]) != WS_NO_NAME || PyErr_NoMemory();
    ws_paths_free(&texts);
    return ok;
}

static PyObject *describe(const ws_trials *trials, ws_buffer *json, ws_buffer *text) {
    PyObject *left_out = PyList_New(0);
    for (size_t i = 0; left_out && i < trials->left_out_count; i++)
        append(&left_out, Py_BuildValue("(NN)", ws_py_text(trials->left_out[i].input),
                                        ws_py_text(trials->left_out[i].reason)));
    return Py_BuildValue("(NNNNNN)", ws_py_take_text(json), ws_py_take_text(text),
                         list_of(&trials->by), list_of(&trials->differing), left_out,
                         list_of(&trials->warnings));
}

static PyObject *weigh(tradeoff_request *asked) {
    wattspan_error error;
    ws_trials trials;
    ws_tradeoff found = {0};
    ws_buffer json = {0};
    ws_buffer text = {0};
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = ws_trials_gather(&trials, &asked->folders, asked->given, asked->given_count,
                               &asked->by, &error);
    ws_tradeoff_options options = asked->options;
    options.keys = &trials.by;
    options.baseline = items_of(&asked->baseline);
    options.baseline_count = asked->baseline.count;
    if (ok && ws_tradeoff_find(&found, trials.items, trials.count, &options, &error)) {
        ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &text);
        ws_tradeoff_json(&json, &found);
        ws_tradeoff_print(&terminal, &found);
    } else {
        ws_buffer_text(&text, error.message);
    }
    PyEval_RestoreThread(thread);
    PyObject *result = ok ? describe(&trials, &json, &text) : ws_py_raise(&error);
    ws_buffer_free(&text);
    ws_tradeoff_free(&found);
    ws_trials_free(&trials);
    return result;
}

PyObject *ws_py_tradeoff(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *lists[4];
    tradeoff_request asked = {0};
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!dd", &PyList_Type, &lists[0], &PyList_Type, &lists[1],
                          &PyList_Type, &lists[2], &PyList_Type, &lists[3], &asked.options.eta,
                          &asked.options.max_watts))
        return NULL;
    bool ok = read_list(lists[0], &asked.folders) && read_given(lists[1], &asked) &&
              read_keys(lists[2], &asked.by) && read_list(lists[3], &asked.baseline);
    PyObject *result = ok ? weigh(&asked) : NULL;
    ws_paths_free(&asked.folders);
    ws_paths_free(&asked.baseline);
    ws_names_free(&asked.by);
    free(asked.given);
    return result;
}
