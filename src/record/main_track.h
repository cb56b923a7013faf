/* Asks, from another thread, which span the main thread is in. */
#pragma once

#include "record/run.h"

typedef struct ws_main_position {
    uint32_t place;         /* of the innermost open span, or 0 */
    bool before_first_span; /* of any thread: the run is in its start-up */
} ws_main_position;

/* The run must not end meanwhile. It never waits, and is false if the drain is at that track. */
bool ws_find_main_position(wattspan_run *run, ws_main_position *position);
