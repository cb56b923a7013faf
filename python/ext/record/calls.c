#include "ext/record/objects.h"

#include <math.h>

WS_THREAD_LOCAL char *ws_py_warnings;
WS_THREAD_LOCAL uint64_t ws_py_thread_number;
uint64_t ws_py_threads_seen;

bool ws_py_arguments(const char *function, PyObject *const *args, Py_ssize_t count,
                     PyObject *keywords, const char *const *names, Py_ssize_t most_positional,
                     PyObject **values) {
    if (count > most_positional) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %zd positional arguments (%zd given)",
                     function, most_positional, count);
        return false;
    }
    for (Py_ssize_t i = 0; names[i]; i++)
        values[i] = i < count && args[i] != Py_None ? args[i] : NULL;
    for (Py_ssize_t k = keywords ? PyTuple_Size(keywords) : 0; k-- > 0;) {
        PyObject *keyword = PyTuple_GetItem(keywords, k);
        Py_ssize_t i = count;
        while (names[i] && PyUnicode_CompareWithASCIIString(keyword, names[i]) != 0)
            i++;
        if (!names[i]) {
            PyErr_Format(PyExc_TypeError, "%s() got an unexpected or repeated argument %R",
                         function, keyword);
            return false;
        }
        values[i] = args[count + k] != Py_None ? args[count + k] : NULL;
    }
    return true;
}

ws_step_result ws_py_step(PyObject *value, int64_t *step) {
    *step = WATTSPAN_AUTO_STEP;
    if (!value)
        return WS_STEP_READ;
    /* Frameworks hand out steps as floats and tensors too. */
    PyObject *whole = PyNumber_Index(value);
    if (!whole && PyErr_ExceptionMatches(PyExc_TypeError) && ws_py_absorb_error()) {
        double number = PyFloat_AsDouble(value);
        if (!PyErr_Occurred() && !isfinite(number))
            return WS_STEP_OUT_OF_RANGE;
        if (!PyErr_Occurred())
            whole = PyLong_FromDouble(number);
        else if (ws_py_absorb_error())
            PyErr_Format(PyExc_TypeError, "step must be a whole number, not %R", value);
    }
    if (!whole)
        return WS_STEP_RAISED;
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(whole, &overflow);
    Py_DECREF(whole);
    if (overflow)
        return WS_STEP_OUT_OF_RANGE;
    *step = number;
    return WS_STEP_READ;
}

bool ws_py_absorb_error(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyObject *type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    /* With no traceback it passed through no Python frame, as a handler's would have. */
    PyObject *is_interrupt = Py_NewRef(Py_False);
    if (traceback) {
        PyErr_NormalizeException(&type, &error, &traceback);
        PyException_SetTraceback(error, traceback);
        Py_DECREF(is_interrupt);
        is_interrupt = ws_py_call_helper("wattspan._interrupts", "is_interrupt", "(O)", error);
    }
    if (is_interrupt == Py_True) {
        PyErr_Restore(type, error, traceback);
    } else {
        Py_XDECREF(type);
        Py_XDECREF(error);
        Py_XDECREF(traceback);
    }
    Py_XDECREF(is_interrupt);
    return !PyErr_Occurred();
}

bool ws_py_show(PyObject *value, ws_shown_value shown) {
    PyObject *text = PyObject_ASCII(value);
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    snprintf(shown, sizeof(ws_shown_value), "%s", bytes ? bytes : "this value");
    Py_XDECREF(text);
    return bytes || ws_py_absorb_error();
}

PyObject *ws_py_call_helper(const char *module_name, const char *function_name, const char *format,
                            ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *module = arguments ? PyImport_ImportModule(module_name) : NULL;
    PyObject *function = module ? PyObject_GetAttrString(module, function_name) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

/* The queue is a series of strings, ended by an empty one. */
void ws_py_queue_warning(const char *message, void *context) {
    (void)context;
    size_t used = 0;
    while (ws_py_warnings && ws_py_warnings[used])
        used += strlen(ws_py_warnings + used) + 1;
    size_t size = strlen(message) + 1;
    char *queue = realloc(ws_py_warnings, used + size + 1);
    if (!queue)
        return;
    memcpy(queue + used, message, size);
    queue[used + size] = 0;
    ws_py_warnings = queue;
}

void ws_py_queue_mistake(wattspan_timer *timer, ws_mistake mistake, const char *detail) {
    char message[WS_MAX_NAME_BYTES + 512];
    if (ws_timer_describe_mistake(timer, mistake, detail, message, sizeof message))
        ws_py_queue_warning(message, NULL);
}

PyObject *ws_py_emit_warnings(PyObject *result) {
    char *queue = ws_py_warnings;
    ws_py_warnings = NULL;
    for (const char *message = queue; result && *message; message += strlen(message) + 1) {
        PyObject *done = ws_py_call_helper("wattspan._warn", "warn", "(N)", ws_py_text(message));
        if (!done)
            Py_CLEAR(result);
        Py_XDECREF(done);
    }
    free(queue);
    return result;
}

PyTypeObject *ws_py_add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
    if (type && PyModule_AddType(module, type) < 0)
        Py_CLEAR(type);
    return type;
}

void ws_py_free_object(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}
