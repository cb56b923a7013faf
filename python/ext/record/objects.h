/* The objects of wattspan._record. The GIL guards all their fields. */
#pragma once

#include "ext/binding.h"
#include "record/span.h"

/* Any C function, as a method table wants it. */
#define WS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* calls.c: arguments, warnings and helpers written in Python */

/* Sorts a fast call's arguments into `values`, by the NULL-ended `names`. None becomes NULL. */
bool ws_py_arguments(const char *function, PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords, const char *const *names, Py_ssize_t most_positional,
                     PyObject **values);

/* NULL is WATTSPAN_AUTO_STEP. */
bool ws_py_step(PyObject *value, int64_t *step);

/* Calls a function of one of the package's modules. `format` is Py_BuildValue's, for a tuple. */
PyObject *ws_py_call_helper(const char *module, const char *function, const char *format, ...);

/* Warnings wait here until it is safe to run Python code. */
extern __attribute__((visibility("hidden"))) WS_THREAD_LOCAL char *ws_py_warnings;
void ws_py_queue_warning(const char *message, void *context);
void ws_py_queue_mistake(wattspan_timer *timer, ws_mistake mistake, const char *detail);
PyObject *ws_py_emit_warnings(PyObject *result);

/* Passes on a method's result, unless one of the warnings is set to raise. */
static inline PyObject *ws_py_return(PyObject *result) {
    return WS_LIKELY(!ws_py_warnings) ? result : ws_py_emit_warnings(result);
}

/* A number for this thread that no later thread is given. */
extern __attribute__((visibility("hidden"))) WS_THREAD_LOCAL uint64_t ws_py_thread_number;
extern __attribute__((visibility("hidden"))) uint64_t ws_py_threads_seen;

static inline uint64_t ws_py_thread(void) {
    return WS_LIKELY(ws_py_thread_number) ? ws_py_thread_number
                                          : (ws_py_thread_number = ++ws_py_threads_seen);
}

PyTypeObject *ws_py_add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base);
void ws_py_free_object(PyObject *self);

/* cuda.c */

void ws_py_synchronize(wattspan_timer *timer);
PyObject *ws_py_gpu_in_use(PyObject *module, PyObject *current);
bool ws_py_current_stream(wattspan_timer *timer, ws_gpu_stream *stream);

/* tasks.c: an asyncio task has a task slot while it has spans open on one */

extern __attribute__((visibility("hidden"))) size_t ws_py_task_slots_held;
uint32_t ws_py_current_task_slot(bool make);

/* The running task's task slot if it has one, else 0. */
static inline uint32_t ws_py_held_task_slot(void) {
    return WS_UNLIKELY(ws_py_task_slots_held) ? ws_py_current_task_slot(false) : 0;
}

/* The running task, only to be compared. NULL outside one. */
const void *ws_py_task_identity(void);

/* Both do nothing for slot 0. A release may free the task, and so run Python code. */
void ws_py_hold_task_slot(uint32_t task_slot);
void ws_py_release_task_slot(uint32_t task_slot);

/* An awaitable that gives `value` at once. Takes over the reference. */
PyObject *ws_py_ready(PyObject *value);
bool ws_py_add_ready_type(PyObject *module);

/* timer_spans.c: a timer's open spans */

typedef enum ws_opener { WS_BY_START, WS_BY_WITH, WS_BY_ASYNC_WITH } ws_opener;

typedef struct ws_py_span {
    ws_begun_span span;
    uint64_t thread;
    const void *task; /* known only for a block that began inside another of its thread's */
    int64_t step;
    ws_opener opener;
    ws_gpu_mark *start_mark; /* retained, or NULL */
} ws_py_span;

typedef struct ws_pending_step {
    uint64_t thread;
    int64_t step;
} ws_pending_step;

typedef struct ws_py_timer {
    PyObject ob_base;
    wattspan_timer *core;
    ws_py_span *open;
    size_t open_count;
    size_t open_capacity;
    ws_pending_step *steps;
    size_t step_count;
    size_t step_capacity;
    unsigned points_left; /* until its rate is looked at; 0 for never */
    int64_t points_since;
    int64_t head_start; /* of the next span; see ws_span_extras */
    PyObject *name;
    PyObject *bound[2]; /* __enter__ and __exit__ */
} ws_py_timer;

enum { WS_POINTS_PER_CHECK = 50 };

/* These are false, or NULL, with an exception set. */
bool ws_py_timer_set_step(ws_py_timer *timer, int64_t step);
bool ws_py_timer_begin(ws_py_timer *timer, ws_opener opener);
PyObject *ws_py_timer_start(ws_py_timer *timer, PyObject *unused);
PyObject *ws_py_timer_stop(ws_py_timer *timer, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords);
PyObject *ws_py_timer_enter(ws_py_timer *timer, PyObject *unused);
PyObject *ws_py_timer_exit(ws_py_timer *timer, PyObject *const *args, Py_ssize_t count);

/* What tells apart the spans of one thread. */
typedef struct ws_py_caller {
    uint32_t task_slot;
    const void *task;
} ws_py_caller;

ws_py_caller ws_py_timer_caller(const ws_py_timer *timer);

/* The span that a stop, or the exit of a block, would end. NULL if none. */
ws_py_span *ws_py_timer_find(ws_py_timer *timer, ws_opener opener, ws_py_caller caller);
void ws_py_timer_end_block(ws_py_timer *timer, ws_opener opener);
bool ws_py_timer_cancel(ws_py_timer *timer);
int64_t ws_py_timer_flush(ws_py_timer *timer, int64_t step);

/* For a finish: logs the sum, and forgets the open spans. */
void ws_py_timer_close(ws_py_timer *timer, bool warn);

/* timer.c */

extern __attribute__((visibility("hidden"))) PyTypeObject *ws_py_timer_type;

typedef struct ws_timer_options {
    unsigned given; /* the flags that the caller spoke of */
    unsigned flags;
} ws_timer_options;

/* A timer of `run`, or with NULL of none. Checks the name. */
ws_py_timer *ws_py_timer_new(PyTypeObject *type, wattspan_run *run, PyObject *name, unsigned flags);
int ws_py_timer_traverse(ws_py_timer *timer, visitproc visit, void *arg);
int ws_py_timer_clear(ws_py_timer *timer);
void ws_py_timer_free(ws_py_timer *timer);
bool ws_py_add_timer_type(PyObject *module);

/* Reads the arguments of `timer(name, step, *, accumulate, all_ranks, sync)`. */
bool ws_py_timer_arguments(PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                           PyObject **name, int64_t *step, ws_timer_options *options);

/* recorder.c */

enum { WS_NAME_CACHE_SIZE = 128 };

typedef struct ws_py_recorder {
    PyObject ob_base;
    wattspan_run *run; /* NULL in the one that stands in while no run is open */
    uint64_t thread;   /* that opened it */
    unsigned default_flags;
    PyObject *timers;
    struct ws_py_recorder *older; /* in the list of open ones, which holds a reference */
    /* By the address of the name, which is held so that the address stays its own. */
    struct {
        PyObject *name;
        ws_py_timer *timer;
    } cache[WS_NAME_CACHE_SIZE];
} ws_py_recorder;

PyObject *ws_py_runs_of_this_thread(PyObject *module, PyObject *unused);

/* The latest open run of this thread, else of any, else the stand-in. Both results are borrowed. */
ws_py_recorder *ws_py_current_recorder(void);
ws_py_timer *ws_py_recorder_timer(ws_py_recorder *recorder, PyObject *name,
                                  ws_timer_options options);
bool ws_py_add_recorder_type(PyObject *module);

/* current_run_timer.c */

PyObject *ws_py_current_run_timer(PyObject *module, PyObject *const *args, Py_ssize_t count,
                                  PyObject *keywords);
void ws_py_forget_current_run_timers(void);
bool ws_py_add_current_run_timer_type(PyObject *module);
