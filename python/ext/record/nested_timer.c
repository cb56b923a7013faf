#include "ext/record/nested_timer.h"

#include <math.h>

enum { DEFAULT_MAX_SPANS = 10000000 };

static PyObject *unnamed;

ws_thread_stack *ws_py_nested_thread_stack(ws_py_nested_timer *nested) {
    uint64_t thread = ws_py_thread();
    if (WS_LIKELY(nested->thread_count && nested->threads[0].thread == thread))
        return nested->threads;
    size_t found = nested->thread_count;
    for (size_t i = 0; i < nested->thread_count; i++) {
        bool is_ours = nested->threads[i].thread == thread;
        if (is_ours || nested->threads[i].depth == 0)
            found = i;
        if (is_ours)
            break;
    }
    if (!WS_RESERVE(nested->threads, nested->thread_capacity, found + 1))
        return (ws_thread_stack *)PyErr_NoMemory();
    nested->thread_count = WS_MAX(nested->thread_count, found + 1);
    ws_thread_stack ours = nested->threads[found];
    ours.thread = thread;
    nested->threads[found] = nested->threads[0];
    nested->threads[0] = ours;
    return nested->threads;
}

/* A new reference. The stack timer takes any name, where a run does not. NULL if it can have none;
 * an exception is then set only if it is the program's own. */
static ws_py_timer *run_timer(ws_py_recorder *recorder, PyObject *name) {
    ws_py_timer *timer =
        ws_py_recorder_timer(recorder, name ? name : unnamed, (ws_timer_options){0});
    if (WS_LIKELY(timer))
        return timer;
    Py_INCREF((PyObject *)recorder);
    PyObject *fit = name && ws_py_absorb_error()
                        ? ws_py_call_helper("wattspan._values", "timer_name", "(O)", name)
                        : NULL;
    timer = fit ? ws_py_recorder_timer(recorder, fit, (ws_timer_options){0}) : NULL;
    Py_XDECREF(fit);
    Py_DECREF((PyObject *)recorder);
    if (!timer)
        ws_py_absorb_error();
    return timer;
}

/* Room for the span with the next id, or NULL if it is not kept. */
static ws_kept_span *keep(ws_py_nested_timer *nested) {
    size_t block = nested->kept / WS_SPANS_PER_BLOCK;
    if (WS_LIKELY(nested->kept == nested->last_id && nested->kept < nested->max_spans &&
                  WS_RESERVE(nested->blocks, nested->block_capacity, block + 1))) {
        if (WS_UNLIKELY(!nested->blocks[block]))
            nested->blocks[block] = malloc(WS_SPANS_PER_BLOCK * sizeof(ws_kept_span));
        if (nested->blocks[block])
            return ws_kept_span_of(nested, ++nested->kept);
    }
    if (!nested->warned) {
        char message[160];
        snprintf(message, sizeof message,
                 "the stack timer keeps no more than these %zu spans (max_spans); later ones are "
                 "still measured. reset() makes room",
                 nested->kept);
        ws_py_queue_warning(message, NULL);
    }
    nested->warned = true;
    return NULL;
}

static inline ws_stack_frame *push(ws_py_nested_timer *nested, PyObject *name, ws_py_timer *timer,
                                   PyObject *metadata, const char *json) {
    uint32_t task_slot = timer ? ws_py_held_task_slot() : 0;
    ws_thread_stack *thread = ws_py_nested_thread_stack(nested);
    if (!thread)
        return NULL;
    if (!WS_RESERVE(thread->frames, thread->capacity, thread->depth + 1))
        return (ws_stack_frame *)PyErr_NoMemory();
    ws_kept_span *kept = keep(nested);
    ws_stack_frame *frame = &thread->frames[thread->depth++];
    frame->id = ++nested->last_id;
    frame->block = 0;
    frame->timer = timer;
    Py_XINCREF((PyObject *)timer);
    if (!timer) {
        frame->span = (ws_begun_span){.start = ws_now()};
    } else if (json || task_slot) {
        ws_py_hold_task_slot(task_slot);
        ws_span_begin_with(timer->core, &frame->span,
                           &(ws_span_extras){.task_slot = task_slot, .metadata = json});
    } else {
        ws_span_begin(timer->core, &frame->span);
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

ws_stack_frame *ws_py_nested_push(ws_py_nested_timer *nested, PyObject *name, PyObject *metadata) {
    ws_py_recorder *recorder = nested->feeds_run ? ws_py_current_recorder() : NULL;
    bool has_run = recorder && recorder->run;
    ws_py_timer *timer = has_run ? run_timer(recorder, name) : NULL;
    if (WS_UNLIKELY(has_run && !timer && PyErr_Occurred()))
        return NULL;
    if (WS_LIKELY(!metadata)) {
        ws_stack_frame *frame = push(nested, name, timer, NULL, NULL);
        Py_XDECREF((PyObject *)timer);
        return frame;
    }
    PyObject *copy = ws_py_call_helper("wattspan._values", "snapshot", "(O)", metadata);
    PyObject *json =
        copy && timer ? ws_py_call_helper("wattspan._values", "to_json", "(O)", copy) : NULL;
    const char *text = json ? PyUnicode_AsUTF8AndSize(json, NULL) : NULL;
    ws_stack_frame *frame = PyErr_Occurred() ? NULL : push(nested, name, timer, copy, text);
    Py_XDECREF(copy);
    Py_XDECREF(json);
    Py_XDECREF((PyObject *)timer);
    return frame;
}

int64_t ws_py_nested_end(ws_py_nested_timer *nested, const ws_stack_frame *frame) {
    int64_t duration = frame->timer
                           ? ws_span_end(frame->timer->core, &frame->span, WATTSPAN_AUTO_STEP)
                           : ws_now() - frame->span.start;
    duration = WS_MAX(duration, 0);
    if (frame->id <= nested->kept)
        ws_kept_span_of(nested, frame->id)->end = frame->span.start + duration;
    uint32_t task_slot = frame->span.task_slot;
    Py_XDECREF((PyObject *)frame->timer);
    if (WS_UNLIKELY(task_slot))
        ws_py_release_task_slot(task_slot);
    return duration;
}

static PyObject *start(ws_py_nested_timer *nested, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
    PyObject *values[2] = {NULL, NULL};
    if (WS_LIKELY(count == 1 && !keywords && args[0] != Py_None))
        values[0] = args[0];
    else if (!ws_py_arguments("start", args, count, keywords,
                              (const char *[]){"name", "metadata", NULL}, 2, values))
        return NULL;
    if (WS_LIKELY(!nested->disabled) && !ws_py_nested_push(nested, values[0], values[1]))
        return NULL;
    Py_INCREF(Py_None);
    return ws_py_return(Py_None);
}

static ws_thread_stack *running_thread(ws_py_nested_timer *nested) {
    ws_thread_stack *thread = ws_py_nested_thread_stack(nested);
    if (thread && thread->depth == 0) {
        PyErr_SetString(PyExc_RuntimeError, "No timer is running on this thread.");
        return NULL;
    }
    return thread;
}

static bool synchronize(ws_py_nested_timer *nested, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    PyObject *target;
    if (!ws_py_arguments("stop", args, count, keywords, (const char *[]){"synchronizable", NULL}, 1,
                         &target) ||
        !running_thread(nested))
        return false;
    PyObject *done = target ? PyObject_CallMethod(target, "synchronize", NULL) : NULL;
    Py_XDECREF(done);
    return !target || done;
}

static PyObject *stop(ws_py_nested_timer *nested, PyObject *const *args, Py_ssize_t count,
                      PyObject *keywords) {
    if (WS_UNLIKELY(nested->disabled))
        return PyFloat_FromDouble(0);
    if (WS_UNLIKELY(count || keywords) && !synchronize(nested, args, count, keywords))
        return NULL;
    ws_thread_stack *thread = running_thread(nested);
    if (!thread)
        return NULL;
    int64_t duration = ws_py_nested_end(nested, &thread->frames[--thread->depth]);
    return ws_py_return(PyFloat_FromDouble(ws_seconds(duration)));
}

static void forget(ws_py_nested_timer *nested) {
    ws_py_nested_timer old = *nested;
    nested->blocks = NULL;
    nested->threads = NULL;
    nested->block_capacity = nested->kept = nested->thread_count = nested->thread_capacity = 0;
    nested->last_id = 0;
    nested->resets++;
    nested->clock = ws_clock_pair_now();
    for (size_t i = 0; i < old.thread_count; i++) {
        for (size_t depth = old.threads[i].depth; depth-- > 0;) {
            const ws_stack_frame *frame = &old.threads[i].frames[depth];
            if (frame->timer)
                ws_span_end_with(frame->timer->core, &frame->span, WATTSPAN_AUTO_STEP,
                                 &(ws_span_extras){.abandon = true});
            Py_XDECREF((PyObject *)frame->timer);
            ws_py_release_task_slot(frame->span.task_slot);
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

static PyObject *reset(ws_py_nested_timer *nested, PyObject *Py_UNUSED(unused)) {
    forget(nested);
    return ws_py_return(Py_NewRef(Py_None));
}

/* For a copy: keeps a span that another timer measured, as the next id. None marks an open one. */
static PyObject *adopt(ws_py_nested_timer *nested, PyObject *args) {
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
    if (parent > nested->kept)
        return PyErr_Format(PyExc_ValueError, "there is no span %u", parent);
    ws_kept_span *kept = keep(nested);
    nested->last_id++;
    if (kept) {
        int64_t began = llround(unix_start * WS_SECOND) - (nested->clock.wall - nested->clock.time);
        *kept =
            (ws_kept_span){.start = began,
                           .end = duration == Py_None ? 0 : began + llround(seconds * WS_SECOND),
                           .name = Py_NewRef(name),
                           .metadata = metadata == Py_None ? NULL : Py_NewRef(metadata),
                           .parent = parent};
    }
    Py_RETURN_NONE;
}

static PyObject *feed_run(ws_py_nested_timer *nested, PyObject *Py_UNUSED(unused)) {
    nested->feeds_run = true;
    Py_RETURN_NONE;
}

static PyObject *get_max_spans(ws_py_nested_timer *nested, void *Py_UNUSED(unused)) {
    return PyLong_FromSize_t(nested->max_spans);
}

static int set_max_spans(ws_py_nested_timer *nested, PyObject *value, void *Py_UNUSED(unused)) {
    Py_ssize_t most = value ? PyNumber_AsSsize_t(value, NULL) : DEFAULT_MAX_SPANS;
    if (most < 0 && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "max_spans must not be negative, but is %R", value);
    if (most < 0)
        return -1;
    nested->max_spans = WS_MIN((size_t)most, UINT32_MAX);
    return 0;
}

static PyObject *get_enabled(ws_py_nested_timer *nested, void *Py_UNUSED(unused)) {
    return PyBool_FromLong(!nested->disabled);
}

static int set_enabled(ws_py_nested_timer *nested, PyObject *value, void *Py_UNUSED(unused)) {
    int enabled = value ? PyObject_IsTrue(value) : 1;
    if (enabled < 0)
        return -1;
    nested->disabled = !enabled;
    return 0;
}

static int nested_init(ws_py_nested_timer *nested, PyObject *args, PyObject *keywords) {
    static char *names[] = {"max_spans", NULL};
    PyObject *most = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:Timer", names, &most))
        return -1;
    return set_max_spans(nested, most, NULL);
}

static PyObject *nested_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                            PyObject *Py_UNUSED(keywords)) {
    ws_py_nested_timer *nested = (ws_py_nested_timer *)PyType_GenericAlloc(type, 0);
    if (nested) {
        ws_clock_init();
        nested->max_spans = DEFAULT_MAX_SPANS;
        nested->clock = ws_clock_pair_now();
    }
    return (PyObject *)nested;
}

static void nested_free(ws_py_nested_timer *nested) {
    forget(nested);
    ws_py_free_object((PyObject *)nested);
}

bool ws_py_add_nested_timer_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"start", WS_METHOD(start), METH_FASTCALL | METH_KEYWORDS,
         "start($self, name=None, metadata=None)\n--\n\nOpen a span inside the innermost one."},
        {"stop", WS_METHOD(stop), METH_FASTCALL | METH_KEYWORDS,
         "stop($self, synchronizable=None)\n--\n\n"
         "Call synchronizable.synchronize(), end the innermost span, and return its seconds."},
        {"span", WS_METHOD(ws_py_nested_span), METH_FASTCALL | METH_KEYWORDS,
         "span($self, name, metadata=None, sync=None)\n--\n\n"
         "A span as a context manager. `sync` is synchronized at both ends; True is torch.cuda."},
        {"reset", WS_METHOD(reset), METH_NOARGS,
         "reset($self)\n--\n\nForget all spans, open ones too."},
        {"_adopt", WS_METHOD(adopt), METH_VARARGS, NULL},
        {"_feed_run", WS_METHOD(feed_run), METH_NOARGS, NULL},
        {"_rows", WS_METHOD(ws_py_nested_rows), METH_NOARGS, NULL},
        {0}};
    static PyGetSetDef attributes[] = {{"max_spans", (getter)get_max_spans, (setter)set_max_spans,
                                        "How many spans memory keeps.", NULL},
                                       {"enabled", (getter)get_enabled, (setter)set_enabled,
                                        "While False, start(), stop() and span() do nothing.",
                                        NULL},
                                       {0}};
    static PyType_Slot slots[] = {{Py_tp_new, nested_new},
                                  {Py_tp_init, nested_init},
                                  {Py_tp_dealloc, nested_free},
                                  {Py_tp_repr, ws_py_nested_text},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, attributes},
                                  {0}};
    static PyType_Spec spec = {"wattspan._record.NestedTimer", sizeof(ws_py_nested_timer), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return (unnamed = PyUnicode_InternFromString("#")) && ws_py_add_type(module, &spec, NULL);
}
