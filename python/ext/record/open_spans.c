/* One Timer serves every thread, task and generator, so a stop or an exit must work out which open
 * span it means. A task's spans are kept in its slot, which makes that as quick with 20,000 tasks
 * as with one.
 *
 * Asking who is running costs as much as a whole span. A block that is alone on its thread
 * therefore has no owner, and only those that begin beside it do. An exit takes the block with its
 * own owner, or else the one without any. */
#include "ext/record/objects.h"

/* Flags of a code object, as `inspect` names them. */
enum { IS_GENERATOR = 0x20, IS_COROUTINE = 0x80, IS_ASYNC_GENERATOR = 0x200 };

/* In order of weight. */
enum {
    OTHER_OWNER = 1,
    SAME_TASK = 2,
    NO_OWNER = 3,
    SAME_OWNER = 4,
    ALIKE = 8,
    SAME_SLOT = 16,
    SAME_THREAD = 32,
    SAME_GENERATOR = 64
};

static bool frame_has_flag(PyObject *frame, long flags) {
    static PyObject *key;
    if (!key)
        key = PyUnicode_InternFromString("co_flags");
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
    PyObject *found = key ? PyObject_GetAttr(code, key) : NULL;
    bool has = found && (PyLong_AsLong(found) & flags);
    if (!found)
        PyErr_Clear(); /* out of memory */
    Py_XDECREF(found);
    Py_DECREF(code);
    return has;
}

/* Within an asyncio task, coroutines end in order, so the task is enough to tell them apart. */
static long suspending_frames(const void *task) {
    return IS_GENERATOR | IS_ASYNC_GENERATOR | (task ? 0 : IS_COROUTINE);
}

ws_py_caller ws_py_identify_caller(void) {
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    PyObject *task = ws_py_current_task();
    bool suspends = frame && frame_has_flag(frame, suspending_frames(task));
    return (ws_py_caller){ws_py_task_slot(task, false), {task, suspends ? frame : NULL}};
}

static const ws_py_owner *owner_of(const ws_py_span *span) {
    return span->detailed && span->has_owner ? &span->owner : NULL;
}

static int owner_fit(const ws_py_owner *owner, const ws_py_owner *caller) {
    if (!owner)
        return NO_OWNER;
    if (caller->generator && owner->generator == caller->generator)
        return SAME_GENERATOR + SAME_OWNER;
    if (owner->task != caller->task)
        return OTHER_OWNER;
    return owner->generator == caller->generator ? SAME_OWNER : SAME_TASK;
}

static int fit_of(const ws_py_span *span, ws_opener opener, const ws_py_caller *caller) {
    bool here = span->thread == ws_py_thread();
    bool alike = span->opener == opener;
    /* A stop may also end this thread's block early. */
    if (!alike && !(here && opener == WS_BY_START))
        return 0;
    return SAME_THREAD * here + SAME_SLOT * (span->span.task_slot == caller->task_slot) +
           ALIKE * alike + owner_fit(owner_of(span), &caller->owner);
}

/* Of equal fits, the latest span is taken. */
static void match_in(ws_py_spans *spans, const ws_py_timer *timer, ws_opener opener,
                     const ws_py_caller *caller, ws_py_match *best) {
    int perfect = SAME_THREAD + SAME_SLOT + ALIKE + SAME_OWNER +
                  (caller->owner.generator ? SAME_GENERATOR : 0);
    for (size_t i = spans->count; i-- > 0 && best->fit < perfect;) {
        ws_py_span *span = &spans->items[i];
        int fit = !span->detailed || span->timer == timer ? fit_of(span, opener, caller) : 0;
        if (fit > best->fit)
            *best = (ws_py_match){span, fit};
    }
}

static ws_py_match match_nearby(ws_py_timer *timer, ws_opener opener, const ws_py_caller *caller) {
    ws_py_match best = {0};
    if (caller->task_slot)
        match_in(ws_py_spans_in_slot(caller->task_slot), timer, opener, caller, &best);
    match_in(&timer->open, timer, opener, caller, &best);
    return best;
}

/* Whether the span is one that the caller's own thread or task began. */
static bool is_callers(ws_py_match match, const ws_py_caller *caller) {
    const ws_py_owner *owner = match.span ? owner_of(match.span) : NULL;
    return match.fit >= SAME_THREAD &&
           (!owner || !owner->task || owner->task == caller->owner.task);
}

ws_py_match ws_py_match_span(ws_py_timer *timer, ws_opener opener, const ws_py_caller *caller) {
    ws_py_match best = match_nearby(timer, opener, caller);
    bool settled = best.fit >= SAME_GENERATOR ||
                   (is_callers(best, caller) &&
                    (opener == WS_BY_START || !caller->owner.generator || !owner_of(best.span)));
    /* Another task may stop a timer, or run a generator to its end. */
    ws_py_spans *spans;
    for (uint32_t slot = 1; !settled && timer->open_in_slots && (spans = ws_py_spans_in_slot(slot));
         slot++)
        match_in(spans, timer, opener, caller, &best);
    return best;
}

ws_py_span *ws_py_find_span(ws_py_timer *timer, ws_opener opener) {
    bool has_choice = timer->open.count > 1 || timer->open_in_slots;
    ws_py_caller caller = has_choice ? ws_py_identify_caller() : (ws_py_caller){0};
    return ws_py_match_span(timer, opener, &caller).span;
}

/* A generator's body may be some calls below the frame that holds its block. */
static ws_py_span *find_in_calling_generators(ws_py_timer *timer, ws_py_caller caller) {
    ws_py_span *found = NULL;
    PyObject *frame = Py_XNewRef((PyObject *)PyEval_GetFrame());
    while (frame && frame != Py_None && !found) {
        if (frame_has_flag(frame, suspending_frames(caller.owner.task))) {
            caller.owner.generator = frame;
            ws_py_match match = match_nearby(timer, WS_BY_START, &caller);
            found = match.fit >= SAME_GENERATOR ? match.span : NULL;
        }
        PyObject *outer = found ? NULL : PyObject_GetAttrString(frame, "f_back");
        Py_DECREF(frame);
        frame = outer;
    }
    Py_XDECREF(frame);
    PyErr_Clear(); /* out of memory */
    return found;
}

ws_py_span *ws_py_find_own_span(ws_py_timer *timer) {
    ws_py_caller caller = ws_py_identify_caller();
    ws_py_span *span =
        ws_py_open_count(timer) > 1 ? find_in_calling_generators(timer, caller) : NULL;
    if (span)
        return span;
    caller.owner.generator = NULL;
    ws_py_match match = match_nearby(timer, WS_BY_START, &caller);
    return is_callers(match, &caller) ? match.span : NULL;
}

ws_py_span *ws_py_any_span(ws_py_timer *timer) {
    if (timer->open.count)
        return &timer->open.items[timer->open.count - 1];
    ws_py_spans *spans;
    for (uint32_t slot = 1; timer->open_in_slots && (spans = ws_py_spans_in_slot(slot)); slot++)
        for (size_t i = spans->count; i-- > 0;)
            if (spans->items[i].timer == timer)
                return &spans->items[i];
    return NULL;
}

static bool is_block_here(const ws_py_span *span) {
    return span->opener != WS_BY_START && span->thread == ws_py_thread();
}

bool ws_py_has_block_here(const ws_py_timer *timer) {
    for (size_t i = timer->open.count; i-- > 0;)
        if (is_block_here(&timer->open.items[i]))
            return true;
    return false;
}

bool ws_py_has_block_of_other_task(const ws_py_timer *timer, const void *task) {
    for (size_t i = timer->open.count; i-- > 0;) {
        const ws_py_owner *owner = owner_of(&timer->open.items[i]);
        if (owner && owner->task && owner->task != task && is_block_here(&timer->open.items[i]))
            return true;
    }
    return false;
}

static ws_py_spans *list_for(ws_py_timer *timer, uint32_t task_slot) {
    return task_slot ? ws_py_spans_in_slot(task_slot) : &timer->open;
}

ws_py_span *ws_py_add_span(ws_py_timer *timer, uint32_t task_slot) {
    ws_py_spans *spans = list_for(timer, task_slot);
    if (!WS_RESERVE(spans->items, spans->capacity, spans->count + 1))
        return (ws_py_span *)PyErr_NoMemory();
    timer->open_in_slots += task_slot != 0;
    return &spans->items[spans->count++];
}

ws_py_span ws_py_remove_span(ws_py_timer *timer, ws_py_span *span) {
    ws_py_add_details(timer, span);
    ws_py_span removed = *span;
    ws_py_spans *spans = list_for(timer, removed.span.task_slot);
    assert(span >= spans->items && span < spans->items + spans->count);
    timer->open_in_slots -= removed.span.task_slot != 0;
    memmove(span, span + 1, (size_t)(spans->items + --spans->count - span) * sizeof *span);
    return removed;
}

void ws_py_release_span(ws_py_span *removed) {
    ws_gpu_mark_release(removed->start_mark);
    Py_XDECREF(removed->metadata);
    ws_py_release_task_slot(removed->span.task_slot);
}

void ws_py_add_details(ws_py_timer *timer, ws_py_span *span) {
    if (!span->detailed)
        *span =
            (ws_py_span){span->span, span->thread, span->step, span->opener, true, .timer = timer};
}

void ws_py_drop_spans(ws_py_timer *timer) {
    /* A release may run Python code, so each list is looked up afresh. */
    for (uint32_t slot = 0; ws_py_open_count(timer) && list_for(timer, slot);) {
        ws_py_spans *spans = list_for(timer, slot);
        size_t end = spans->count;
        while (slot && end && spans->items[end - 1].timer != timer)
            end--;
        if (end) {
            ws_py_span span = ws_py_remove_span(timer, &spans->items[end - 1]);
            ws_py_release_span(&span);
        } else {
            slot++;
        }
    }
}
