/* wattspan.timer(): a Timer that stands for the timer of its name in the current run, its target.
 */
#include "ext/record/objects.h"

typedef struct current_run_timer {
    ws_py_timer base;
    ws_timer_options options;
    ws_py_timer *latest;      /* the target that was used last */
    ws_py_recorder *recorder; /* of the latest */
    PyObject *earlier;        /* a list of the other targets that had spans open, or NULL */
} current_run_timer;

static PyTypeObject *current_run_timer_type;
static ws_timer_table by_name;

static Py_ssize_t earlier_count(const current_run_timer *self) {
    return self->earlier ? PyList_Size(self->earlier) : 0;
}

static ws_py_timer *earlier_at(const current_run_timer *self, Py_ssize_t index) {
    return (ws_py_timer *)PyList_GetItem(self->earlier, index);
}

static bool append_if_running(PyObject *list, ws_py_timer *target, const ws_py_timer *except) {
    return !target || target == except || !ws_py_open_count(target) ||
           PyList_Append(list, (PyObject *)target) == 0;
}

static bool switch_to(current_run_timer *self, ws_py_recorder *recorder, ws_py_timer *target) {
    PyObject *running = PyList_New(0);
    bool ok = running != NULL;
    for (Py_ssize_t i = 0; ok && i < earlier_count(self); i++)
        ok = append_if_running(running, earlier_at(self, i), target);
    if (!ok || !append_if_running(running, self->latest, target)) {
        Py_XDECREF(running);
        return false;
    }
    PyObject *old[] = {self->earlier, (PyObject *)self->latest, (PyObject *)self->recorder,
                       running};
    self->earlier = PyList_Size(running) ? Py_NewRef(running) : NULL;
    self->latest = (ws_py_timer *)Py_NewRef((PyObject *)target);
    self->recorder = (ws_py_recorder *)Py_NewRef((PyObject *)recorder);
    for (size_t i = 0; i < WS_COUNT(old); i++)
        Py_XDECREF(old[i]);
    return true;
}

/* A new reference, as is the next. */
static ws_py_timer *current_target(current_run_timer *self) {
    ws_py_recorder *recorder = ws_py_current_recorder();
    if (WS_LIKELY(self->latest && recorder == self->recorder))
        return (ws_py_timer *)Py_NewRef((PyObject *)self->latest);
    Py_INCREF((PyObject *)recorder);
    ws_py_timer *target = ws_py_recorder_timer(recorder, self->base.name, self->options);
    if (target && !switch_to(self, recorder, target))
        Py_CLEAR(target);
    Py_DECREF((PyObject *)recorder);
    return target;
}

/* A span ends in the run where it began. */
static ws_py_timer *running_target(current_run_timer *self, ws_opener opener) {
    ws_py_caller caller = self->earlier ? ws_py_identify_caller() : (ws_py_caller){0};
    ws_py_timer *best = self->latest && ws_py_open_count(self->latest) ? self->latest : NULL;
    int best_fit = best && self->earlier ? ws_py_match_span(best, opener, &caller).fit : 0;
    for (Py_ssize_t i = earlier_count(self); i-- > 0;) {
        int fit = ws_py_match_span(earlier_at(self, i), opener, &caller).fit;
        if (fit > best_fit) {
            best = earlier_at(self, i);
            best_fit = fit;
        }
    }
    return best ? (ws_py_timer *)Py_NewRef((PyObject *)best) : current_target(self);
}

/* Lets go of the target, and passes on what was done with it. */
static PyObject *done_with(ws_py_timer *target, PyObject *result) {
    Py_DECREF((PyObject *)target);
    return result;
}

static PyObject *begin(current_run_timer *self, ws_opener opener) {
    ws_py_timer *target = current_target(self);
    return target ? done_with(target, ws_py_timer_open(target, opener, (PyObject *)self)) : NULL;
}

static PyObject *end_block(current_run_timer *self, ws_opener opener) {
    ws_py_timer *target = running_target(self, opener);
    return target ? done_with(target, ws_py_timer_end_block(target, opener)) : NULL;
}

static PyObject *start(current_run_timer *self, PyObject *Py_UNUSED(unused)) {
    return begin(self, WS_BY_START);
}

static PyObject *enter(current_run_timer *self, PyObject *Py_UNUSED(unused)) {
    return begin(self, WS_BY_WITH);
}

static PyObject *enter_async(current_run_timer *self, PyObject *Py_UNUSED(unused)) {
    return ws_py_ready(begin(self, WS_BY_ASYNC_WITH));
}

static PyObject *leave(current_run_timer *self, PyObject *const *Py_UNUSED(args),
                       Py_ssize_t Py_UNUSED(count)) {
    return end_block(self, WS_BY_WITH);
}

static PyObject *leave_async(current_run_timer *self, PyObject *const *Py_UNUSED(args),
                             Py_ssize_t Py_UNUSED(count)) {
    return ws_py_ready(end_block(self, WS_BY_ASYNC_WITH));
}

static PyObject *stop(current_run_timer *self, PyObject *const *args, Py_ssize_t count,
                      PyObject *keywords) {
    ws_py_timer *target = running_target(self, WS_BY_START);
    return target ? done_with(target, ws_py_timer_stop(target, args, count, keywords)) : NULL;
}

static PyObject *annotate(current_run_timer *self, PyObject *args, PyObject *values) {
    ws_py_timer *target = running_target(self, WS_BY_START);
    return target ? done_with(target, ws_py_timer_annotate(target, args, values)) : NULL;
}

static PyObject *with_json(current_run_timer *self, PyObject *json) {
    ws_py_timer *target = current_target(self);
    return target
               ? done_with(target,
                           ws_py_timer_set_json(target, json) ? Py_NewRef((PyObject *)self) : NULL)
               : NULL;
}

static PyObject *decorate(current_run_timer *self, PyObject *args, PyObject *keywords) {
    ws_py_timer *target = current_target(self);
    return target ? done_with(target, ws_py_decorate((PyObject *)self, target, args, keywords))
                  : NULL;
}

static PyObject *from_target(ws_py_timer *target, const char *attribute) {
    return target ? ws_py_return(
                        done_with(target, PyObject_GetAttrString((PyObject *)target, attribute)))
                  : NULL;
}

static PyObject *from_current(current_run_timer *self, void *attribute) {
    return from_target(current_target(self), attribute);
}

static PyObject *from_running(current_run_timer *self, void *attribute) {
    return from_target(running_target(self, WS_BY_START), attribute);
}

static int traverse(current_run_timer *self, visitproc visit, void *arg) {
    Py_VISIT(self->latest);
    Py_VISIT(self->recorder);
    Py_VISIT(self->earlier);
    return ws_py_timer_traverse(&self->base, visit, arg);
}

static void free_timer(current_run_timer *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF((PyObject *)self->latest);
    Py_XDECREF((PyObject *)self->recorder);
    Py_XDECREF(self->earlier);
    ws_py_timer_free(&self->base);
}

/* It alone knows in which run its spans began. */
static bool has_running_target(ws_py_timer *timer) {
    const current_run_timer *self = (const current_run_timer *)timer;
    return self->earlier || (self->latest && ws_py_open_count(self->latest));
}

/* A new reference. A call that names no options gets those of the call before. */
static current_run_timer *find_or_make(PyObject *name, ws_timer_options options) {
    current_run_timer *self = (current_run_timer *)ws_timer_table_find(&by_name, name);
    if (self && !(options.given & ~self->options.given) &&
        options.flags == (self->options.flags & options.given))
        return (current_run_timer *)Py_NewRef((PyObject *)self);
    if (PyErr_Occurred() || (ws_timer_table_needs_sweep(&by_name) &&
                             !ws_timer_table_sweep(&by_name, has_running_target)))
        return NULL;
    self = (current_run_timer *)ws_py_timer_new(current_run_timer_type, NULL, name, options.flags);
    if (!self)
        return NULL;
    self->options = options;
    if (!ws_timer_table_put(&by_name, name, &self->base))
        Py_CLEAR(self);
    return self;
}

PyObject *ws_py_current_run_timer(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t count, PyObject *keywords) {
    ws_timer_call call;
    if (!ws_py_timer_arguments(args, count, keywords, &call))
        return NULL;
    current_run_timer *self = find_or_make(call.name, call.options);
    ws_py_timer *target = self ? current_target(self) : NULL;
    if (!target || !ws_py_timer_prepare(target, &call))
        Py_CLEAR(self);
    Py_XDECREF((PyObject *)target);
    return ws_py_return((PyObject *)self);
}

void ws_py_forget_current_run_timers(void) {
    by_name.sweep_at = 0;
    Py_CLEAR(by_name.timers);
}

bool ws_py_add_current_run_timer_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"start", WS_METHOD(start), METH_NOARGS, NULL},
        {"stop", WS_METHOD(stop), METH_FASTCALL | METH_KEYWORDS, NULL},
        {"annotate", WS_METHOD(annotate), METH_VARARGS | METH_KEYWORDS, NULL},
        {"_with_json", WS_METHOD(with_json), METH_O, NULL},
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
    static PyType_Slot slots[] = {{Py_tp_methods, methods},    {Py_tp_getset, attributes},
                                  {Py_tp_call, decorate},      {Py_tp_traverse, traverse},
                                  {Py_tp_dealloc, free_timer}, {0}};
    static PyType_Spec spec = {
        "wattspan._record.CurrentRunTimer", sizeof(current_run_timer), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (current_run_timer_type = ws_py_add_type(module, &spec, ws_py_timer_type)) != NULL;
}
