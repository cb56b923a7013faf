/* wattspan._views: the viewer's queries. Each gives JSON, and works without the GIL. */
#include "ext/binding.h"

#include "analysis/groups.h"
#include "analysis/open_run.h"
#include "analysis/views/view.h"
#include "output/views_json.h"
#include "support/units.h"

#include <math.h>

#define CAPSULE_NAME "wattspan._views.view"

/* As many as fit in a reply of under 2 MB. */
enum { MOST_BLOCKS = 12000 };

/* The arguments of any query, and where it writes. */
typedef struct query {
    ws_view *view;
    long long rank;
    uint32_t node;
    unsigned epoch_depth;
    Py_ssize_t channel;
    const char *key;
    double smoothing;
    const ws_range *range; /* NULL, or `given_range` */
    ws_range given_range;
    ws_window window;
    ws_json json;
    wattspan_error error;
} query;

static PyObject *answer(query *asked, bool (*work)(query *)) {
    ws_buffer out = {0};
    asked->json.out = &out;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = work(asked);
    PyEval_RestoreThread(thread);
    if (done)
        return ws_py_take_text(&out);
    ws_buffer_free(&out);
    return ws_py_raise(&asked->error);
}

static int get_view(PyObject *capsule, void *into) {
    query *asked = into;
    asked->view = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    return asked->view != NULL;
}

/* From a list of names. It must follow get_view. */
static int get_node(PyObject *path, void *into) {
    query *asked = into;
    Py_ssize_t depth = PyList_Size(path);
    asked->node = WS_ROOT_NODE;
    for (Py_ssize_t i = 0; i < depth && asked->node != WS_NO_NODE; i++) {
        const char *name = PyUnicode_AsUTF8AndSize(PyList_GetItem(path, i), NULL);
        if (!name)
            return 0;
        asked->node = ws_tree_find(&ws_view_run(asked->view)->tree, asked->node, name);
    }
    if (asked->node == WS_NO_NODE)
        PyErr_SetString(PyExc_ValueError, "this run has no such timer");
    return depth >= 0 && asked->node != WS_NO_NODE;
}

/* From None, or (axis, from, to). */
static int get_range(PyObject *tuple, void *into) {
    query *asked = into;
    ws_range *range = &asked->given_range;
    int axis = 0;
    if (tuple == Py_None)
        return 1;
    if (!PyArg_ParseTuple(tuple, "idd", &axis, &range->from, &range->to))
        return 0;
    range->axis = (ws_axis)axis;
    asked->range = range;
    return 1;
}

static void close_capsule(PyObject *capsule) {
    ws_view_close(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

static PyObject *py_open(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *folder = NULL;
    int indexed = 0;
    if (!PyArg_ParseTuple(arguments, "yp", &folder, &indexed))
        return NULL;
    wattspan_error error = {0};
    PyThreadState *thread = PyEval_SaveThread();
    ws_view *view =
        ws_view_of(ws_run_open(folder, indexed ? WS_INDEXED : WS_OUTLINE, &error), &error);
    PyEval_RestoreThread(thread);
    if (!view)
        return ws_py_raise(&error);
    PyObject *capsule = PyCapsule_New(view, CAPSULE_NAME, close_capsule);
    if (!capsule)
        ws_view_close(view);
    return capsule;
}

static bool refresh(query *asked) {
    if (!ws_view_refresh(asked->view, &asked->error))
        return false;
    ws_json_viewed_run(&asked->json, NULL, ws_view_run(asked->view));
    return true;
}

static PyObject *py_refresh(PyObject *Py_UNUSED(module), PyObject *capsule) {
    query asked = {0};
    return get_view(capsule, &asked) ? answer(&asked, refresh) : NULL;
}

static bool timing(query *asked) {
    const ws_report *report = ws_view_report(asked->view, asked->rank, &asked->error);
    if (report)
        ws_json_timing(&asked->json, NULL, report, NULL);
    return report;
}

static PyObject *py_timing(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&L", get_view, &asked, &asked.rank))
        return NULL;
    return answer(&asked, timing);
}

static bool epochs(query *asked) {
    const ws_epochs *found = ws_view_epochs(asked->view, asked->rank, asked->node,
                                            asked->epoch_depth, true, &asked->error);
    if (found)
        ws_json_epochs(&asked->json, NULL, found);
    return found;
}

static PyObject *py_epochs(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&LO&I", get_view, &asked, &asked.rank, get_node, &asked,
                          &asked.epoch_depth))
        return NULL;
    return answer(&asked, epochs);
}

/* `rank` is the one whose record the curve comes from. */
static bool put_line(query *asked, const ws_curve *curve, int64_t rank, const ws_epochs *of) {
    const ws_gaps *gaps = ws_view_gaps(asked->view, rank, &asked->error);
    if (gaps)
        ws_json_chart_line(&asked->json, NULL, &(ws_chart_line){curve, asked->smoothing, gaps, of});
    return gaps;
}

static bool joules(query *asked) {
    const ws_epochs *found =
        ws_view_epochs(asked->view, asked->rank, asked->node, 0, false, &asked->error);
    return found && put_line(asked, &found->joules, found->rank, found);
}

static PyObject *py_joules(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&LO&d", get_view, &asked, &asked.rank, get_node, &asked,
                          &asked.smoothing))
        return NULL;
    return answer(&asked, joules);
}

static bool metadata_keys(query *asked) {
    const ws_report *report = ws_view_report(asked->view, asked->rank, &asked->error);
    ws_names keys = {0};
    bool ok = report && ws_metadata_keys(report, &keys, &asked->error);
    ws_json_list(&asked->json, NULL);
    for (size_t i = 0; i < keys.count; i++)
        ws_json_string(&asked->json, NULL, keys.texts[i]);
    ws_json_list_end(&asked->json);
    ws_names_free(&keys);
    return ok;
}

static PyObject *py_metadata_keys(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&L", get_view, &asked, &asked.rank))
        return NULL;
    return answer(&asked, metadata_keys);
}

/* From a report of its own: the view's stays a moment behind a live run, and groups do not. */
static bool groups(query *asked) {
    ws_report report;
    if (!ws_report_make(ws_view_run(asked->view), asked->rank, &report, &asked->error))
        return false;
    bool ok = ws_json_grouping(&asked->json, &report, asked->key, &asked->error);
    ws_report_free(&report);
    return ok;
}

static PyObject *py_groups(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&Ls", get_view, &asked, &asked.rank, &asked.key))
        return NULL;
    return answer(&asked, groups);
}

static bool timeline(query *asked) {
    ws_timeline *made = ws_timeline_make(ws_view_run(asked->view), asked->window, &asked->error);
    if (!made)
        return false;
    ws_json_timeline(&asked->json, NULL, made);
    ws_timeline_free(made);
    return true;
}

static int64_t wall_at(const ws_run *run, double seconds) {
    return run->start_wall + llround(fmax(-1e9, fmin(seconds, 1e9)) * 1e9);
}

static PyObject *py_timeline(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    double start = 0;
    double end = 0;
    Py_ssize_t pixels = 0;
    Py_ssize_t first = 0;
    if (!PyArg_ParseTuple(arguments, "O&ddnn", get_view, &asked, &start, &end, &pixels, &first))
        return NULL;
    const ws_run *run = ws_view_run(asked.view);
    asked.window = (ws_window){.from_wall = wall_at(run, start),
                               .to_wall = wall_at(run, end),
                               .pixels = (size_t)WS_MAX(pixels, 0),
                               .first_lane = (size_t)first,
                               .most_blocks = MOST_BLOCKS};
    return answer(&asked, timeline);
}

static bool chart_list(query *asked) {
    const ws_report *report = ws_view_report(asked->view, asked->rank, &asked->error);
    const ws_charts *charts =
        report ? ws_view_charts(asked->view, asked->rank, &asked->error) : NULL;
    if (charts)
        ws_json_chart_list(&asked->json, NULL, charts, report);
    return charts;
}

static PyObject *py_charts(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&L", get_view, &asked, &asked.rank))
        return NULL;
    return answer(&asked, chart_list);
}

static bool put_chart(query *asked, const ws_charts *charts) {
    const ws_chart *chart = ws_charts_find(charts, asked->key);
    if (!chart)
        return ws_fail(&asked->error, WATTSPAN_BAD_ARGUMENT, "this run has no such scalar");
    return put_line(asked, &chart->curve, asked->rank, NULL);
}

static bool scalar(query *asked) {
    if (!asked->range) {
        const ws_charts *all = ws_view_charts(asked->view, asked->rank, &asked->error);
        return all && put_chart(asked, all);
    }
    const ws_run *run = ws_view_run(asked->view);
    ws_charts part = {.run = run, .range = asked->range};
    bool done =
        ws_charts_read_range(&part, ws_charted_rank(run, asked->rank), asked->key, &asked->error) &&
        put_chart(asked, &part);
    ws_charts_free(&part);
    return done;
}

static PyObject *py_scalar(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&LsdO&", get_view, &asked, &asked.rank, &asked.key,
                          &asked.smoothing, get_range, &asked))
        return NULL;
    return answer(&asked, scalar);
}

static bool power(query *asked) {
    const ws_run *run = ws_view_run(asked->view);
    size_t channel = (size_t)asked->channel;
    ws_power_chart part = {0};
    const ws_curve *curve = NULL;
    if (asked->range) {
        part.until_wall = wall_at(run, asked->range->from);
        int64_t end = WS_MIN(wall_at(run, asked->range->to), run->end_wall);
        if (ws_power_chart_extend(&part, run, channel, end, &asked->error))
            curve = &part.curve;
    } else {
        curve = ws_view_power(asked->view, channel, &asked->error);
    }
    bool ok = curve && put_line(asked, curve, WS_ALL_RANKS, NULL);
    ws_curve_free(&part.curve);
    return ok;
}

static PyObject *py_power(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query asked = {0};
    if (!PyArg_ParseTuple(arguments, "O&ndO&", get_view, &asked, &asked.channel, &asked.smoothing,
                          get_range, &asked))
        return NULL;
    return answer(&asked, power);
}

static PyObject *show(PyObject *number, ws_shown (*shown)(double)) {
    double value = number == Py_None ? NAN : PyFloat_AsDouble(number);
    return PyErr_Occurred() ? NULL : ws_py_text(shown(value).text);
}

static PyObject *py_show_seconds(PyObject *Py_UNUSED(module), PyObject *number) {
    return show(number, ws_show_seconds);
}

static PyObject *py_show_joules(PyObject *Py_UNUSED(module), PyObject *number) {
    return show(number, ws_show_joules);
}

static PyObject *py_show_percent(PyObject *Py_UNUSED(module), PyObject *number) {
    return show(number, ws_show_percent);
}

static PyMethodDef functions[] = {
    {"open", py_open, METH_VARARGS, NULL},
    {"refresh", py_refresh, METH_O, NULL},
    {"timing", py_timing, METH_VARARGS, NULL},
    {"epochs", py_epochs, METH_VARARGS, NULL},
    {"joules", py_joules, METH_VARARGS, NULL},
    {"metadata_keys", py_metadata_keys, METH_VARARGS, NULL},
    {"groups", py_groups, METH_VARARGS, NULL},
    {"timeline", py_timeline, METH_VARARGS, NULL},
    {"charts", py_charts, METH_VARARGS, NULL},
    {"scalar", py_scalar, METH_VARARGS, NULL},
    {"power", py_power, METH_VARARGS, NULL},
    {"show_seconds", py_show_seconds, METH_O, NULL},
    {"show_joules", py_show_joules, METH_O, NULL},
    {"show_percent", py_show_percent, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "wattspan._views",
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__views(void) { return PyModuleDef_Init(&definition); }
