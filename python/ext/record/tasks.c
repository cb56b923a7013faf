/* Only C functions of asyncio and greenlet are called here. A Python frame would cost more than a
 * whole span, and could run a signal handler in the middle of one. So the only error that can come
 * up is a lack of memory, after which the thread's own track serves. */
#include "ext/record/objects.h"

typedef struct task_slot_use {
    PyObject *task;
    size_t holds;
    uint32_t next_free;
    ws_py_spans spans;
} task_slot_use;

size_t ws_py_task_slots_held;

static task_slot_use *task_slots; /* from 1 */
static size_t slot_capacity;
static uint32_t slots_made;
static uint32_t first_free;
static PyObject *slot_of_task;

/* An attribute of a module that the program may import. */
typedef struct import {
    const char *module_name;
    const char *name;
    PyObject *module_key;
    PyObject *found;
    bool settled;
} import;

static PyObject *look_up(import *wanted) {
    if (WS_LIKELY(wanted->settled))
        return wanted->found;
    if (!wanted->module_key)
        wanted->module_key = PyUnicode_InternFromString(wanted->module_name);
    PyObject *module =
        wanted->module_key ? PyDict_GetItem(PyImport_GetModuleDict(), wanted->module_key) : NULL;
    if (module && PyModule_Check(module)) {
        wanted->found = Py_XNewRef(PyDict_GetItemString(PyModule_GetDict(module), wanted->name));
        wanted->settled = wanted->found != NULL;
    }
    return wanted->found;
}

/* Borrowed: its loop holds it while it runs. */
static PyObject *asyncio_task(void) {
    static import get_loop = {"_asyncio", "_get_running_loop"};
    static import get_task = {"_asyncio", "current_task"};       /* from Python 3.12 */
    static import task_of_loop = {"_asyncio", "_current_tasks"}; /* before that */
    PyObject *loop = look_up(&get_loop) ? PyObject_CallNoArgs(get_loop.found) : NULL;
    PyObject *task = NULL;
    if (loop && loop != Py_None && look_up(&get_task)) {
        task = PyObject_CallNoArgs(get_task.found);
        Py_XDECREF(task);
    } else if (loop && loop != Py_None && look_up(&task_of_loop)) {
        get_task.settled = true;
        task = PyDict_GetItemWithError(task_of_loop.found, loop);
    }
    Py_XDECREF(loop);
    return task == Py_None ? NULL : task;
}

/* Borrowed: its thread holds it while it runs. */
static PyObject *child_greenlet(void) {
    static import get_greenlet = {"greenlet._greenlet", "getcurrent"};
    static PyObject *parent_key;
    if (!look_up(&get_greenlet) ||
        (!parent_key && !(parent_key = PyUnicode_InternFromString("parent"))))
        return NULL;
    PyObject *greenlet = PyObject_CallNoArgs(get_greenlet.found);
    PyObject *parent = greenlet ? PyObject_GenericGetAttr(greenlet, parent_key) : NULL;
    bool is_child = parent && parent != Py_None;
    Py_XDECREF(parent);
    Py_XDECREF(greenlet);
    return is_child ? greenlet : NULL;
}

PyObject *ws_py_current_task(void) {
    assert(!PyErr_Occurred());
    PyObject *task = asyncio_task();
    if (!task && !PyErr_Occurred())
        task = child_greenlet();
    if (!task)
        PyErr_Clear();
    return task;
}

static uint32_t make_task_slot(PyObject *task) {
    uint32_t slot = first_free ? first_free : slots_made + 1;
    if (slot == WS_MAX_TASK_SLOTS || !WS_RESERVE(task_slots, slot_capacity, slot + 1))
        return 0;
    PyObject *number = PyLong_FromUnsignedLong(slot);
    bool stored = number && PyDict_SetItem(slot_of_task, task, number) == 0;
    Py_XDECREF(number);
    if (!stored) {
        PyErr_Clear();
        return 0;
    }
    if (first_free)
        first_free = task_slots[slot].next_free;
    else
        slots_made++;
    task_slots[slot].task = task;
    ws_py_task_slots_held++;
    return slot;
}

uint32_t ws_py_task_slot(PyObject *task, bool make) {
    if (!task)
        return 0;
    PyObject *number = PyDict_GetItem(slot_of_task, task);
    if (number)
        return (uint32_t)PyLong_AsUnsignedLong(number);
    return make ? make_task_slot(task) : 0;
}

void ws_py_hold_task_slot(uint32_t task_slot) {
    if (task_slot)
        task_slots[task_slot].holds++;
}

void ws_py_release_task_slot(uint32_t task_slot) {
    if (!task_slot || --task_slots[task_slot].holds > 0)
        return;
    assert(task_slots[task_slot].spans.count == 0);
    task_slots[task_slot].next_free = first_free;
    first_free = task_slot;
    ws_py_task_slots_held--;
    /* A span also ends while an exception is on its way. */
    PyObject *type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyDict_DelItem(slot_of_task, task_slots[task_slot].task);
    PyErr_Restore(type, error, traceback);
}

ws_py_spans *ws_py_spans_in_slot(uint32_t task_slot) {
    assert(task_slot > 0);
    return task_slot <= slots_made ? &task_slots[task_slot].spans : NULL;
}

bool ws_py_set_up_tasks(void) { return (slot_of_task = PyDict_New()) != NULL; }
