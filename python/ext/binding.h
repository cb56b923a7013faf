/* What the extension modules share. They use the limited API of Python 3.10. */
#pragma once

#include <Python.h>

#include "support/buffer.h"

/* Raises the exception that fits the error's code. Returns NULL. */
PyObject *ws_py_raise(const wattspan_error *error);

/* Free the buffer and give its content, or raise MemoryError if it failed. */
PyObject *ws_py_take_text(ws_buffer *buffer);
PyObject *ws_py_take_bytes(ws_buffer *buffer); /* a bytearray, for numpy.frombuffer */

/* Bytes that are not UTF-8 become U+FFFD. */
PyObject *ws_py_text(const char *text);
