/* Python code that runs here (torch, a collection) may let another thread at the timer, so no
 * pointer into its arrays is kept across such a call. */
#include "ext/record/objects.h"

enum { USES_GPU = WS_TIMER_SYNC | WS_TIMER_EVENTS, FASTEST_POINTS_PER_SECOND = 5 };

/* An accumulating timer's step belongs to its next flush, whichever thread makes it. */
static ws_pending_step *pending_step(ws_py_timer *timer, uint64_t thread) {
    for (size_t i = 0; i < timer->step_count; i++)
        if (timer->steps[i].thread == thread || timer->core->flags & WS_TIMER_ACCUMULATE)
            return &timer->steps[i];
    return NULL;
}

bool ws_py_timer_read_step(ws_py_timer *timer, PyObject *given, int64_t *step) {
    ws_step_result result = ws_py_step(given, step);
    if (WS_LIKELY(result != WS_STEP_OUT_OF_RANGE))
        return result == WS_STEP_READ;
    ws_shown_value shown;
    if (!ws_py_show(given, shown))
        return false;
    ws_py_queue_mistake(timer->core, WS_BAD_STEP, shown);
    return true;
}

bool ws_py_timer_set_step(ws_py_timer *timer, int64_t step) {
    if (step == WATTSPAN_AUTO_STEP)
        return true;
    ws_pending_step *pending = pending_step(timer, ws_py_thread());
    if (!pending && !WS_RESERVE(timer->steps, timer->step_capacity, timer->step_count + 1)) {
        PyErr_NoMemory();
        return false;
    }
    *(pending ? pending : &timer->steps[timer->step_count++]) =
        (ws_pending_step){ws_py_thread(), step};
    return true;
}

/* `step` if one is given, else the pending one. */
static int64_t take_step(ws_py_timer *timer, uint64_t thread, int64_t step, bool use_up) {
    ws_pending_step *pending = pending_step(timer, thread);
    if (pending && step == WATTSPAN_AUTO_STEP)
        step = pending->step;
    if (pending && use_up)
        *pending = timer->steps[--timer->step_count];
    return step;
}

static int64_t take_step_of_span(ws_py_timer *timer, uint64_t thread, int64_t step) {
    return take_step(timer, thread, step, !(timer->core->flags & WS_TIMER_ACCUMULATE));
}

/* A block takes its step with it, as recursion or other tasks may give theirs before it ends. */
static inline int64_t step_of_new_span(ws_py_timer *timer, ws_opener opener) {
    return opener != WS_BY_START && timer->step_count
               ? take_step_of_span(timer, ws_py_thread(), WATTSPAN_AUTO_STEP)
               : WATTSPAN_AUTO_STEP;
}

static void abandon(ws_py_timer *timer, ws_py_span *open) {
    ws_py_span span = ws_py_remove_span(timer, open);
    ws_span_end_with(timer->core, &span.span, WATTSPAN_AUTO_STEP,
                     &(ws_span_extras){.abandon = true});
    ws_py_release_span(&span);
}

bool ws_py_timer_cancel(ws_py_timer *timer) {
    ws_py_span *span = ws_py_find_span(timer, WS_BY_START);
    bool is_ours = span && span->thread == ws_py_thread();
    if (is_ours)
        abandon(timer, span);
    return is_ours;
}

static void restart_if_running(ws_py_timer *timer, uint32_t task_slot) {
    ws_py_spans *spans = task_slot ? ws_py_spans_in_slot(task_slot) : &timer->open;
    for (size_t i = 0; i < spans->count; i++) {
        ws_py_span *span = &spans->items[i];
        if (span->opener == WS_BY_START && span->thread == ws_py_thread() &&
            (!task_slot || span->timer == timer)) {
            ws_py_queue_mistake(timer->core, WS_STARTED_TWICE, NULL);
            abandon(timer, span);
            return;
        }
    }
}

/* Sets a block's owner, unless the block is alone, and returns its task slot. `async with` always
 * gives its task a slot. A plain block does so when another task is known to be in the same timer:
 * on one track, the two would seem to be inside each other, and share their counts. */
static uint32_t place_block(ws_py_timer *timer, ws_py_span *span) {
    bool overlaps = ws_py_has_block_here(timer);
    span->has_owner = overlaps || span->opener == WS_BY_ASYNC_WITH || span->metadata ||
                      timer->shared_by_tasks || ws_py_task_slots_held;
    if (!span->has_owner)
        return 0;
    ws_py_caller caller = ws_py_identify_caller();
    PyObject *task = (PyObject *)caller.owner.task;
    span->owner = caller.owner;
    timer->shared_by_tasks |= overlaps && task;
    if (caller.task_slot || !task)
        return caller.task_slot;
    bool needs_slot =
        span->opener == WS_BY_ASYNC_WITH || ws_py_has_block_of_other_task(timer, task);
    return needs_slot ? ws_py_task_slot(task, true) : 0;
}

/* The part of a start that runs torch's code. If a signal handler raises there, no span begins. */
static bool wait_for_gpu(ws_py_timer *timer, ws_gpu_stream *stream, bool *on_gpu) {
    if (timer->core->flags & WS_TIMER_SYNC && !ws_py_synchronize(timer))
        return false;
    *on_gpu = timer->core->flags & WS_TIMER_EVENTS && ws_run_is_open(timer->core->run) &&
              ws_py_current_stream(timer, stream);
    return !PyErr_Occurred();
}

bool ws_py_timer_begin(ws_py_timer *timer, ws_opener opener) {
    ws_py_span span = {.thread = ws_py_thread(),
                       .step = step_of_new_span(timer, opener),
                       .opener = opener,
                       .timer = timer,
                       .metadata = ws_py_timer_take_json(timer)};
    ws_span_extras extras = {.head_start = timer->head_start};
    timer->head_start = 0;
    extras.task_slot = opener == WS_BY_START ? ws_py_held_task_slot() : place_block(timer, &span);
    span.span.task_slot = extras.task_slot;
    ws_py_hold_task_slot(extras.task_slot);
    if (opener == WS_BY_START)
        restart_if_running(timer, extras.task_slot);
    ws_gpu_stream stream;
    bool on_gpu = false;
    ws_py_span *kept =
        wait_for_gpu(timer, &stream, &on_gpu) ? ws_py_add_span(timer, extras.task_slot) : NULL;
    if (!kept) {
        ws_py_release_span(&span);
        return false;
    }
    extras.metadata = span.metadata ? PyBytes_AsString(span.metadata) : NULL;
    extras.mark = on_gpu ? ws_gpu_mark_put(stream) : NULL;
    span.start_mark = ws_gpu_mark_retain(extras.mark);
    span.detailed = span.has_owner || extras.task_slot || extras.metadata || extras.mark;
    if (extras.task_slot || extras.metadata || extras.mark || extras.head_start)
        ws_span_begin_with(timer->core, &span.span, &extras);
    else
        ws_span_begin(timer->core, &span.span);
    *kept = span;
    return true;
}

static void check_rate(ws_py_timer *timer, int64_t now) {
    bool too_fast =
        now - timer->points_since < WS_POINTS_PER_CHECK * WS_SECOND / FASTEST_POINTS_PER_SECOND;
    if (too_fast && ws_run_is_open(timer->core->run))
        ws_py_queue_mistake(timer->core, WS_TOO_MANY_POINTS, NULL);
    timer->points_left = too_fast ? 0 : WS_POINTS_PER_CHECK;
}

static inline int64_t count_point(ws_py_timer *timer, int64_t start, int64_t duration) {
    if (WS_UNLIKELY(timer->points_left)) {
        if (timer->points_left == WS_POINTS_PER_CHECK)
            timer->points_since = start;
        if (--timer->points_left == 0)
            check_rate(timer, start + duration);
    }
    return duration;
}

enum { NO_SPAN = -1, RAISED = -2 };

/* Nanoseconds, or one of the above. A span ends even if a signal handler raises meanwhile. */
__attribute__((noinline)) static int64_t end_slowly(ws_py_timer *timer, ws_opener opener,
                                                    int64_t step) {
    ws_py_span *open = ws_py_find_span(timer, opener);
    if (!open)
        return NO_SPAN;
    ws_py_span span = ws_py_remove_span(timer, open);
    if (timer->core->flags & WS_TIMER_ACCUMULATE && !ws_py_timer_set_step(timer, step))
        PyErr_Clear(); /* out of memory */
    step = take_step_of_span(timer, ws_py_thread(), step);
    /* This stands in for the stop of the thread that started it. */
    if (opener == WS_BY_START && span.thread != ws_py_thread())
        step = take_step_of_span(timer, span.thread, step);
    if (step == WATTSPAN_AUTO_STEP)
        step = span.step;
    bool raised = timer->core->flags & WS_TIMER_SYNC && !ws_py_synchronize(timer);
    ws_span_extras extras = {.mark = span.start_mark && ws_run_is_open(timer->core->run)
                                         ? ws_gpu_mark_put_stop(span.start_mark)
                                         : NULL};
    int64_t duration = ws_span_end_with(timer->core, &span.span, step, &extras);
    ws_py_release_span(&span);
    return raised ? RAISED : count_point(timer, span.span.start, duration);
}

static inline bool is_plain(const ws_py_timer *timer) {
    return !(timer->core->flags & USES_GPU) && !ws_py_task_slots_held;
}

static inline int64_t end(ws_py_timer *timer, ws_opener opener, int64_t step) {
    if (WS_LIKELY(timer->open.count && is_plain(timer) && !timer->step_count &&
                  step == WATTSPAN_AUTO_STEP)) {
        ws_py_span *span = &timer->open.items[timer->open.count - 1];
        if (WS_LIKELY(span->opener == opener && span->thread == ws_py_thread_number &&
                      !span->detailed)) {
            timer->open.count--;
            return count_point(timer, span->span.start,
                               ws_span_end(timer->core, &span->span, span->step));
        }
    }
    return end_slowly(timer, opener, step);
}

/* A block whose __enter__ raises gets no __exit__. A start() that raises has still started. */
__attribute__((noinline)) static PyObject *warn_at_begin(ws_py_timer *timer, ws_opener opener,
                                                         PyObject *result) {
    result = ws_py_emit_warnings(result);
    if (result || opener == WS_BY_START)
        return result;
    PyObject *type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    ws_py_span *span = ws_py_find_span(timer, opener);
    if (span)
        abandon(timer, span);
    PyErr_Restore(type, error, traceback);
    return NULL;
}

WS_INLINE PyObject *begin(ws_py_timer *timer, ws_opener opener, PyObject *result) {
    if (WS_LIKELY(timer->open.count == 0 && timer->open.capacity && is_plain(timer) &&
                  !timer->next_metadata && !timer->shared_by_tasks && opener != WS_BY_ASYNC_WITH)) {
        ws_py_span *span = &timer->open.items[timer->open.count++];
        span->thread = ws_py_thread();
        span->step = step_of_new_span(timer, opener);
        span->opener = opener;
        span->detailed = false;
        ws_span_begin(timer->core, &span->span);
    } else if (!ws_py_timer_begin(timer, opener)) {
        return NULL;
    }
    Py_INCREF(result);
    return WS_LIKELY(!ws_py_warnings) ? result : warn_at_begin(timer, opener, result);
}

PyObject *ws_py_timer_open(ws_py_timer *timer, ws_opener opener, PyObject *result) {
    return begin(timer, opener, result);
}

PyObject *ws_py_timer_start(ws_py_timer *timer, PyObject *Py_UNUSED(unused)) {
    return begin(timer, WS_BY_START, (PyObject *)timer);
}

PyObject *ws_py_timer_enter(ws_py_timer *timer, PyObject *Py_UNUSED(unused)) {
    return begin(timer, WS_BY_WITH, (PyObject *)timer);
}

PyObject *ws_py_timer_stop(ws_py_timer *timer, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
    int64_t step = WATTSPAN_AUTO_STEP;
    if (WS_UNLIKELY(count || keywords)) {
        PyObject *given;
        if (!ws_py_arguments("stop", args, count, keywords, (const char *[]){"step", NULL}, 1,
                             &given) ||
            !ws_py_timer_read_step(timer, given, &step))
            return NULL;
    }
    int64_t duration = end(timer, WS_BY_START, step);
    if (WS_UNLIKELY(duration < 0)) {
        if (duration == RAISED)
            return NULL;
        ws_py_queue_mistake(timer->core, WS_NOT_RUNNING, NULL);
        duration = 0;
    }
    return ws_py_return(PyFloat_FromDouble(ws_seconds(duration)));
}

WS_INLINE PyObject *end_block(ws_py_timer *timer, ws_opener opener) {
    if (WS_UNLIKELY(end(timer, opener, WATTSPAN_AUTO_STEP) == RAISED))
        return NULL;
    Py_INCREF(Py_None);
    return ws_py_return(Py_None);
}

PyObject *ws_py_timer_exit(ws_py_timer *timer, PyObject *const *Py_UNUSED(args),
                           Py_ssize_t Py_UNUSED(count)) {
    return end_block(timer, WS_BY_WITH);
}

PyObject *ws_py_timer_end_block(ws_py_timer *timer, ws_opener opener) {
    return end_block(timer, opener);
}

int64_t ws_py_timer_flush(ws_py_timer *timer, int64_t step) {
    if (!timer->core->sum_calls)
        return 0;
    int64_t total = ws_timer_flush(timer->core, take_step(timer, ws_py_thread(), step, true));
    return WS_MAX(total, 0);
}

void ws_py_timer_close(ws_py_timer *timer, bool warn) {
    ws_py_timer_flush(timer, WATTSPAN_AUTO_STEP);
    if (!ws_py_open_count(timer))
        return;
    if (warn)
        ws_py_queue_mistake(timer->core, WS_RUNNING_AT_FINISH, NULL);
    timer->core->mistakes_told |= 1U << WS_NOT_RUNNING;
    ws_py_drop_spans(timer);
}
