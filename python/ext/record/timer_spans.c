/* Python code that runs here (torch, asyncio) may let another thread at the timer, so no pointer
 * into its arrays is kept across such a call. */
#include "ext/record/objects.h"

enum { USES_GPU = WS_TIMER_SYNC | WS_TIMER_EVENTS, FASTEST_POINTS_PER_SECOND = 5 };

/* An accumulating timer's step belongs to its next flush, whichever thread makes it. */
static ws_pending_step *pending_step(ws_py_timer *timer, uint64_t thread) {
    for (size_t i = 0; i < timer->step_count; i++)
        if (timer->steps[i].thread == thread || timer->core->flags & WS_TIMER_ACCUMULATE)
            return &timer->steps[i];
    return NULL;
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

ws_py_caller ws_py_timer_caller(const ws_py_timer *timer) {
    bool knows_tasks = false;
    for (size_t i = timer->open_count; i-- > 0 && !knows_tasks;)
        knows_tasks = timer->open[i].task;
    return (ws_py_caller){ws_py_held_task_slot(), knows_tasks ? ws_py_task_identity() : NULL};
}

static bool has_block_on_this_thread(const ws_py_timer *timer) {
    for (size_t i = timer->open_count; i-- > 0;)
        if (timer->open[i].opener == WS_BY_WITH && timer->open[i].thread == ws_py_thread())
            return true;
    return false;
}

ws_py_span *ws_py_timer_find(ws_py_timer *timer, ws_opener opener, ws_py_caller caller) {
    enum { NO_TASK = 1, SAME_TASK = 2, ALIKE = 4, SAME_SLOT = 8, HERE = 16 };
    ws_py_span *best = NULL;
    int best_fit = 0;
    for (size_t i = timer->open_count;
         i-- > 0 && best_fit < HERE + SAME_SLOT + ALIKE + SAME_TASK;) {
        ws_py_span *span = &timer->open[i];
        bool here = span->thread == ws_py_thread();
        bool alike = span->opener == opener;
        /* A stop may also end this thread's block early. */
        if (!alike && !(here && opener == WS_BY_START))
            continue;
        int fit = HERE * here + SAME_SLOT * (span->span.task_slot == caller.task_slot) +
                  ALIKE * alike + (span->task == caller.task ? SAME_TASK : NO_TASK * !span->task);
        if (fit > best_fit) {
            best = span;
            best_fit = fit;
        }
    }
    return best;
}

static ws_py_span remove_span(ws_py_timer *timer, ws_py_span *span) {
    ws_py_span removed = *span;
    memmove(span, span + 1, (size_t)(timer->open + --timer->open_count - span) * sizeof *span);
    return removed;
}

static void abandon(ws_py_timer *timer, ws_py_span *open) {
    ws_py_span span = remove_span(timer, open);
    ws_gpu_mark_release(span.start_mark);
    ws_span_end_with(timer->core, &span.span, WATTSPAN_AUTO_STEP,
                     &(ws_span_extras){.abandon = true});
    ws_py_release_task_slot(span.span.task_slot);
}

bool ws_py_timer_cancel(ws_py_timer *timer) {
    ws_py_span *span = ws_py_timer_find(timer, WS_BY_START, ws_py_timer_caller(timer));
    bool is_ours = span && span->thread == ws_py_thread();
    if (is_ours)
        abandon(timer, span);
    return is_ours;
}

static void restart_if_running(ws_py_timer *timer, uint32_t task_slot) {
    for (size_t i = 0; i < timer->open_count; i++) {
        ws_py_span *span = &timer->open[i];
        if (span->opener == WS_BY_START && span->thread == ws_py_thread() &&
            span->span.task_slot == task_slot) {
            ws_py_queue_mistake(timer->core, WS_STARTED_TWICE, NULL);
            abandon(timer, span);
            return;
        }
    }
}

bool ws_py_timer_begin(ws_py_timer *timer, ws_opener opener) {
    wattspan_timer *core = timer->core;
    ws_py_span span = {
        .thread = ws_py_thread(), .step = step_of_new_span(timer, opener), .opener = opener};
    ws_span_extras extras = {.task_slot = opener == WS_BY_ASYNC_WITH ? ws_py_current_task_slot(true)
                                                                     : ws_py_held_task_slot()};
    extras.head_start = timer->head_start;
    timer->head_start = 0;
    ws_py_hold_task_slot(extras.task_slot);
    if (opener == WS_BY_START)
        restart_if_running(timer, extras.task_slot);
    /* Tasks leave their blocks in any order. A lone block is spared the cost of asking. */
    if (opener == WS_BY_WITH && !extras.task_slot && has_block_on_this_thread(timer))
        span.task = ws_py_task_identity();
    if (core->flags & WS_TIMER_SYNC)
        ws_py_synchronize(core);
    ws_gpu_stream stream;
    bool on_gpu = core->flags & WS_TIMER_EVENTS && ws_run_is_open(core->run) &&
                  ws_py_current_stream(core, &stream);
    if (!WS_RESERVE(timer->open, timer->open_capacity, timer->open_count + 1)) {
        ws_py_release_task_slot(extras.task_slot);
        PyErr_NoMemory();
        return false;
    }
    extras.mark = on_gpu ? ws_gpu_mark_put(stream) : NULL;
    span.start_mark = ws_gpu_mark_retain(extras.mark);
    if (extras.task_slot || extras.mark || extras.head_start)
        ws_span_begin_with(core, &span.span, &extras);
    else
        ws_span_begin(core, &span.span);
    timer->open[timer->open_count++] = span;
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

/* Nanoseconds, or -1 if there is no such span. */
__attribute__((noinline)) static int64_t end_slowly(ws_py_timer *timer, ws_opener opener,
                                                    int64_t step) {
    wattspan_timer *core = timer->core;
    ws_py_span *open = ws_py_timer_find(timer, opener, ws_py_timer_caller(timer));
    if (!open)
        return -1;
    ws_py_span span = remove_span(timer, open);
    if (core->flags & WS_TIMER_ACCUMULATE && !ws_py_timer_set_step(timer, step))
        PyErr_Clear();
    step = take_step_of_span(timer, ws_py_thread(), step);
    /* This stands in for the stop of the thread that started it. */
    if (opener == WS_BY_START && span.thread != ws_py_thread())
        step = take_step_of_span(timer, span.thread, step);
    if (step == WATTSPAN_AUTO_STEP)
        step = span.step;
    if (core->flags & WS_TIMER_SYNC)
        ws_py_synchronize(core);
    ws_span_extras extras = {.mark = span.start_mark && ws_run_is_open(core->run)
                                         ? ws_gpu_mark_put_stop(span.start_mark)
                                         : NULL};
    ws_gpu_mark_release(span.start_mark);
    int64_t duration = ws_span_end_with(core, &span.span, step, &extras);
    ws_py_release_task_slot(span.span.task_slot);
    return count_point(timer, span.span.start, duration);
}

static inline bool is_plain(const ws_py_timer *timer) {
    return !(timer->core->flags & USES_GPU) && !ws_py_task_slots_held;
}

static inline int64_t end(ws_py_timer *timer, ws_opener opener, int64_t step) {
    if (WS_LIKELY(timer->open_count && is_plain(timer) && !timer->step_count &&
                  step == WATTSPAN_AUTO_STEP)) {
        ws_py_span *span = &timer->open[timer->open_count - 1];
        if (WS_LIKELY(span->opener == opener && span->thread == ws_py_thread_number &&
                      !span->task)) {
            timer->open_count--;
            return count_point(timer, span->span.start,
                               ws_span_end(timer->core, &span->span, span->step));
        }
    }
    return end_slowly(timer, opener, step);
}

static inline PyObject *begin(ws_py_timer *timer, ws_opener opener) {
    if (WS_LIKELY(timer->open_count == 0 && timer->open_capacity && is_plain(timer))) {
        ws_py_span *span = &timer->open[timer->open_count++];
        span->thread = ws_py_thread();
        span->task = NULL;
        span->step = step_of_new_span(timer, opener);
        span->opener = opener;
        span->start_mark = NULL;
        ws_span_begin(timer->core, &span->span);
    } else if (!ws_py_timer_begin(timer, opener)) {
        return NULL;
    }
    Py_INCREF((PyObject *)timer);
    return ws_py_return((PyObject *)timer);
}

PyObject *ws_py_timer_start(ws_py_timer *timer, PyObject *Py_UNUSED(unused)) {
    return begin(timer, WS_BY_START);
}

PyObject *ws_py_timer_enter(ws_py_timer *timer, PyObject *Py_UNUSED(unused)) {
    return begin(timer, WS_BY_WITH);
}

PyObject *ws_py_timer_stop(ws_py_timer *timer, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
    int64_t step = WATTSPAN_AUTO_STEP;
    if (WS_UNLIKELY(count || keywords)) {
        PyObject *given;
        if (!ws_py_arguments("stop", args, count, keywords, (const char *[]){"step", NULL}, 1,
                             &given) ||
            !ws_py_step(given, &step))
            return NULL;
    }
    int64_t duration = end(timer, WS_BY_START, step);
    if (WS_UNLIKELY(duration < 0)) {
        ws_py_queue_mistake(timer->core, WS_NOT_RUNNING, NULL);
        duration = 0;
    }
    return ws_py_return(PyFloat_FromDouble(ws_seconds(duration)));
}

PyObject *ws_py_timer_exit(ws_py_timer *timer, PyObject *const *Py_UNUSED(args),
                           Py_ssize_t Py_UNUSED(count)) {
    end(timer, WS_BY_WITH, WATTSPAN_AUTO_STEP);
    Py_INCREF(Py_None);
    return ws_py_return(Py_None);
}

void ws_py_timer_end_block(ws_py_timer *timer, ws_opener opener) {
    end_slowly(timer, opener, WATTSPAN_AUTO_STEP);
}

int64_t ws_py_timer_flush(ws_py_timer *timer, int64_t step) {
    if (!timer->core->sum_calls)
        return 0;
    int64_t total = ws_timer_flush(timer->core, take_step(timer, ws_py_thread(), step, true));
    return WS_MAX(total, 0);
}

void ws_py_timer_close(ws_py_timer *timer, bool warn) {
    ws_py_timer_flush(timer, WATTSPAN_AUTO_STEP);
    if (timer->open_count && warn)
        ws_py_queue_mistake(timer->core, WS_RUNNING_AT_FINISH, NULL);
    if (timer->open_count)
        timer->core->mistakes_told |= 1U << WS_NOT_RUNNING;
    while (timer->open_count) {
        const ws_py_span *span = &timer->open[--timer->open_count];
        ws_py_release_task_slot(span->span.task_slot);
        ws_gpu_mark_release(span->start_mark);
    }
}
