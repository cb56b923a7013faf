#include "ext/record/nested_timer.h"

typedef struct block {
    PyObject ob_base;
    ws_py_nested_timer *nested;
    PyObject *name;
    PyObject *metadata;
    PyObject *sync;
    uint64_t number;
    bool skipped; /* the timer was disabled when the block began */
} block;

static PyTypeObject *block_type;
static uint64_t blocks_made;

PyObject *ws_py_nested_span(ws_py_nested_timer *nested, PyObject *const *args, Py_ssize_t count,
                            PyObject *keywords) {
    PyObject *values[3];
    if (!ws_py_arguments("span", args, count, keywords,
                         (const char *[]){"name", "metadata", "sync", NULL}, 3, values))
        return NULL;
    block *self = (block *)PyType_GenericAlloc(block_type, 0);
    if (self) {
        self->nested = (ws_py_nested_timer *)Py_NewRef((PyObject *)nested);
        self->number = ++blocks_made;
        self->name = Py_XNewRef(values[0]);
        self->metadata = Py_XNewRef(values[1]);
        self->sync = Py_XNewRef(values[2] == Py_False ? NULL : values[2]);
    }
    return (PyObject *)self;
}

static bool synchronize(const block *self) {
    if (!self->sync)
        return true;
    PyObject *done = self->sync == Py_True
                         ? ws_py_call_helper("wattspan._cuda", "synchronize", "()")
                         : PyObject_CallMethod(self->sync, "synchronize", NULL);
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *enter(block *self, PyObject *Py_UNUSED(unused)) {
    self->skipped = self->nested->disabled;
    if (self->skipped)
        return Py_NewRef((PyObject *)self->nested);
    ws_stack_frame *frame =
        synchronize(self) ? ws_py_nested_push(self->nested, self->name, self->metadata) : NULL;
    if (!frame)
        return NULL;
    frame->block = self->number;
    return ws_py_return(Py_NewRef((PyObject *)self->nested));
}

/* Takes the block's frame off the stack, or first what start() left open inside it, as on an
 * exception. A later block is another task's or generator's, and stays until its own end. */
static bool take_from(ws_thread_stack *thread, const block *self, ws_stack_frame *taken) {
    size_t end = thread->depth;
    while (end > 0 && thread->frames[end - 1].block != self->number)
        end--;
    if (end == 0)
        return false;
    while (end < thread->depth && !thread->frames[end].block)
        end++;
    *taken = thread->frames[end - 1];
    for (; end < thread->depth; end++)
        thread->frames[end - 1] = thread->frames[end];
    thread->depth--;
    return true;
}

/* This thread's stack comes first. A generator may have begun on another. */
static bool take(const block *self, ws_stack_frame *taken) {
    for (size_t i = 0; i < self->nested->thread_count; i++)
        if (take_from(&self->nested->threads[i], self, taken))
            return true;
    return false;
}

static PyObject *leave(block *self, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(count)) {
    bool synchronized = self->skipped || synchronize(self);
    if (!ws_py_nested_thread_stack(self->nested))
        return NULL;
    for (ws_stack_frame frame = {0}; !frame.block && take(self, &frame);)
        ws_py_nested_end(self->nested, &frame);
    return ws_py_return(synchronized ? Py_NewRef(Py_None) : NULL);
}

static PyObject *get_nested(block *self, void *Py_UNUSED(unused)) {
    return Py_NewRef((PyObject *)self->nested);
}

static void block_free(block *self) {
    Py_DECREF((PyObject *)self->nested);
    Py_XDECREF(self->name);
    Py_XDECREF(self->metadata);
    Py_XDECREF(self->sync);
    ws_py_free_object((PyObject *)self);
}

bool ws_py_add_nested_block_type(PyObject *module) {
    static PyMethodDef methods[] = {{"__enter__", WS_METHOD(enter), METH_NOARGS, NULL},
                                    {"__exit__", WS_METHOD(leave), METH_FASTCALL, NULL},
                                    {0}};
    static PyGetSetDef attributes[] = {{"_nested", (getter)get_nested, NULL, NULL, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_methods, methods}, {Py_tp_getset, attributes}, {Py_tp_dealloc, block_free}, {0}};
    static PyType_Spec spec = {"wattspan._record.Block", sizeof(block), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (block_type = ws_py_add_type(module, &spec, NULL)) != NULL;
}
