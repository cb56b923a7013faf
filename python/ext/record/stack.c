#include "ext/record/stack.h"

#include <math.h>

enum { DEFAULT_MAX_SPANS = 10000000 };

static PyObject *unnamed;

ws_thread_stack *ws_py_stack_of_thread(ws_py_stack *stack) {
    uint64_t thread = ws_py_thread();
    if (WS_LIKELY(stack->thread_count && stack->threads[0].thread == thread))
        return stack->threads;
    size_t found = stack->thread_count;
    for (size_t i = 0; i < stack->thread_count; i++) {
        bool is_ours = stack->threads[i].thread == thread;
        if (is_ours || stack->threads[i].depth == 0)
            found = i;
        if (is_ours)
            break;
    }
    if (!WS_RESERVE(stack->threads, stack->thread_capacity, found + 1))
        return (ws_thread_stack *)PyErr_NoMemory();
    stack->thread_count = WS_MAX(stack->thread_count, found + 1);
    ws_thread_stack ours = stack->threads[found];
    ours.thread = thread;
    stack->threads[found] = stack->threads[0];
    stack->threads[0] = ours;
    return stack->threads;
}

/* The stack timer takes any name, where a run does not. */
static wattspan_timer *run_timer(ws_py_recorder *recorder, PyObject *name) {
    ws_py_timer *timer =
        ws_py_recorder_timer(recorder, name ? name : unnamed, (ws_timer_options){0});
    if (WS_LIKELY(timer))
        return timer->core;
    PyErr_Clear();
    Py_INCREF((PyObject *)recorder);
    PyObject *fit = ws_py_call_helper("wattspan._values", "timer_name", "(O)", name);
    timer = fit ? ws_py_recorder_timer(recorder, fit, (ws_timer_options){0}) : NULL;
    wattspan_timer *core = timer ? timer->core : NULL;
    Py_XDECREF(fit);
    Py_DECREF((PyObject *)recorder);
    PyErr_Clear();
    return core;
}

/* Room for the span with the next id, or NULL if it is not kept. */
static ws_kept_span *keep(ws_py_stack *stack) {
    size_t block = stack->kept / WS_SPANS_PER_BLOCK;
    if (WS_LIKELY(stack->kept == stack->last_id && stack->kept < stack->max_spans &&
                  WS_RESERVE(stack->blocks, stack->block_capacity, block + 1))) {
        if (WS_UNLIKELY(!stack->blocks[block]))
            stack->blocks[block] = malloc(WS_SPANS_PER_BLOCK * sizeof(ws_kept_span));
        if (stack->blocks[block])
            return ws_kept_span_of(stack, ++stack->kept);
    }
    if (!stack->warned) {
        char message[160];
        snprintf(message, sizeof message,
                 "the stack timer keeps no more than these %zu spans (max_spans); later ones are "
                 "still measured. reset() makes room",
                 stack->kept);
        ws_py_queue_warning(message, NULL);
    }
    stack->warned = true;
    return NULL;
}

static inline ws_stack_frame *push(ws_py_stack *stack, PyObject *name, wattspan_timer *timer,
                                   PyObject *metadata, const char *json) {
    uint32_t lane = timer ? ws_py_held_lane() : 0;
    ws_thread_stack *thread = ws_py_stack_of_thread(stack);
    if (!thread)
        return NULL;
    if (!WS_RESERVE(thread->frames, thread->capacity, thread->depth + 1))
        return (ws_stack_frame *)PyErr_NoMemory();
    ws_kept_span *kept = keep(stack);
    ws_stack_frame *frame = &thread->frames[thread->depth++];
    frame->id = ++stack->last_id;
    frame->block = 0;
    frame->timer = timer;
    if (!timer) {
        frame->span = (ws_begun_span){.start = ws_now()};
    } else if (json || lane) {
        ws_py_hold_lane(lane);
        ws_span_begin_with(timer, &frame->span, &(ws_span_extras){.lane = lane, .metadata = json});
    } else {
        ws_span_begin(timer, &frame->span);
    }
    if (kept) {
        Py_XINCREF(name);
        Py_XINCREF(metadata);
        *kept = (ws_kept_span){.start = frame->span.start,
                               .name = name,
                               .metadata = metadata,
                               .parent = thread->depth > 1 ? (uint32_t)frame[-1].id : 0};
    }
    return frame;
}

ws_stack_frame *ws_py_stack_push(ws_py_stack *stack, PyObject *name, PyObject *metadata) {
    ws_py_recorder *recorder = stack->feeds_run ? ws_py_current_recorder() : NULL;
    wattspan_timer *timer = recorder && recorder->run ? run_timer(recorder, name) : NULL;
    if (WS_LIKELY(!metadata))
        return push(stack, name, timer, NULL, NULL);
    PyObject *copy = ws_py_call_helper("wattspan._values", "snapshot", "(O)", metadata);
    PyObject *json =
        copy && timer ? ws_py_call_helper("wattspan._values", "to_json", "(O)", copy) : NULL;
    const char *text = json ? PyUnicode_AsUTF8AndSize(json, NULL) : NULL;
    ws_stack_frame *frame = PyErr_Occurred() ? NULL : push(stack, name, timer, copy, text);
    Py_XDECREF(copy);
    Py_XDECREF(json);
    return frame;
}

int64_t ws_py_stack_end(ws_py_stack *stack, const ws_stack_frame *frame) {
    int64_t duration = frame->timer ? ws_span_end(frame->timer, &frame->span, WATTSPAN_AUTO_STEP)
                                    : ws_now() - frame->span.start;
    duration = WS_MAX(duration, 0);
    if (frame->id <= stack->kept)
        ws_kept_span_of(stack, frame->id)->end = frame->span.start + duration;
    if (WS_UNLIKELY(frame->span.lane))
        ws_py_release_lane(frame->span.lane);
    return duration;
}

static PyObject *start(ws_py_stack *stack, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
    PyObject *values[2] = {NULL, NULL};
    if (WS_LIKELY(count == 1 && !keywords && args[0] != Py_None))
        values[0] = args[0];
    else if (!ws_py_arguments("start", args, count, keywords,
                              (const char *[]){"name", "metadata", NULL}, 2, values))
        return NULL;
    if (!ws_py_stack_push(stack, values[0], values[1]))
        return NULL;
    Py_INCREF(Py_None);
    return ws_py_return(Py_None);
}

static ws_thread_stack *running_thread(ws_py_stack *stack) {
    ws_thread_stack *thread = ws_py_stack_of_thread(stack);
    if (thread && thread->depth == 0) {
        PyErr_SetString(PyExc_RuntimeError, "No timer is running on this thread.");
        return NULL;
    }
    return thread;
}

static bool synchronize(ws_py_stack *stack, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    PyObject *target;
    if (!ws_py_arguments("stop", args, count, keywords, (const char *[]){"synchronizable", NULL}, 1,
                         &target) ||
        !running_thread(stack))
        return false;
    PyObject *done = target ? PyObject_CallMethod(target, "synchronize", NULL) : NULL;
    Py_XDECREF(done);
    return !target || done;
}

static PyObject *stop(ws_py_stack *stack, PyObject *const *args, Py_ssize_t count,
                      PyObject *keywords) {
    if (WS_UNLIKELY(count || keywords) && !synchronize(stack, args, count, keywords))
        return NULL;
    ws_thread_stack *thread = running_thread(stack);
    if (!thread)
        return NULL;
    int64_t duration = ws_py_stack_end(stack, &thread->frames[--thread->depth]);
    return ws_py_return(PyFloat_FromDouble(ws_seconds(duration)));
}

static void forget(ws_py_stack *stack) {
    ws_py_stack old = *stack;
    stack->blocks = NULL;
    stack->threads = NULL;
    stack->block_capacity = stack->kept = stack->thread_count = stack->thread_capacity = 0;
    stack->last_id = 0;
    stack->resets++;
    stack->clock = ws_clock_pair_now();
    for (size_t i = 0; i < old.thread_count; i++) {
        for (size_t depth = old.threads[i].depth; depth-- > 0;) {
            const ws_stack_frame *frame = &old.threads[i].frames[depth];
            if (frame->timer)
                ws_span_end_with(frame->timer, &frame->span, WATTSPAN_AUTO_STEP,
                                 &(ws_span_extras){.abandon = true});
            ws_py_release_lane(frame->span.lane);
        }
        free(old.threads[i].frames);
    }
    for (size_t id = 1; id <= old.kept; id++) {
        Py_XDECREF(ws_kept_span_of(&old, id)->name);
        Py_XDECREF(ws_kept_span_of(&old, id)->metadata);
    }
    for (size_t i = 0; i < old.block_capacity; i++)
        free(old.blocks[i]);
    free(old.blocks);
    free(old.threads);
}

static PyObject *reset(ws_py_stack *stack, PyObject *Py_UNUSED(unused)) {
    forget(stack);
    return ws_py_return(Py_NewRef(Py_None));
}

/* For a copy: keeps a span that another timer measured, as the next id. None marks an open one. */
static PyObject *adopt(ws_py_stack *stack, PyObject *args) {
    unsigned parent;
    PyObject *name;
    double unix_start;
    PyObject *duration;
    PyObject *metadata;
    if (!PyArg_ParseTuple(args, "IOdOO", &parent, &name, &unix_start, &duration, &metadata))
        return NULL;
    double seconds = duration == Py_None ? 0 : PyFloat_AsDouble(duration);
    if (PyErr_Occurred())
        return NULL;
    if (parent > stack->kept)
        return PyErr_Format(PyExc_ValueError, "there is no span %u", parent);
    ws_kept_span *kept = keep(stack);
    stack->last_id++;
    if (kept) {
        int64_t began = llround(unix_start * WS_SECOND) - (stack->clock.wall - stack->clock.time);
        *kept =
            (ws_kept_span){.start = began,
                           .end = duration == Py_None ? 0 : began + llround(seconds * WS_SECOND),
                           .name = Py_NewRef(name),
                           .metadata = metadata == Py_None ? NULL : Py_NewRef(metadata),
                           .parent = parent};
    }
    Py_RETURN_NONE;
}

static PyObject *feed_run(ws_py_stack *stack, PyObject *Py_UNUSED(unused)) {
    stack->feeds_run = true;
    Py_RETURN_NONE;
}

static PyObject *get_max_spans(ws_py_stack *stack, void *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(stack->max_spans);
}

static int set_max_spans(ws_py_stack *stack, PyObject *value, void *Py_UNUSED(unused)) {
    Py_ssize_t most = value ? PyNumber_AsSsize_t(value, NULL) : DEFAULT_MAX_SPANS;
    if (most < 0 && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "max_spans must not be negative, but is %R", value);
    if (most < 0)
        return -1;
    stack->max_spans = WS_MIN((size_t)most, UINT32_MAX);
    return 0;
}

static int stack_init(ws_py_stack *stack, PyObject *args, PyObject *keywords) {
    static char *names[] = {"max_spans", NULL};
    PyObject *most = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:Timer", names, &most))
        return -1;
    return set_max_spans(stack, most, NULL);
}

static PyObject *stack_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                           PyObject *Py_UNUSED(keywords)) {
    ws_py_stack *stack = (ws_py_stack *)PyType_GenericAlloc(type, 0);
    if (stack) {
        ws_clock_init();
        stack->max_spans = DEFAULT_MAX_SPANS;
        stack->clock = ws_clock_pair_now();
    }
    return (PyObject *)stack;
}

static void stack_free(ws_py_stack *stack) {
    forget(stack);
    ws_py_free_object((PyObject *)stack);
}

bool ws_py_add_stack_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"start", WS_METHOD(start), METH_FASTCALL | METH_KEYWORDS,
         "start($self, name=None, metadata=None)\n--\n\nOpen a span inside the innermost one."},
        {"stop", WS_METHOD(stop), METH_FASTCALL | METH_KEYWORDS,
         "stop($self, synchronizable=None)\n--\n\n"
         "Call synchronizable.synchronize(), end the innermost span, and return its seconds."},
        {"span", WS_METHOD(ws_py_stack_span), METH_FASTCALL | METH_KEYWORDS,
         "span($self, name, metadata=None, sync=None)\n--\n\n"
         "A span as a context manager. `sync` is synchronized at both ends; True is torch.cuda."},
        {"reset", WS_METHOD(reset), METH_NOARGS,
         "reset($self)\n--\n\nForget all spans, open ones too."},
        {"_adopt", WS_METHOD(adopt), METH_VARARGS, NULL},
        {"_feed_run", WS_METHOD(feed_run), METH_NOARGS, NULL},
        {"_rows", WS_METHOD(ws_py_stack_rows), METH_NOARGS, NULL},
        {0}};
    static PyGetSetDef attributes[] = {{"max_spans", (getter)get_max_spans, (setter)set_max_spans,
                                        "How many spans memory keeps.", NULL},
                                       {0}};
    static PyType_Slot slots[] = {{Py_tp_new, stack_new},
                                  {Py_tp_init, stack_init},
                                  {Py_tp_dealloc, stack_free},
                                  {Py_tp_repr, ws_py_stack_text},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, attributes},
                                  {0}};
    static PyType_Spec spec = {"wattspan._record.Stack", sizeof(ws_py_stack), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return (unnamed = PyUnicode_InternFromString("#")) && ws_py_add_type(module, &spec, NULL);
}
