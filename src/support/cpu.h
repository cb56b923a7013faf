/* The run-time choice between special instructions and their portable twins. */
#pragma once

#include <stdbool.h>

/* WATTSPAN_PORTABLE=1 turns off every CPU-specific path, so that tests can run both. */
bool ws_cpu_portable_only(void);
