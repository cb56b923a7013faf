#include "ext/binding.h"

PyObject *ws_py_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *exception_for(int code) {
    switch (code) {
    case WATTSPAN_NOT_FOUND:
        return PyExc_FileNotFoundError;
    case WATTSPAN_EXISTS:
        return PyExc_FileExistsError;
    case WATTSPAN_SYSTEM:
        return PyExc_OSError;
    case WATTSPAN_NO_MEMORY:
        return PyExc_MemoryError;
    default:
        return PyExc_ValueError;
    }
}

PyObject *ws_py_raise(const wattspan_error *error) {
    /* With an errno, OSError picks its subclass. */
    PyObject *value = error->system_errno
                          ? Py_BuildValue("(iN)", error->system_errno, ws_py_text(error->message))
                          : ws_py_text(error->message);
    if (value)
        PyErr_SetObject(error->system_errno ? PyExc_OSError : exception_for(error->code), value);
    Py_XDECREF(value);
    return NULL;
}

PyObject *ws_py_take_text(ws_buffer *buffer) {
    const char *text = ws_buffer_string(buffer);
    PyObject *result = buffer->failed ? PyErr_NoMemory() : ws_py_text(text);
    ws_buffer_free(buffer);
    return result;
}

PyObject *ws_py_take_bytes(ws_buffer *buffer) {
    PyObject *result = buffer->failed ? PyErr_NoMemory()
                                      : PyByteArray_FromStringAndSize((const char *)buffer->data,
                                                                      (Py_ssize_t)buffer->size);
    ws_buffer_free(buffer);
    return result;
}
