#include "ext/record/objects.h"

typedef struct task_slot_use {
    PyObject *task;
    size_t spans;
    uint32_t next_free;
} task_slot_use;

size_t ws_py_task_slots_held;

static task_slot_use *task_slots; /* from 1 */
static size_t slot_capacity;
static uint32_t slots_made;
static uint32_t first_free;
static PyObject *slot_of_task;
static struct { PyObject *asyncio, *get_loop, *get_task; } names;

static PyObject *current_task(void) {
    PyObject *asyncio = PyDict_GetItem(PyImport_GetModuleDict(), names.asyncio);
    /* Unlike current_task, this neither raises nor runs a Python frame where there is no loop. */
    PyObject *loop = asyncio ? PyObject_CallMethodObjArgs(asyncio, names.get_loop, NULL) : NULL;
    PyObject *task =
        loop && loop != Py_None ? PyObject_CallMethodObjArgs(asyncio, names.get_task, NULL) : NULL;
    Py_XDECREF(loop);
    if (task == Py_None)
        Py_CLEAR(task);
    return task;
}

const void *ws_py_task_identity(void) {
    PyObject *task = current_task();
    Py_XDECREF(task); /* its loop holds it while it runs */
    PyErr_Clear();
    return task;
}

static uint32_t make_task_slot(PyObject *task) {
    uint32_t task_slot = first_free ? first_free : slots_made + 1;
    if (task_slot == WS_MAX_TASK_SLOTS || !WS_RESERVE(task_slots, slot_capacity, task_slot + 1))
        return 0;
    PyObject *number = PyLong_FromUnsignedLong(task_slot);
    bool stored = number && PyDict_SetItem(slot_of_task, task, number) == 0;
    Py_XDECREF(number);
    if (!stored)
        return 0;
    if (first_free)
        first_free = task_slots[task_slot].next_free;
    else
        slots_made++;
    task_slots[task_slot] = (task_slot_use){.task = task};
    ws_py_task_slots_held++;
    return task_slot;
}

/* Outside a task, and on any failure, the thread's own task slot serves. */
uint32_t ws_py_current_task_slot(bool make) {
    PyObject *task = current_task();
    PyObject *number = task ? PyDict_GetItem(slot_of_task, task) : NULL;
    uint32_t task_slot = number ? (uint32_t)PyLong_AsUnsignedLong(number) : 0;
    if (task && !number && make)
        task_slot = make_task_slot(task);
    Py_XDECREF(task);
    PyErr_Clear();
    return task_slot;
}

void ws_py_hold_task_slot(uint32_t task_slot) {
    if (task_slot)
        task_slots[task_slot].spans++;
}

void ws_py_release_task_slot(uint32_t task_slot) {
    if (!task_slot || --task_slots[task_slot].spans > 0)
        return;
    task_slots[task_slot].next_free = first_free;
    first_free = task_slot;
    ws_py_task_slots_held--;
    if (PyDict_DelItem(slot_of_task, task_slots[task_slot].task) < 0)
        PyErr_Clear();
}

typedef struct ready_object {
    PyObject ob_base;
    PyObject *value;
} ready_object;

static PyTypeObject *ready_type;

PyObject *ws_py_ready(PyObject *value) {
    ready_object *ready = value ? (ready_object *)PyType_GenericAlloc(ready_type, 0) : NULL;
    if (ready)
        ready->value = value;
    else
        Py_XDECREF(value);
    return (PyObject *)ready;
}

static PyObject *ready_next(ready_object *ready) {
    PyErr_SetObject(PyExc_StopIteration, ready->value);
    return NULL;
}

static void ready_free(ready_object *ready) {
    Py_DECREF(ready->value);
    ws_py_free_object((PyObject *)ready);
}

bool ws_py_add_ready_type(PyObject *module) {
    static PyType_Slot slots[] = {{Py_am_await, PyObject_SelfIter},
                                  {Py_tp_iter, PyObject_SelfIter},
                                  {Py_tp_iternext, ready_next},
                                  {Py_tp_dealloc, ready_free},
                                  {0}};
    static PyType_Spec spec = {"wattspan._record.Ready", sizeof(ready_object), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (names.asyncio = PyUnicode_InternFromString("asyncio")) &&
           (names.get_loop = PyUnicode_InternFromString("_get_running_loop")) &&
           (names.get_task = PyUnicode_InternFromString("current_task")) &&
           (slot_of_task = PyDict_New()) && (ready_type = ws_py_add_type(module, &spec, NULL));
}
