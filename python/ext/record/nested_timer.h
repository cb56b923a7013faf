/* The base of wattspan.nested.Timer. */
#pragma once

#include "ext/record/objects.h"

typedef struct ws_kept_span {
    int64_t start;
    int64_t end;        /* 0 while open */
    PyObject *name;     /* NULL for none */
    PyObject *metadata; /* a copy that refers to nothing else; NULL for none */
    uint32_t parent;    /* its id; 0 for none */
} ws_kept_span;

/* Blocks, rather than one array that doubles, so that memory is what the spans need. */
enum { WS_SPANS_PER_BLOCK = 1024 };

typedef struct ws_stack_frame {
    uint64_t id;
    uint64_t block;     /* the number of the span() that will end it, or 0 */
    ws_py_timer *timer; /* of the run that it also goes to, and held; or NULL */
    ws_begun_span span;
} ws_stack_frame;

typedef struct ws_thread_stack {
    uint64_t thread;
    ws_stack_frame *frames;
    size_t depth;
    size_t capacity;
} ws_thread_stack;

typedef struct ws_py_nested_timer {
    PyObject ob_base;
    ws_kept_span **blocks;
    size_t block_capacity;
    size_t kept; /* the spans with ids from 1 to this */
    size_t max_spans;
    uint64_t last_id;
    uint64_t resets;
    bool warned;
    bool disabled;
    bool feeds_run;
    ws_clock_pair clock;
    ws_thread_stack *threads; /* the one used last is first */
    size_t thread_count;
    size_t thread_capacity;
} ws_py_nested_timer;

static inline ws_kept_span *ws_kept_span_of(const ws_py_nested_timer *nested, size_t id) {
    return &nested->blocks[(id - 1) / WS_SPANS_PER_BLOCK][(id - 1) % WS_SPANS_PER_BLOCK];
}

/* nested_timer.c. A push gives NULL with an exception set. Ending a frame, which must be off its
 * stack by then, gives its nanoseconds. Both may run Python code. */
ws_stack_frame *ws_py_nested_push(ws_py_nested_timer *nested, PyObject *name, PyObject *metadata);
ws_thread_stack *ws_py_nested_thread_stack(ws_py_nested_timer *nested);
int64_t ws_py_nested_end(ws_py_nested_timer *nested, const ws_stack_frame *frame);
bool ws_py_add_nested_timer_type(PyObject *module);

/* nested_timer_block.c: what span() returns */
PyObject *ws_py_nested_span(ws_py_nested_timer *nested, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords);
bool ws_py_add_nested_block_type(PyObject *module);

/* nested_timer_rows.c */
PyObject *ws_py_nested_rows(ws_py_nested_timer *nested, PyObject *unused);
PyObject *ws_py_csv_cell(PyObject *module, PyObject *text);
PyObject *ws_py_nested_text(ws_py_nested_timer *nested);
