/* wattspan.Timer, as a Python type. */
#include "ext/record/objects.h"

PyTypeObject *ws_py_timer_type;

static const char *checked_name(PyObject *name) {
    if (!PyUnicode_Check(name)) {
        PyErr_Format(PyExc_TypeError, "a timer's name must be a string, not %R", name);
        return NULL;
    }
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);
    if (!text)
        return NULL;
    const char *fault = ws_timer_name_fault(strlen(text) == (size_t)size ? text : "\x01");
    if (fault)
        PyErr_Format(PyExc_ValueError, "the timer name %R %s", name, fault);
    return fault ? NULL : text;
}

ws_py_timer *ws_py_timer_new(PyTypeObject *type, wattspan_run *run, PyObject *name,
                             unsigned flags) {
    const char *text = checked_name(name);
    ws_py_timer *timer = text ? (ws_py_timer *)PyType_GenericAlloc(type, 0) : NULL;
    if (!timer)
        return NULL;
    timer->name = Py_NewRef(name);
    timer->owns_core = !run || !ws_run_is_open(run);
    timer->core =
        timer->owns_core ? ws_timer_detached(run, text, flags) : ws_timer_get(run, text, flags);
    if (!timer->core) {
        Py_DECREF((PyObject *)timer);
        return (ws_py_timer *)PyErr_NoMemory();
    }
    flags = timer->core->flags; /* those of the name's first use */
    if (run && !(flags & WS_TIMER_ACCUMULATE) &&
        (flags & WS_TIMER_ALL_RANKS || run->claim.header->process.rank == 0))
        timer->points_left = WS_POINTS_PER_CHECK;
    return timer;
}

int ws_py_timer_traverse(ws_py_timer *timer, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)timer));
    Py_VISIT(timer->bound[0]);
    Py_VISIT(timer->bound[1]);
    return 0;
}

int ws_py_timer_clear(ws_py_timer *timer) {
    Py_CLEAR(timer->bound[0]);
    Py_CLEAR(timer->bound[1]);
    return 0;
}

void ws_py_timer_free(ws_py_timer *timer) {
    PyObject_GC_UnTrack(timer);
    ws_py_timer_clear(timer);
    ws_py_drop_spans(timer);
    if (timer->owns_core)
        free(timer->core);
    free(timer->open.items);
    Py_XDECREF(timer->next_metadata);
    free(timer->steps);
    Py_XDECREF(timer->name);
    ws_py_free_object((PyObject *)timer);
}

static bool read_option(PyObject *value, unsigned mask, unsigned flag, ws_timer_options *options) {
    int truth = value ? PyObject_IsTrue(value) : 0;
    options->given |= value ? mask : 0;
    options->flags |= truth > 0 ? flag : 0;
    return truth >= 0;
}

bool ws_py_timer_arguments(PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                           ws_timer_call *call) {
    enum { NAME, STEP, ACCUMULATE, ALL_RANKS, SYNC, METADATA, COUNT };
    static const char *const names[] = {"name", "step",     "accumulate", "all_ranks",
                                        "sync", "metadata", NULL};
    PyObject *values[COUNT];
    if (!ws_py_arguments("timer", args, count, keywords, names, 2, values))
        return false;
    *call = (ws_timer_call){values[NAME] ? values[NAME] : Py_None, values[STEP], values[METADATA]};
    ws_timer_options *options = &call->options;
    bool events = values[SYNC] && PyUnicode_Check(values[SYNC]);
    if (events && PyUnicode_CompareWithASCIIString(values[SYNC], "event") != 0) {
        PyErr_Format(PyExc_ValueError, "sync must be True, False or \"event\", not %R",
                     values[SYNC]);
        return false;
    }
    return read_option(values[ACCUMULATE], WS_TIMER_ACCUMULATE, WS_TIMER_ACCUMULATE, options) &&
           read_option(values[ALL_RANKS], WS_TIMER_ALL_RANKS, WS_TIMER_ALL_RANKS, options) &&
           read_option(values[SYNC], WS_TIMER_SYNC | WS_TIMER_EVENTS,
                       events ? WS_TIMER_EVENTS : WS_TIMER_SYNC, options);
}

bool ws_py_timer_prepare(ws_py_timer *timer, const ws_timer_call *call) {
    int64_t step;
    return ws_py_timer_read_step(timer, call->step, &step) &&
           (!call->metadata || ws_py_timer_set_metadata(timer, call->metadata)) &&
           ws_py_timer_set_step(timer, step);
}

static PyObject *disabled(PyObject *Py_UNUSED(type), PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords) {
    ws_timer_call call;
    if (!ws_py_timer_arguments(args, count, keywords, &call))
        return NULL;
    PyObject *name = call.name == Py_None ? PyUnicode_FromString("timer") : Py_NewRef(call.name);
    ws_py_timer *timer =
        name ? ws_py_timer_new(ws_py_timer_type, NULL, name, call.options.flags) : NULL;
    Py_XDECREF(name);
    if (timer)
        timer->core->disabled = true;
    return (PyObject *)timer;
}

static PyObject *flush(ws_py_timer *timer, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
    PyObject *given;
    int64_t step;
    if (!ws_py_arguments("flush", args, count, keywords, (const char *[]){"step", NULL}, 1,
                         &given) ||
        !ws_py_timer_read_step(timer, given, &step))
        return NULL;
    return ws_py_return(PyFloat_FromDouble(ws_seconds(ws_py_timer_flush(timer, step))));
}

static PyObject *cancel(ws_py_timer *timer, PyObject *Py_UNUSED(unused)) {
    return ws_py_return(PyBool_FromLong(ws_py_timer_cancel(timer)));
}

static PyObject *enter_async(ws_py_timer *timer, PyObject *Py_UNUSED(unused)) {
    return ws_py_ready(ws_py_timer_open(timer, WS_BY_ASYNC_WITH, (PyObject *)timer));
}

static PyObject *exit_async(ws_py_timer *timer, PyObject *const *Py_UNUSED(args),
                            Py_ssize_t Py_UNUSED(count)) {
    return ws_py_ready(ws_py_timer_end_block(timer, WS_BY_ASYNC_WITH));
}

static PyObject *with_json(ws_py_timer *timer, PyObject *json) {
    return ws_py_timer_set_json(timer, json) ? Py_NewRef((PyObject *)timer) : NULL;
}

PyObject *ws_py_decorate(PyObject *timer, ws_py_timer *source, PyObject *args, PyObject *keywords) {
    PyObject *function;
    static char *names[] = {"function", NULL};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Timer", names, &function))
        return NULL;
    PyObject *json = ws_py_timer_take_json(source);
    return ws_py_call_helper("wattspan._decorate", "decorate", "(OON)", timer, function,
                             json ? json : Py_NewRef(Py_None));
}

static PyObject *decorate(ws_py_timer *timer, PyObject *args, PyObject *keywords) {
    return ws_py_decorate((PyObject *)timer, timer, args, keywords);
}

static PyObject *itself(PyObject *timer, PyObject *Py_UNUSED(unused)) { return Py_NewRef(timer); }

static PyObject *get_flag(ws_py_timer *timer, void *flag) {
    return PyBool_FromLong((timer->core->flags & (uintptr_t)flag) != 0);
}

static PyObject *get_sync(ws_py_timer *timer, void *Py_UNUSED(unused)) {
    return timer->core->flags & WS_TIMER_EVENTS ? PyUnicode_FromString("event")
                                                : get_flag(timer, (void *)WS_TIMER_SYNC);
}

static PyObject *reduce(ws_py_timer *timer, PyObject *Py_UNUSED(unused)) {
    return ws_py_call_helper("wattspan._decorate", "as_disabled", "(O)", timer);
}

static PyObject *get_name(ws_py_timer *timer, void *Py_UNUSED(unused)) {
    return Py_NewRef(timer->name);
}

static PyObject *get_key(ws_py_timer *timer, void *Py_UNUSED(unused)) {
    const ws_record *header = timer->core->run->claim.header;
    return header ? PyUnicode_FromFormat("%s/%s", header->process.timing_prefix, timer->core->name)
                  : Py_NewRef(timer->name);
}

static PyObject *get_running(ws_py_timer *timer, void *Py_UNUSED(unused)) {
    return PyBool_FromLong(ws_py_open_count(timer) > 0);
}

static PyObject *get_elapsed(ws_py_timer *timer, void *Py_UNUSED(unused)) {
    const ws_py_span *span = ws_py_find_span(timer, WS_BY_START);
    if (!span)
        span = ws_py_any_span(timer);
    return PyFloat_FromDouble(span ? ws_seconds(ws_now() - span->span.start) : 0);
}

static PyObject *represent(ws_py_timer *timer) {
    PyObject *running = PyObject_GetAttrString((PyObject *)timer, "running");
    if (!running)
        return NULL;
    const char *state = running == Py_True ? "running" : "stopped";
    Py_DECREF(running);
    return PyUnicode_FromFormat("<Timer %R, %s>", timer->name, state);
}

/* Before 3.14, each `with` makes two bound methods. This descriptor hands out the same two. */
typedef struct binder {
    PyObject ob_base;
    PyObject *method;
    size_t index;
} binder;

static PyObject *bind(binder *self, PyObject *object, PyObject *Py_UNUSED(type)) {
    if (!object || Py_TYPE(object) != ws_py_timer_type)
        return object ? PyObject_CallMethod(self->method, "__get__", "(O)", object)
                      : Py_NewRef(self->method);
    PyObject **bound = &((ws_py_timer *)object)->bound[self->index];
    if (WS_UNLIKELY(!*bound))
        *bound = PyObject_CallMethod(self->method, "__get__", "(O)", object);
    Py_XINCREF(*bound);
    return *bound;
}

static bool install_binders(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_descr_get, bind}, {0}};
    static PyType_Spec spec = {"wattspan._record.Binder", sizeof(binder), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static const char *const names[] = {"__enter__", "__exit__"};
    PyTypeObject *type = ws_py_add_type(module, &spec, NULL);
    for (size_t i = 0; type && i < WS_COUNT(names); i++) {
        binder *self = (binder *)PyType_GenericAlloc(type, 0);
        if (!self ||
            !(self->method = PyObject_GetAttrString((PyObject *)ws_py_timer_type, names[i])))
            return false;
        self->index = i;
        if (PyObject_SetAttrString((PyObject *)ws_py_timer_type, names[i], (PyObject *)self) < 0)
            return false;
    }
    return type != NULL;
}

static PyMethodDef methods[] = {
    {"start", WS_METHOD(ws_py_timer_start), METH_NOARGS,
     "start($self)\n--\n\nStart a span, and return the timer."},
    {"stop", WS_METHOD(ws_py_timer_stop), METH_FASTCALL | METH_KEYWORDS,
     "stop($self, step=None)\n--\n\n"
     "Stop this thread's span, else another thread's, and return its seconds."},
    {"flush", WS_METHOD(flush), METH_FASTCALL | METH_KEYWORDS,
     "flush($self, step=None)\n--\n\nLog the accumulated seconds as one point, reset and return "
     "them."},
    {"cancel", WS_METHOD(cancel), METH_NOARGS,
     "cancel($self)\n--\n\nGive up this thread's span, counting no call. True if there was one."},
    {"disabled", WS_METHOD(disabled), METH_FASTCALL | METH_KEYWORDS | METH_CLASS,
     "disabled($type, name='timer', *, accumulate=None, all_ranks=None, sync=None)\n--\n\n"
     "A timer that measures and logs nothing."},
    {"annotate", WS_METHOD(ws_py_timer_annotate), METH_VARARGS | METH_KEYWORDS,
     "annotate($self, /, **values)\n--\n\n"
     "Add to the metadata of this timer's open span on this thread or task."},
    {"_with_json", WS_METHOD(with_json), METH_O, NULL},
    {"__enter__", WS_METHOD(ws_py_timer_enter), METH_NOARGS, NULL},
    {"__exit__", WS_METHOD(ws_py_timer_exit), METH_FASTCALL, NULL},
    {"__aenter__", WS_METHOD(enter_async), METH_NOARGS, NULL},
    {"__aexit__", WS_METHOD(exit_async), METH_FASTCALL, NULL},
    {"__copy__", itself, METH_NOARGS, NULL},
    {"__deepcopy__", itself, METH_O, NULL},
    {"__reduce__", WS_METHOD(reduce), METH_NOARGS, NULL},
    {0}};

static PyGetSetDef attributes[] = {
    {"name", (getter)get_name, NULL, "The timer's name.", NULL},
    {"key", (getter)get_key, NULL, "The scalar that it logs.", NULL},
    {"running", (getter)get_running, NULL, "Whether a span is open, on any thread.", NULL},
    {"elapsed", (getter)get_elapsed, NULL, "Seconds since the start; 0.0 when stopped.", NULL},
    {"accumulate", (getter)get_flag, NULL, "Whether spans are summed until flush().",
     (void *)WS_TIMER_ACCUMULATE},
    {"all_ranks", (getter)get_flag, NULL, "Whether it is a scalar on every rank.",
     (void *)WS_TIMER_ALL_RANKS},
    {"sync", (getter)get_sync, NULL, "How it treats the GPU: False, True or 'event'.", NULL},
    {0}};

static bool python_binds_cheaply(void) {
    char *rest;
    long major = strtol(Py_GetVersion(), &rest, 10);
    return major > 3 || strtol(rest + 1, NULL, 10) >= 14;
}

bool ws_py_add_timer_type(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "A named timer: a context manager, a decorator, or a handle to start and "
                    "stop.\n\nGet one from Run.timer(), wattspan.timer() or Timer.disabled()."},
        {Py_tp_methods, methods},
        {Py_tp_getset, attributes},
        {Py_tp_call, decorate},
        {Py_tp_repr, represent},
        {Py_tp_traverse, ws_py_timer_traverse},
        {Py_tp_clear, ws_py_timer_clear},
        {Py_tp_dealloc, ws_py_timer_free},
        {0}};
    static PyType_Spec spec = {"wattspan.Timer", sizeof(ws_py_timer), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE |
                                   Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               slots};
    ws_py_timer_type = ws_py_add_type(module, &spec, NULL);
    return ws_py_timer_type && (python_binds_cheaply() || install_binders(module));
}
