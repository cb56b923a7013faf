/* The stack timer's spans in the order of their tree, for Python and for print(). */
#include "ext/record/nested_timer.h"
#include "output/csv.h"
#include "output/table.h"
#include "support/units.h"

enum { MOST_PRINTED = 1000, MOST_INDENTS = 40 };

typedef struct row {
    uint32_t id;
    uint32_t depth;
} row;

/* Threads' spans interleave by id, so each is placed after its parent's earlier descendants. */
static row *tree_order(const ws_py_nested_timer *nested) {
    struct {
        uint32_t next; /* first the count of descendants; then where its next child goes */
        uint32_t depth;
    } *spans = calloc(nested->kept + 1, sizeof *spans);
    row *rows = spans ? calloc(nested->kept + 1, sizeof *rows) : NULL;
    if (!rows) {
        free(spans);
        return (row *)PyErr_NoMemory();
    }
    for (size_t id = nested->kept; id > 0; id--)
        spans[ws_kept_span_of(nested, id)->parent].next += spans[id].next + 1;
    spans[0].next = 0;
    for (size_t id = 1; id <= nested->kept; id++) {
        uint32_t parent = ws_kept_span_of(nested, id)->parent;
        uint32_t position = spans[parent].next;
        spans[parent].next += spans[id].next + 1;
        spans[id].next = position + 1;
        spans[id].depth = spans[parent].depth + 1;
        rows[position] = (row){(uint32_t)id, spans[parent].depth};
    }
    free(spans);
    return rows;
}

static PyObject *name_of(const ws_kept_span *span, uint32_t id) {
    return span->name ? PyObject_Str(span->name) : PyUnicode_FromFormat("#%u", id);
}

static PyObject *seconds_if(bool known, int64_t nanoseconds) {
    return known ? PyFloat_FromDouble(ws_seconds(nanoseconds)) : Py_NewRef(Py_None);
}

static PyObject *build_row(const ws_py_nested_timer *nested, row place) {
    ws_kept_span span = *ws_kept_span_of(nested, place.id);
    int64_t to_wall = nested->clock.wall - nested->clock.time;
    PyObject *metadata = Py_NewRef(span.metadata ? span.metadata : Py_None);
    return Py_BuildValue("(IINNNNN)", place.depth, place.id, name_of(&span, place.id),
                         seconds_if(true, span.start + to_wall),
                         seconds_if(span.end, span.end + to_wall),
                         seconds_if(span.end, span.end - span.start), metadata);
}

/* Making objects may run other threads, which may reset the timer: both loops look out for it. */

PyObject *ws_py_nested_rows(ws_py_nested_timer *nested, PyObject *Py_UNUSED(unused)) {
    PyObject *list = PyList_New(0);
    size_t count = nested->kept;
    uint64_t resets = nested->resets;
    row *rows = list ? tree_order(nested) : NULL;
    if (!rows)
        Py_CLEAR(list);
    for (size_t i = 0; list && i < count && nested->resets == resets; i++) {
        PyObject *values = build_row(nested, rows[i]);
        if (!values || PyList_Append(list, values) < 0)
            Py_CLEAR(list);
        Py_XDECREF(values);
    }
    free(rows);
    return list;
}

/* Text that could not be made is left out. False if the program's own exception came up. */
static bool append_text(ws_buffer *out, PyObject *text) {
    PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "replace") : NULL;
    if (bytes)
        ws_buffer_text(out, PyBytes_AsString(bytes));
    Py_XDECREF(bytes);
    Py_XDECREF(text);
    return !PyErr_Occurred() || ws_py_absorb_error();
}

static bool add_line(ws_table *table, ws_kept_span span, row place) {
    Py_XINCREF(span.metadata);
    ws_buffer cell = {0};
    ws_buffer_printf(&cell, "%*s", 2 * (int)WS_MIN(place.depth, MOST_INDENTS), "");
    bool ok = append_text(&cell, name_of(&span, place.id));
    ws_table_cell(table, WS_PLAIN, ws_buffer_string(&cell));
    ws_shown duration = ws_show_seconds(ws_seconds(span.end - span.start));
    ws_table_cell(table, WS_PLAIN, span.end ? duration.text : "open");
    ws_buffer_truncate(&cell, 0);
    ok = ok && append_text(&cell, span.metadata ? PyObject_Str(span.metadata) : NULL);
    ws_table_cell(table, WS_PLAIN, ws_buffer_string(&cell));
    ws_buffer_free(&cell);
    Py_XDECREF(span.metadata);
    return ok;
}

PyObject *ws_py_nested_text(ws_py_nested_timer *nested) {
    static const ws_column columns[] = {{"span"}, {"duration", true}, {"metadata"}};
    size_t count = nested->kept;
    uint64_t resets = nested->resets;
    row *rows = tree_order(nested);
    if (!rows)
        return NULL;
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    bool ok = true;
    for (size_t i = 0; ok && i < WS_MIN(count, MOST_PRINTED) && nested->resets == resets; i++)
        ok = add_line(&table, *ws_kept_span_of(nested, rows[i].id), rows[i]);
    free(rows);
    ws_buffer out = {0};
    ws_table_finish(&table, &(ws_terminal){.out = &out});
    if (!ok) {
        ws_buffer_free(&out);
        return NULL;
    }
    if (count > MOST_PRINTED)
        ws_buffer_printf(&out, "... and %s more spans", ws_show_count(count - MOST_PRINTED).text);
    else if (count == 0)
        ws_buffer_text(&out, "(no spans)");
    else if (!out.failed)
        out.size--;
    return ws_py_take_text(&out);
}

PyObject *ws_py_csv_cell(PyObject *Py_UNUSED(module), PyObject *text) {
    ws_buffer bytes = {0};
    ws_buffer out = {0};
    append_text(&bytes, Py_NewRef(text));
    ws_csv_text(&out, ws_buffer_string(&bytes));
    ws_buffer_free(&bytes);
    return ws_py_take_text(&out);
}
