/* wattspan.timer(): a Timer that stands for the timer of its name in the latest open run. */
#include "ext/record/objects.h"

typedef struct current_run_timer {
    ws_py_timer base;
    ws_timer_options options;
    PyObject *targets;        /* a list: the latest, and earlier ones that still have spans open */
    ws_py_recorder *recorder; /* of the latest */
} current_run_timer;

static PyTypeObject *current_run_timer_type;
static PyObject *by_name;

static ws_py_timer *target_at(current_run_timer *self, Py_ssize_t index) {
    return (ws_py_timer *)PyList_GetItem(self->targets, index);
}

/* Borrowed, as are all targets below. */
static ws_py_timer *current_target(current_run_timer *self) {
    ws_py_recorder *recorder = ws_py_current_recorder();
    if (recorder == self->recorder)
        return target_at(self, PyList_Size(self->targets) - 1);
    ws_py_timer *target = ws_py_recorder_timer(recorder, self->base.name, self->options);
    if (!target || PyList_Append(self->targets, (PyObject *)target) < 0)
        return NULL;
    PyObject *left = (PyObject *)self->recorder;
    self->recorder = (ws_py_recorder *)Py_NewRef((PyObject *)recorder);
    Py_XDECREF(left);
    for (Py_ssize_t i = PyList_Size(self->targets) - 1; i-- > 0;)
        if (!target_at(self, i)->open_count && PySequence_DelItem(self->targets, i) < 0)
            return NULL;
    return target;
}

/* A span ends in the run where it began. */
static ws_py_timer *running_target(current_run_timer *self, ws_opener opener) {
    ws_py_timer *elsewhere = NULL;
    for (Py_ssize_t i = PyList_Size(self->targets); i-- > 0;) {
        const ws_py_span *span = ws_py_timer_find(target_at(self, i), opener, (ws_py_caller){0});
        if (span && span->thread == ws_py_thread())
            return target_at(self, i);
        if (span && !elsewhere)
            elsewhere = target_at(self, i);
    }
    return elsewhere ? elsewhere : current_target(self);
}

static bool begin(current_run_timer *self, ws_opener opener) {
    ws_py_timer *target = current_target(self);
    Py_XINCREF((PyObject *)target);
    bool begun = target && ws_py_timer_begin(target, opener);
    Py_XDECREF((PyObject *)target);
    return begun;
}

static bool end_block(current_run_timer *self, ws_opener opener) {
    ws_py_timer *target = running_target(self, opener);
    if (!target)
        return false;
    Py_INCREF((PyObject *)target);
    ws_py_timer_end_block(target, opener);
    Py_DECREF((PyObject *)target);
    return true;
}

static PyObject *start(current_run_timer *self, PyObject *Py_UNUSED(unused)) {
    return begin(self, WS_BY_START) ? ws_py_return(Py_NewRef((PyObject *)self)) : NULL;
}

static PyObject *enter(current_run_timer *self, PyObject *Py_UNUSED(unused)) {
    return begin(self, WS_BY_WITH) ? ws_py_return(Py_NewRef((PyObject *)self)) : NULL;
}

static PyObject *enter_async(current_run_timer *self, PyObject *Py_UNUSED(unused)) {
    return begin(self, WS_BY_ASYNC_WITH) ? ws_py_return(ws_py_ready(Py_NewRef((PyObject *)self)))
                                         : NULL;
}

static PyObject *leave(current_run_timer *self, PyObject *const *Py_UNUSED(args),
                       Py_ssize_t Py_UNUSED(count)) {
    return end_block(self, WS_BY_WITH) ? ws_py_return(Py_NewRef(Py_None)) : NULL;
}

static PyObject *leave_async(current_run_timer *self, PyObject *const *Py_UNUSED(args),
                             Py_ssize_t Py_UNUSED(count)) {
    return end_block(self, WS_BY_ASYNC_WITH) ? ws_py_return(ws_py_ready(Py_NewRef(Py_None))) : NULL;
}

static PyObject *stop(current_run_timer *self, PyObject *const *args, Py_ssize_t count,
                      PyObject *keywords) {
    ws_py_timer *target = running_target(self, WS_BY_START);
    Py_XINCREF((PyObject *)target);
    PyObject *seconds = target ? ws_py_timer_stop(target, args, count, keywords) : NULL;
    Py_XDECREF((PyObject *)target);
    return seconds;
}

static PyObject *from_target(ws_py_timer *target, const char *attribute) {
    return target ? ws_py_return(PyObject_GetAttrString((PyObject *)target, attribute)) : NULL;
}

static PyObject *from_current(current_run_timer *self, void *attribute) {
    return from_target(current_target(self), attribute);
}

static PyObject *from_running(current_run_timer *self, void *attribute) {
    return from_target(running_target(self, WS_BY_START), attribute);
}

static int traverse(current_run_timer *self, visitproc visit, void *arg) {
    Py_VISIT(self->targets);
    Py_VISIT(self->recorder);
    return ws_py_timer_traverse(&self->base, visit, arg);
}

static void free_timer(current_run_timer *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->targets);
    Py_XDECREF((PyObject *)self->recorder);
    ws_py_timer_free(&self->base);
}

/* A new reference. A call that names no options gets those of the call before. */
static current_run_timer *find_or_make(PyObject *name, ws_timer_options options) {
    current_run_timer *self = (current_run_timer *)PyDict_GetItem(by_name, name);
    if (self && !(options.given & ~self->options.given) &&
        options.flags == (self->options.flags & options.given))
        return (current_run_timer *)Py_NewRef((PyObject *)self);
    self = (current_run_timer *)ws_py_timer_new(current_run_timer_type, NULL, name, options.flags);
    if (!self)
        return NULL;
    self->options = options;
    if (!(self->targets = PyList_New(0)) || PyDict_SetItem(by_name, name, (PyObject *)self) < 0)
        Py_CLEAR(self);
    return self;
}

PyObject *ws_py_current_run_timer(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t count, PyObject *keywords) {
    PyObject *name;
    int64_t step;
    ws_timer_options options;
    if (!ws_py_timer_arguments(args, count, keywords, &name, &step, &options))
        return NULL;
    current_run_timer *self = find_or_make(name, options);
    ws_py_timer *target = self ? current_target(self) : NULL;
    if (!target || !ws_py_timer_set_step(target, step))
        Py_CLEAR(self);
    return ws_py_return((PyObject *)self);
}

void ws_py_forget_current_run_timers(void) { PyDict_Clear(by_name); }

bool ws_py_add_current_run_timer_type(PyObject *module) {
    static PyMethodDef methods[] = {{"start", WS_METHOD(start), METH_NOARGS, NULL},
                                    {"stop", WS_METHOD(stop), METH_FASTCALL | METH_KEYWORDS, NULL},
                                    {"__enter__", WS_METHOD(enter), METH_NOARGS, NULL},
                                    {"__exit__", WS_METHOD(leave), METH_FASTCALL, NULL},
                                    {"__aenter__", WS_METHOD(enter_async), METH_NOARGS, NULL},
                                    {"__aexit__", WS_METHOD(leave_async), METH_FASTCALL, NULL},
                                    {0}};
    static PyGetSetDef attributes[] = {
        {"flush", (getter)from_current, NULL, NULL, "flush"},
        {"key", (getter)from_current, NULL, NULL, "key"},
        {"accumulate", (getter)from_current, NULL, NULL, "accumulate"},
        {"all_ranks", (getter)from_current, NULL, NULL, "all_ranks"},
        {"sync", (getter)from_current, NULL, NULL, "sync"},
        {"cancel", (getter)from_running, NULL, NULL, "cancel"},
        {"running", (getter)from_running, NULL, NULL, "running"},
        {"elapsed", (getter)from_running, NULL, NULL, "elapsed"},
        {0}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods},
                                  {Py_tp_getset, attributes},
                                  {Py_tp_traverse, traverse},
                                  {Py_tp_dealloc, free_timer},
                                  {0}};
    static PyType_Spec spec = {
        "wattspan._record.CurrentRunTimer", sizeof(current_run_timer), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (by_name = PyDict_New()) &&
           (current_run_timer_type = ws_py_add_type(module, &spec, ws_py_timer_type));
}
