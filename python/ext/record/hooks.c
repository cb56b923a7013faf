#include "ext/record/hooks.h"

#include "ext/record/hook_timers.h"
#include "ext/record/site_sampler.h"

#include <sys/syscall.h>
#include <unistd.h>

/* The arguments of set_up_hooks. The first five are Python functions for what is rare. They raise
 * only the program's own exceptions, and give None once they have failed. */
enum {
    FIND_TIMERS,      /* (trains, computes): a HookTimers, or None */
    SERVES_ANOTHER,   /* (): whether this thread works for one that is timed */
    MEASURE,          /* (batch): (samples, tokens) */
    MEASURE_INPUTS,   /* (module, inputs): likewise */
    STEPS_ON_STACK,   /* (): the optimizers' steps in progress on this thread */
    IS_GRAD_ENABLED,  /* torch's */
    COMPILER_GLOBALS, /* of torch.compiler, which hold a flag while it compiles */
    TENSOR,
    METHOD_TYPE,
    GIVEN_COUNT
};
static PyObject *given[GIVEN_COUNT];

enum { CALL_IMPL, TRAINING, SHAPE, COMPILING, INPUT_IDS, NAME_COUNT };
static PyObject *names[NAME_COUNT];

static ws_hook_timers *latest;
static PyObject *call_module_function;
static PyObject *asker; /* the code object that asks a module for its `_compiled_call_impl` */

static WS_THREAD_LOCAL struct {
    ws_hooked inside; /* the innermost hooked call, other than a step */
    bool is_known;
    bool is_main;
    bool step_is_timed;
    unsigned step_depth;
    unsigned forwards_in_step;
    ws_hook_timers *step_timers; /* held during a step */
    /* Set while a framework's integration times this thread: Py_False, or a function that says
     * whether the passes are timed here too. */
    PyObject *trainer;
} thread;

/* One hooked call in progress. */
typedef struct hooked_call {
    ws_hooked outer;
    ws_hooked started;      /* the timer, if any */
    ws_hook_timers *timers; /* held, or NULL */
} hooked_call;

/* These three leave any exception set, and are then false or 0. */

static bool is_true(PyObject *result) {
    Py_XDECREF(result);
    return result == Py_True;
}

static long as_number(PyObject *result) {
    long number = result && PyLong_Check(result) ? PyLong_AsLong(result) : 0;
    Py_XDECREF(result);
    return number;
}

static bool is_main_thread(void) {
    if (WS_UNLIKELY(!thread.is_known))
        thread.is_main = syscall(SYS_gettid) == getpid();
    thread.is_known = true;
    return thread.is_main;
}

/* A new reference. NULL if this call is not to be recorded, or with an exception set. */
static ws_hook_timers *find_timers(ws_hooked kind) {
    if (PyDict_GetItem(given[COMPILER_GLOBALS], names[COMPILING]) == Py_True ||
        (!is_main_thread() && is_true(PyObject_CallNoArgs(given[SERVES_ANOTHER]))) ||
        PyErr_Occurred())
        return NULL;
    if (WS_LIKELY(latest && latest->recorder == ws_py_current_recorder()))
        return (ws_hook_timers *)Py_NewRef((PyObject *)latest);
    bool computes = kind == WS_HOOKED_FORWARD;
    PyObject *found = PyObject_CallFunction(given[FIND_TIMERS], "ii",
                                            !computes && kind != WS_HOOKED_SAVE, computes);
    if (!found || found == Py_None) {
        Py_XDECREF(found);
        return NULL;
    }
    PyObject *earlier = (PyObject *)latest;
    latest = (ws_hook_timers *)Py_NewRef(found);
    Py_XDECREF(earlier);
    return (ws_hook_timers *)found;
}

/* A whole training loop may be some module's `forward`, so the other timers nest in that. */
static bool may_time(ws_hooked kind) {
    return !thread.inside || (thread.inside == WS_HOOKED_FORWARD && kind != WS_HOOKED_FORWARD);
}

static void note_for_sampler(bool is_hooked) {
    if (is_main_thread())
        atomic_store_explicit(&ws_py_main_is_hooked, is_hooked, memory_order_relaxed);
}

static hooked_call enter(ws_hooked kind) {
    hooked_call call = {.outer = thread.inside};
    thread.inside = kind;
    call.timers = find_timers(kind);
    note_for_sampler(call.timers != NULL);
    return call;
}

/* False with an exception set. */
static bool start(hooked_call *call, ws_hooked kind, int64_t head_start) {
    bool is_pass = kind >= WS_HOOKED_FORWARD && kind <= WS_HOOKED_BACKWARD;
    if (PyErr_Occurred())
        return false;
    if (!call->timers)
        return true;
    if (thread.trainer &&
        !(is_pass && thread.trainer != Py_False && is_true(PyObject_CallNoArgs(thread.trainer))))
        return !PyErr_Occurred();
    int started = ws_hook_timers_start(call->timers, kind, head_start);
    call->started = started > 0 ? kind : WS_HOOKED_NOTHING;
    return started >= 0;
}

/* Passes on the hooked function's result, or its exception. */
static PyObject *leave(hooked_call *call, PyObject *result, bool is_call) {
    PyObject *raised[3] = {0};
    if (!result)
        PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    thread.inside = call->outer;
    note_for_sampler(false);
    if (call->started && !ws_hook_timers_stop(call->timers, call->started, is_call))
        Py_CLEAR(result);
    Py_XDECREF((PyObject *)call->timers);
    if (raised[0])
        PyErr_Restore(raised[0], raised[1], raised[2]);
    return result;
}

/* Calls `args[at]` with the arguments after it. */
static PyObject *call_on(PyObject *args, Py_ssize_t at, PyObject *keywords) {
    PyObject *function = PyTuple_GetItem(args, at);
    PyObject *rest = function ? PyTuple_GetSlice(args, at + 1, PY_SSIZE_T_MAX) : NULL;
    PyObject *result = rest ? PyObject_Call(function, rest, keywords) : NULL;
    Py_XDECREF(rest);
    return result;
}

/* The usual batch is a tensor, or a few in a list. -1 for any other. */
static long rows_of_tensors(PyObject *batch) {
    PyObject *first = batch;
    if (PyList_CheckExact(batch) || PyTuple_CheckExact(batch)) {
        PyObject *(*item)(PyObject *, Py_ssize_t) =
            PyList_CheckExact(batch) ? PyList_GetItem : PyTuple_GetItem;
        for (Py_ssize_t i = Py_SIZE(batch); i-- > 0;)
            if ((PyObject *)Py_TYPE(first = item(batch, i)) != given[TENSOR])
                return -1;
    }
    if ((PyObject *)Py_TYPE(first) != given[TENSOR])
        return -1;
    PyObject *shape = PyObject_GetAttr(first, names[SHAPE]);
    long rows = shape && PyTuple_Check(shape) && Py_SIZE(shape)
                    ? PyLong_AsLong(PyTuple_GetItem(shape, 0))
                    : -1;
    Py_XDECREF(shape);
    if (rows < 0 && PyErr_Occurred()) /* a ragged tensor has no plain shape */
        ws_py_absorb_error();
    return rows;
}

static ws_batch as_size(PyObject *pair) {
    ws_batch size = {0};
    if (pair && pair != Py_None)
        PyArg_ParseTuple(pair, "dd", &size.samples, &size.tokens);
    Py_XDECREF(pair);
    return size;
}

/* It may leave an exception set. */
static ws_batch measure(ws_hook_timers *timers, const void *iterator, PyObject *batch) {
    const ws_loader_pass *pass = ws_batches_pass(&timers->batches, iterator);
    PyObject *own = timers->measures[pass - timers->batches.passes];
    long rows = own ? -1 : rows_of_tensors(batch);
    if (rows >= 0 || PyErr_Occurred())
        return (ws_batch){.samples = (double)WS_MAX(rows, 0)};
    PyObject *function = Py_NewRef(own ? own : given[MEASURE]);
    ws_batch size = as_size(PyObject_CallFunctionObjArgs(function, batch, NULL));
    Py_DECREF(function);
    return size;
}

static bool end_step(bool is_call) {
    ws_hook_timers *timers = thread.step_timers;
    thread.step_timers = NULL;
    thread.step_depth = 0;
    note_for_sampler(false);
    bool ok = !thread.step_is_timed || ws_hook_timers_stop(timers, WS_HOOKED_STEP, is_call);
    if (is_call && !thread.trainer)
        ws_hook_timers_count_step(timers);
    Py_DECREF((PyObject *)timers);
    return ok;
}

/* torch calls no hook after a step that raised. So while one seems open, the stack is asked. */
static void check_step(long not_yet_begun) {
    long depth = as_number(PyObject_CallNoArgs(given[STEPS_ON_STACK])) - not_yet_begun;
    if (depth > 0)
        thread.step_depth = (unsigned)depth;
    else if (!PyErr_Occurred())
        end_step(false);
}

static PyObject *before_step(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (!may_time(WS_HOOKED_STEP))
        Py_RETURN_NONE;
    if (thread.step_timers)
        check_step(1);
    if (thread.step_timers) { /* an optimizer may wrap others, or call its base class's step */
        thread.step_depth++;
    } else if ((thread.step_timers = find_timers(WS_HOOKED_STEP))) {
        hooked_call call = {.timers = thread.step_timers};
        start(&call, WS_HOOKED_STEP, 0);
        thread.step_is_timed = call.started;
        thread.step_depth = 1;
        thread.forwards_in_step = 0;
        note_for_sampler(true);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *after_step(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    bool ends = thread.step_timers && may_time(WS_HOOKED_STEP) && --thread.step_depth == 0;
    return ends && !end_step(true) ? NULL : Py_NewRef(Py_None);
}

static PyObject *after_compiled_step(PyObject *module, PyObject *Py_UNUSED(args)) {
    if (thread.step_timers) /* it began outside compiled code */
        return after_step(module, NULL);
    bool counts = may_time(WS_HOOKED_STEP) && !thread.trainer;
    ws_hook_timers *timers = counts ? find_timers(WS_HOOKED_STEP) : NULL;
    if (timers)
        ws_hook_timers_count_step(timers);
    Py_XDECREF((PyObject *)timers);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static void note_inputs(ws_batches *batches, PyObject *args, PyObject *keywords) {
    PyObject *module = PyTuple_GetItem(args, 0);
    if (!ws_batches_need_inputs(batches, module))
        return;
    bool by_name = keywords && (Py_SIZE(args) == 2 || PyDict_GetItem(keywords, names[INPUT_IDS]));
    PyObject *inputs = by_name ? Py_NewRef(keywords) : PyTuple_GetSlice(args, 2, PY_SSIZE_T_MAX);
    if (inputs)
        ws_batches_inputs(
            batches, module,
            as_size(PyObject_CallFunctionObjArgs(given[MEASURE_INPUTS], module, inputs, NULL)));
    Py_XDECREF(inputs);
}

static ws_hooked note_forward(ws_batches *batches, PyObject *args, PyObject *keywords) {
    bool with_gradients = is_true(PyObject_CallNoArgs(given[IS_GRAD_ENABLED]));
    if (!batches->has_taken) {
        PyObject *training = PyObject_GetAttr(PyTuple_GetItem(args, 0), names[TRAINING]);
        if (!training)
            ws_py_absorb_error();
        ws_batches_forward(batches, is_true(training) && with_gradients);
    }
    if (thread.step_timers && !PyErr_Occurred())
        check_step(0);
    bool repeats_batch = thread.step_timers && thread.forwards_in_step++ > 0; /* as closures do */
    if (with_gradients && !repeats_batch && !thread.trainer && !PyErr_Occurred())
        note_inputs(batches, args, keywords);
    return with_gradients ? WS_HOOKED_FORWARD : WS_HOOKED_EVALUATION;
}

/* call_module(module, function, *args, **keywords) */
static PyObject *call_module(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
    if (!may_time(WS_HOOKED_FORWARD) || Py_SIZE(args) < 2)
        return call_on(args, 1, keywords);
    hooked_call call = enter(WS_HOOKED_FORWARD);
    ws_hooked kind =
        call.timers ? note_forward(&call.timers->batches, args, keywords) : WS_HOOKED_FORWARD;
    return leave(&call, start(&call, kind, 0) ? call_on(args, 1, keywords) : NULL, true);
}

/* call_backward(function, *args, **keywords), and call_save likewise */
static PyObject *call_as(ws_hooked kind, PyObject *args, PyObject *keywords) {
    if (!may_time(kind))
        return call_on(args, 0, keywords);
    hooked_call call = enter(kind);
    if (call.timers && thread.step_timers)
        check_step(0);
    if (call.timers && kind == WS_HOOKED_BACKWARD)
        ws_hook_timers_count_batches(call.timers, !thread.trainer);
    return leave(&call, start(&call, kind, 0) ? call_on(args, 0, keywords) : NULL, true);
}

static PyObject *call_backward(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
    return call_as(WS_HOOKED_BACKWARD, args, keywords);
}

static PyObject *call_save(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
    return call_as(WS_HOOKED_SAVE, args, keywords);
}

/* call_fetch(function, iterator). A wait that brings no batch is no call. */
static PyObject *call_fetch(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!may_time(WS_HOOKED_WAIT) || Py_SIZE(args) != 2)
        return call_on(args, 0, NULL);
    const void *iterator = PyTuple_GetItem(args, 1);
    hooked_call call = enter(WS_HOOKED_WAIT);
    ws_batches *batches = call.timers ? &call.timers->batches : NULL;
    int64_t start_up = 0;
    if (batches) {
        ws_loader_pass *pass = ws_batches_pass(batches, iterator);
        start_up = pass->start_up;
        pass->start_up = 0;
    }
    if (batches && thread.step_timers)
        check_step(0);
    int64_t began = ws_now() - start_up;
    PyObject *batch = start(&call, WS_HOOKED_WAIT, start_up) ? call_on(args, 0, NULL) : NULL;
    bool came = batch != NULL;
    ws_batch size =
        came && batches && !thread.trainer ? measure(call.timers, iterator, batch) : (ws_batch){0};
    size.wait = thread.trainer ? 0 : ws_now() - began;
    if (batches)
        ws_batches_fetched(batches, ws_batches_pass(batches, iterator), came ? &size : NULL);
    if (batches && !came)
        ws_hook_timers_tell_evaluation_wait(call.timers);
    if (PyErr_Occurred())
        Py_CLEAR(batch);
    return leave(&call, batch, came);
}

/* begin_pass(iterator, seconds that it took to make, the loader's settings, measure or None) */
static PyObject *begin_pass(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *iterator;
    double seconds;
    PyObject *settings;
    PyObject *own;
    if (!PyArg_ParseTuple(args, "OdO!O", &iterator, &seconds, &PyTuple_Type, &settings, &own))
        return NULL;
    ws_hook_timers *timers = may_time(WS_HOOKED_WAIT) ? find_timers(WS_HOOKED_WAIT) : NULL;
    if (!timers)
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    ws_loader_pass *pass = ws_batches_begin_pass(&timers->batches, iterator);
    pass->start_up = (int64_t)(seconds * 1e9);
    PyObject **kept = &timers->settings[pass - timers->batches.passes];
    if (timers->described == pass &&
        !(*kept && PyObject_RichCompareBool(*kept, settings, Py_EQ) > 0))
        timers->described = NULL;
    Py_XDECREF(*kept);
    *kept = Py_NewRef(settings);
    kept = &timers->measures[pass - timers->batches.passes];
    Py_XDECREF(*kept);
    *kept = own == Py_None ? NULL : Py_NewRef(own);
    Py_DECREF((PyObject *)timers);
    Py_RETURN_NONE;
}

/* Sets `thread.trainer`, from None for no trainer, and returns what it was. */
static PyObject *swap_trainer(PyObject *Py_UNUSED(module), PyObject *trainer) {
    PyObject *earlier = thread.trainer ? thread.trainer : Py_NewRef(Py_None);
    thread.trainer = trainer == Py_None ? NULL : Py_NewRef(trainer);
    return earlier;
}

static bool is_asked_by_torch(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
    Py_XDECREF(code);
    return code == asker;
}

/* `Module._compiled_call_impl`: None, but for an outermost call a function that times it. */
static PyObject *get_call(PyObject *Py_UNUSED(self), PyObject *module, PyObject *Py_UNUSED(type)) {
    if (WS_LIKELY(thread.inside) || !module || !is_asked_by_torch())
        Py_RETURN_NONE;
    PyObject *call = PyObject_GetAttr(module, names[CALL_IMPL]);
    PyObject *bound =
        call ? PyObject_CallFunctionObjArgs(given[METHOD_TYPE], call_module_function, module, NULL)
             : NULL;
    PyObject *timed =
        bound ? PyObject_CallFunctionObjArgs(given[METHOD_TYPE], bound, call, NULL) : NULL;
    Py_XDECREF(call);
    Py_XDECREF(bound);
    return timed;
}

/* outermost_call(asker, traced_get) makes that descriptor. torch.compile cannot trace C, so it
 * finds `traced_get` as the type's `__get__`. Setting that as on a plain object leaves the slot. */
static PyObject *outermost_call(PyObject *Py_UNUSED(module), PyObject *args) {
    static PyType_Slot slots[] = {{Py_tp_descr_get, get_call}, {0}};
    static PyType_Spec spec = {"wattspan._record.OutermostCall", sizeof(PyObject), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    PyObject *traced_get;
    if (!PyArg_ParseTuple(args, "OO", &asker, &traced_get))
        return NULL;
    Py_INCREF(asker);
    PyObject *type = PyType_FromSpec(&spec);
    PyObject *name = type ? PyUnicode_InternFromString("__get__") : NULL;
    PyObject *descriptor = NULL;
    if (name && PyObject_GenericSetAttr(type, name, traced_get) == 0) {
        PyType_Modified((PyTypeObject *)type);
        descriptor = PyObject_CallNoArgs(type);
    }
    Py_XDECREF(name);
    Py_XDECREF(type);
    return descriptor;
}

static PyObject *set_up_hooks(PyObject *module, PyObject *args) {
    static const char *const texts[] = {"_call_impl", "training", "shape", "_is_compiling_flag",
                                        "input_ids"};
    for (Py_ssize_t i = 0; i < GIVEN_COUNT; i++)
        if (!(given[i] = Py_XNewRef(PyTuple_GetItem(args, i))))
            return NULL;
    for (size_t i = 0; i < NAME_COUNT; i++)
        if (!(names[i] = PyUnicode_InternFromString(texts[i])))
            return NULL;
    call_module_function = PyObject_GetAttrString(module, "call_module");
    return call_module_function ? Py_NewRef(Py_None) : NULL;
}

bool ws_py_add_hooks(PyObject *module) {
    static PyMethodDef functions[] = {
        {"set_up_hooks", set_up_hooks, METH_VARARGS, NULL},
        {"outermost_call", outermost_call, METH_VARARGS, NULL},
        {"call_module", WS_METHOD(call_module), METH_VARARGS | METH_KEYWORDS, NULL},
        {"call_backward", WS_METHOD(call_backward), METH_VARARGS | METH_KEYWORDS, NULL},
        {"call_save", WS_METHOD(call_save), METH_VARARGS | METH_KEYWORDS, NULL},
        {"call_fetch", call_fetch, METH_VARARGS, NULL},
        {"begin_pass", begin_pass, METH_VARARGS, NULL},
        {"before_step", before_step, METH_NOARGS, NULL},
        {"after_step", after_step, METH_NOARGS, NULL},
        {"after_compiled_step", after_compiled_step, METH_VARARGS, NULL},
        {"swap_trainer", swap_trainer, METH_O, NULL},
        {0}};
    return PyModule_AddFunctions(module, functions) == 0 && ws_py_add_hook_timers_type(module);
}
