/* A line of the user's code, with the time for which the main thread was sampled there. */
#pragma once

#include <stdint.h>

typedef struct ws_site {
    const char *function; /* these two point into the run */
    const char *file;
    uint64_t line;
    double seconds;
} ws_site;
