/* What torch's hooked calls run. It is in C because each tensor operation empties the caches, and
 * the same steps in Python then take 5% of an 8 ms training step. wattspan/_auto installs them. */
#pragma once

#include "ext/record/objects.h"

bool ws_py_add_hooks(PyObject *module);
