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

typedef enum ws_step_result {
    WS_STEP_READ,
    WS_STEP_OUT_OF_RANGE, /* NaN, infinite, or over 64 bits */
    WS_STEP_RAISED
} ws_step_result;

/* The step is WATTSPAN_AUTO_STEP for NULL, and for what cannot be read. */
ws_step_result ws_py_step(PyObject *value, int64_t *step);

/* Clears the pending exception and returns true, unless it is the program's own, such as one from
 * a signal handler. Use it, and not PyErr_Clear, after anything that may have run Python code. */
bool ws_py_absorb_error(void);

/* A value's repr for a warning, cut to fit. False with an exception set. */
typedef char ws_shown_value[80];
bool ws_py_show(PyObject *value, ws_shown_value shown);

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

/* tasks.c. A task is an asyncio task, or a greenlet other than a thread's main one. While it has a
 * task slot, its spans go to a track of their own. None of this runs a Python frame, or fails. */

/* Borrowed. NULL outside one. */
PyObject *ws_py_current_task(void);

extern __attribute__((visibility("hidden"))) size_t ws_py_task_slots_held;

/* The task's slot, or 0. `task` may be NULL. A slot that is made must be held at once. */
uint32_t ws_py_task_slot(PyObject *task, bool make);

/* The running task's slot if it has one, else 0. */
static inline uint32_t ws_py_held_task_slot(void) {
    return WS_UNLIKELY(ws_py_task_slots_held) ? ws_py_task_slot(ws_py_current_task(), false) : 0;
}

/* Both do nothing for slot 0. A release may free the task, and so run Python code. */
void ws_py_hold_task_slot(uint32_t task_slot);
void ws_py_release_task_slot(uint32_t task_slot);

/* The Timers' spans that are open in a slot. NULL past the last slot. */
struct ws_py_spans *ws_py_spans_in_slot(uint32_t task_slot);

bool ws_py_set_up_tasks(void);

/* ready.c */

/* An awaitable that gives `value` at once. Takes over the reference. */
PyObject *ws_py_ready(PyObject *value);
bool ws_py_add_ready_type(PyObject *module);

/* open_spans.c: where open spans are kept, and which of them a call means */

typedef enum ws_opener { WS_BY_START, WS_BY_WITH, WS_BY_ASYNC_WITH } ws_opener;

/* What tells apart the blocks that overlap on one thread. The addresses are only compared. */
typedef struct ws_py_owner {
    const void *task;
    const void *generator; /* the frame of the generator, or bare coroutine, that holds the block */
} ws_py_owner;

typedef struct ws_py_span {
    ws_begun_span span;
    uint64_t thread;
    int64_t step;
    ws_opener opener;
    bool detailed; /* the fields below are set only if this is */
    bool has_owner;
    ws_py_owner owner;
    struct ws_py_timer *timer; /* borrowed: it ends its spans before it is freed */
    ws_gpu_mark *start_mark;   /* retained, or NULL */
    PyObject *metadata;        /* JSON, as bytes; or NULL */
} ws_py_span;

typedef struct ws_py_spans {
    ws_py_span *items; /* oldest first */
    size_t count;
    size_t capacity;
} ws_py_spans;

typedef struct ws_pending_step {
    uint64_t thread;
    int64_t step;
} ws_pending_step;

typedef struct ws_py_timer {
    PyObject ob_base;
    wattspan_timer *core; /* a finish replaces it, so it is read again after any Python code */
    ws_py_spans open;     /* on the threads' own tracks. The others are kept in their task slots */
    size_t open_in_slots;
    ws_pending_step *steps;
    size_t step_count;
    size_t step_capacity;
    PyObject *next_metadata; /* a dict of JSON by thread number, or NULL if that would be empty */
    bool shared_by_tasks;    /* its blocks have overlapped in a task, so each notes its owner */
    bool owns_core;
    unsigned points_left; /* until its rate is looked at; 0 for never */
    int64_t points_since;
    int64_t head_start; /* of the next span; see ws_span_extras */
    PyObject *name;
    PyObject *bound[2]; /* __enter__ and __exit__ */
} ws_py_timer;

static inline size_t ws_py_open_count(const ws_py_timer *timer) {
    return timer->open.count + timer->open_in_slots;
}

typedef struct ws_py_caller {
    uint32_t task_slot;
    ws_py_owner owner;
} ws_py_caller;

/* The code that is running now. A collection may run, so ask before taking a span's address. */
ws_py_caller ws_py_identify_caller(void);

typedef struct ws_py_match {
    ws_py_span *span; /* NULL if none */
    int fit;          /* higher is better; 0 if none */
} ws_py_match;

/* The span that a stop, or the exit of a block, would end. */
ws_py_match ws_py_match_span(ws_py_timer *timer, ws_opener opener, const ws_py_caller *caller);

/* The same for the running code, which is identified only if there is a choice. */
ws_py_span *ws_py_find_span(ws_py_timer *timer, ws_opener opener);

/* The innermost span of the running thread or task, however it began. NULL if none. */
ws_py_span *ws_py_find_own_span(ws_py_timer *timer);

/* Any of its open spans, or NULL. */
ws_py_span *ws_py_any_span(ws_py_timer *timer);

/* Whether a block of the timer is open on this thread's own track; in any task, or another one. */
bool ws_py_has_block_here(const ws_py_timer *timer);
bool ws_py_has_block_of_other_task(const ws_py_timer *timer, const void *task);

/* Room for a new span, to be filled in before any Python code runs. NULL raises MemoryError. */
ws_py_span *ws_py_add_span(ws_py_timer *timer, uint32_t task_slot);

/* Takes the span out, with all its fields set. Release it once it has been ended. */
ws_py_span ws_py_remove_span(ws_py_timer *timer, ws_py_span *span);
void ws_py_release_span(ws_py_span *removed);

/* Makes the span `detailed`, if it is not. */
void ws_py_add_details(ws_py_timer *timer, ws_py_span *span);

/* Removes and releases all its spans, without ending them. */
void ws_py_drop_spans(ws_py_timer *timer);

/* timer_spans.c: starting and stopping. What can fail is false, or NULL, with an exception set. */

enum { WS_POINTS_PER_CHECK = 50 };

/* Reads a step that was given to this timer, and warns if it is out of range. */
bool ws_py_timer_read_step(ws_py_timer *timer, PyObject *given, int64_t *step);
bool ws_py_timer_set_step(ws_py_timer *timer, int64_t step);

bool ws_py_timer_begin(ws_py_timer *timer, ws_opener opener);

/* Begins a span and returns `result`. If a warning raises instead, no block is left open. */
PyObject *ws_py_timer_open(ws_py_timer *timer, ws_opener opener, PyObject *result);

/* Ends a block's span, even if it then raises. Returns None. */
PyObject *ws_py_timer_end_block(ws_py_timer *timer, ws_opener opener);

PyObject *ws_py_timer_start(ws_py_timer *timer, PyObject *unused);
PyObject *ws_py_timer_stop(ws_py_timer *timer, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords);
PyObject *ws_py_timer_enter(ws_py_timer *timer, PyObject *unused);
PyObject *ws_py_timer_exit(ws_py_timer *timer, PyObject *const *args, Py_ssize_t count);
bool ws_py_timer_cancel(ws_py_timer *timer);
int64_t ws_py_timer_flush(ws_py_timer *timer, int64_t step);

/* For a finish: logs the sum, and forgets the open spans. */
void ws_py_timer_close(ws_py_timer *timer, bool warn);

/* metadata.c. JSON is held as bytes. */

/* Sets that of this thread's next span, from a user's mapping or from JSON. */
bool ws_py_timer_set_metadata(ws_py_timer *timer, PyObject *values);
bool ws_py_timer_set_json(ws_py_timer *timer, PyObject *json);

/* Takes what was set: a new reference, or NULL if nothing was. */
PyObject *ws_py_timer_take_json(ws_py_timer *timer);
PyObject *ws_py_timer_annotate(ws_py_timer *timer, PyObject *args, PyObject *values);

/* cuda.c. An exception is left set only if it is the program's own. */

bool ws_py_synchronize(ws_py_timer *timer);
bool ws_py_current_stream(ws_py_timer *timer, ws_gpu_stream *stream);
PyObject *ws_py_gpu_in_use(PyObject *module, PyObject *current);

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

/* Decorates the function in `args`. Each call of it gets the metadata that `source` has waiting. */
PyObject *ws_py_decorate(PyObject *timer, ws_py_timer *source, PyObject *args, PyObject *keywords);

/* The arguments of `timer(name, step, *, accumulate, all_ranks, sync, metadata)`, borrowed. */
typedef struct ws_timer_call {
    PyObject *name;
    PyObject *step;     /* or NULL */
    PyObject *metadata; /* or NULL */
    ws_timer_options options;
} ws_timer_call;

bool ws_py_timer_arguments(PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                           ws_timer_call *call);

/* Keeps the call's step and metadata for this thread's next span. */
bool ws_py_timer_prepare(ws_py_timer *timer, const ws_timer_call *call);

/* timer_table.c: Timers by name */

/* Zeroed is empty. */
typedef struct ws_timer_table {
    PyObject *timers;    /* a dict, or NULL */
    Py_ssize_t sweep_at; /* its size */
} ws_timer_table;

/* Borrowed. NULL if there is none, or with an exception set. */
ws_py_timer *ws_timer_table_find(ws_timer_table *table, PyObject *name);
bool ws_timer_table_put(ws_timer_table *table, PyObject *name, ws_py_timer *timer);

bool ws_timer_table_needs_sweep(const ws_timer_table *table);

/* Drops the timers that nobody else refers to, are not running, and could be made again as they
 * are. */
bool ws_timer_table_sweep(ws_timer_table *table, bool (*is_running)(ws_py_timer *timer));

/* recorder.c */

enum { WS_NAME_CACHE_SIZE = 128, WS_UNIT_CACHE_SIZE = 16 };

typedef struct ws_py_recorder {
    PyObject ob_base;
    wattspan_run *run; /* NULL in the one that stands in while no run is open */
    uint64_t thread;   /* that opened it */
    unsigned default_flags;
    unsigned calls_without_gil;
    bool timers_freed; /* those of the C run, once it has ended */
    bool has_last_interval;
    ws_interval last_interval; /* taken at the finish, until metrics() asks for it */
    ws_timer_table table;
    struct ws_py_recorder *older; /* in the list of open ones, which holds a reference */
    /* By the address of the name, which is held, like the timer, so that the address stays its own.
     */
    struct {
        PyObject *name;
        ws_py_timer *timer;
    } cache[WS_NAME_CACHE_SIZE];
    struct {
        PyObject *name;
        ws_unit *unit;
    } units[2][WS_UNIT_CACHE_SIZE]; /* the user's, and the automatic ones */
} ws_py_recorder;

static inline size_t ws_py_hash_address(const void *address) {
    return (size_t)((uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> 40);
}

PyObject *ws_py_runs_of_this_thread(PyObject *module, PyObject *unused);

/* The latest open run of this thread, else of any, else the stand-in. Borrowed. */
ws_py_recorder *ws_py_current_recorder(void);
bool ws_py_add_recorder_type(PyObject *module);

/* recorder_timers.c */

/* A new reference. */
ws_py_timer *ws_py_recorder_timer(ws_py_recorder *recorder, PyObject *name,
                                  ws_timer_options options);
PyObject *ws_py_run_timer(ws_py_recorder *recorder, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords);

/* The two steps of a finish, before and after the C run's. */
bool ws_py_recorder_close_timers(ws_py_recorder *recorder, bool warn);
bool ws_py_recorder_free_timers(ws_py_recorder *recorder);

/* count.c */

PyObject *ws_py_run_count(ws_py_recorder *recorder, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords);
PyObject *ws_py_run_count_automatic(ws_py_recorder *recorder, PyObject *const *args,
                                    Py_ssize_t count, PyObject *keywords);

/* current_run_timer.c */

PyObject *ws_py_current_run_timer(PyObject *module, PyObject *const *args, Py_ssize_t count,
                                  PyObject *keywords);
void ws_py_forget_current_run_timers(void);
bool ws_py_add_current_run_timer_type(PyObject *module);
