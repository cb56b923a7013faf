#include "ext/record/stack.h"

typedef struct block {
    PyObject ob_base;
    ws_py_stack *stack;
    PyObject *name;
    PyObject *metadata;
    PyObject *sync;
    uint64_t id; /* of its span, once entered */
    uint64_t resets;
} block;

static PyTypeObject *block_type;

PyObject *ws_py_stack_span(ws_py_stack *stack, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
    PyObject *values[3];
    if (!ws_py_arguments("span", args, count, keywords,
                         (const char *[]){"name", "metadata", "sync", NULL}, 3, values))
        return NULL;
    block *self = (block *)PyType_GenericAlloc(block_type, 0);
    if (self) {
        self->stack = (ws_py_stack *)Py_NewRef((PyObject *)stack);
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
    if (!synchronize(self) ||
        !(self->id = ws_py_stack_push(self->stack, self->name, self->metadata)))
        return NULL;
    self->resets = self->stack->resets;
    return ws_py_return(Py_NewRef((PyObject *)self->stack));
}

/* Also ends the spans that were left open inside it, as by an exception. */
static PyObject *leave(block *self, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(count)) {
    bool synchronized = synchronize(self);
    ws_thread_stack *thread = ws_py_stack_of_thread(self->stack);
    if (!thread)
        return NULL;
    size_t depth = self->resets == self->stack->resets ? thread->depth : 0;
    while (depth > 0 && thread->frames[depth - 1].id != self->id)
        depth--;
    while (depth > 0 && thread->depth >= depth)
        ws_py_stack_pop(self->stack, thread);
    return ws_py_return(synchronized ? Py_NewRef(Py_None) : NULL);
}

static void block_free(block *self) {
    Py_DECREF((PyObject *)self->stack);
    Py_XDECREF(self->name);
    Py_XDECREF(self->metadata);
    Py_XDECREF(self->sync);
    ws_py_free_object((PyObject *)self);
}

bool ws_py_add_stack_block_type(PyObject *module) {
    static PyMethodDef methods[] = {{"__enter__", WS_METHOD(enter), METH_NOARGS, NULL},
                                    {"__exit__", WS_METHOD(leave), METH_FASTCALL, NULL},
                                    {0}};
    static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, block_free}, {0}};
    static PyType_Spec spec = {"wattspan._record.Block", sizeof(block), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (block_type = ws_py_add_type(module, &spec, NULL)) != NULL;
}
