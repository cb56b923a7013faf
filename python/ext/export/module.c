/* wattspan._export: hands a run's spans and scalars to Python in batches. */
#include "ext/binding.h"

#include "analysis/open_run.h"
#include "analysis/scalars.h"
#include "output/span_rows.h"
#include "support/clock.h"

/* The fields are _COLUMNS in wattspan/_span_columns.py. A double for each unit follows them. */
typedef struct packed_row {
    int64_t id, parent_id, name, rank, attempt, track, clock, step;
    double start, duration;
    int64_t calls;
    double joules;
    int64_t metadata; /* its number in the batch's list */
} packed_row;

typedef struct batch {
    const ws_run *run;
    PyObject *consume;
    Py_ssize_t limit;
    PyObject *names;
    ws_work work;
    PyObject *units;
    PyObject *items; /* points; or None, then the metadata of the rows */
    ws_buffer rows;
    size_t metadata_bytes;
    ws_row_selection rows_wanted;
    int64_t rank;
} batch;

enum { MOST_METADATA_BYTES = 1 << 23 };

/* Takes over the reference to `item`, which is NULL if making it failed. */
static bool append(PyObject *list, PyObject *item) {
    bool done = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return done;
}

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}

static bool begin_rows(batch *b) {
    Py_XDECREF(b->items);
    b->items = Py_BuildValue("[O]", Py_None);
    b->metadata_bytes = 0;
    return b->items != NULL;
}

static bool deliver_rows(batch *b) {
    return succeeded(PyObject_CallFunction(b->consume, "NNOOO", ws_py_text(b->run->header.run_id),
                                           ws_py_take_bytes(&b->rows), b->names, b->items,
                                           b->units)) &&
           begin_rows(b);
}

/* A false return has raised, so `error` is not needed. */
static bool add_row(void *context, const ws_span_row *row, wattspan_error *error) {
    (void)error;
    batch *b = context;
    packed_row packed = {.id = row->id,
                         .parent_id = row->parent_id,
                         .name = row->name_id,
                         .rank = row->rank,
                         .attempt = row->attempt,
                         .track = row->track,
                         .clock = row->on_gpu,
                         .step = row->step,
                         .start = ws_unix_seconds(row->start),
                         .duration = ws_seconds(row->duration),
                         .calls = row->calls,
                         .joules = row->joules};
    if (row->metadata) {
        packed.metadata = PyList_Size(b->items);
        b->metadata_bytes += strlen(row->metadata);
        if (!append(b->items, ws_py_text(row->metadata)))
            return false;
    }
    ws_buffer_append(&b->rows, &packed, sizeof packed);
    for (size_t i = 0; i < b->work.count; i++)
        ws_buffer_append(&b->rows, &(double){ws_unit_total(row->work, i)}, sizeof(double));
    bool full = b->rows.size >= (size_t)b->limit * sizeof packed ||
                b->metadata_bytes >= MOST_METADATA_BYTES;
    return !full || deliver_rows(b);
}

static bool feed_rows(batch *b, int64_t rank, wattspan_error *error) {
    const ws_names *names = &b->run->tree.names;
    for (size_t i = 0; i < names->count; i++)
        if (!append(b->names, ws_py_text(names->texts[i])))
            return false;
    if (!ws_work_make(b->run, rank, &b->work) || !(b->units = PyList_New(0)))
        return ws_fail_memory(error);
    for (size_t i = 0; i < b->work.count; i++)
        if (!append(b->units, ws_py_text(b->work.units[i].name)))
            return false;
    b->rows_wanted.rank = rank;
    return begin_rows(b) && ws_visit_rows(b->run, b->rows_wanted, &b->work, add_row, b, error) &&
           deliver_rows(b);
}

static bool deliver_points(batch *b) {
    return succeeded(PyObject_CallFunction(b->consume, "LO", (long long)b->rank, b->items)) &&
           PyList_SetSlice(b->items, 0, PY_SSIZE_T_MAX, NULL) == 0;
}

static bool add_point(void *context, const ws_point *point, wattspan_error *error) {
    (void)error;
    batch *b = context;
    return append(b->items, Py_BuildValue("(NLdd)", ws_py_text(point->key), (long long)point->step,
                                          ws_unix_seconds(point->wall), point->value)) &&
           (PyList_Size(b->items) < b->limit || deliver_points(b));
}

static bool feed_points(batch *b, int64_t rank, wattspan_error *error) {
    b->items = PyList_New(0);
    b->rank = -1;
    for (size_t i = 0; b->items && i < b->run->process_count; i++) {
        const ws_process *process = b->run->processes[i];
        if (process->rank <= b->rank || !ws_process_in(process, rank))
            continue;
        b->rank = process->rank;
        if (!ws_visit_scalars(b->run, b->rank, NULL, WS_ALL_POINTS, add_point, b, error) ||
            !deliver_points(b))
            return false;
    }
    return b->items != NULL;
}

static PyObject *feed(PyObject *arguments, bool (*feed_run)(batch *, int64_t, wattspan_error *)) {
    PyObject *folder;
    long long rank;
    batch b = {.rows_wanted = ws_all_rows(WS_ALL_RANKS)};
    if (!PyArg_ParseTuple(arguments, "O&LnO|zdd", PyUnicode_FSConverter, &folder, &rank, &b.limit,
                          &b.consume, &b.rows_wanted.name, &b.rows_wanted.from, &b.rows_wanted.to))
        return NULL;
    wattspan_error error = {0};
    ws_run *run = ws_run_open(PyBytes_AsString(folder), WS_INDEXED, &error);
    Py_DECREF(folder);
    if (!run)
        return ws_py_raise(&error);
    b.run = run;
    b.names = PyList_New(0);
    bool done = b.names && ws_run_check_rank(run, rank, &error) && feed_run(&b, rank, &error);
    ws_run_close(run);
    ws_buffer_free(&b.rows);
    ws_work_free(&b.work);
    Py_XDECREF(b.units);
    Py_XDECREF(b.names);
    Py_XDECREF(b.items);
    if (done)
        Py_RETURN_NONE;
    return PyErr_Occurred() ? NULL : ws_py_raise(&error);
}

static PyObject *spans(PyObject *module, PyObject *arguments) {
    (void)module;
    return feed(arguments, feed_rows);
}

static PyObject *scalars(PyObject *module, PyObject *arguments) {
    (void)module;
    return feed(arguments, feed_points);
}

static PyMethodDef functions[] = {
    {"spans", spans, METH_VARARGS},
    {"scalars", scalars, METH_VARARGS},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "wattspan._export", .m_methods = functions};

PyMODINIT_FUNC PyInit__export(void) { return PyModuleDef_Init(&definition); }
