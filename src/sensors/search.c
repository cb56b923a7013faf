/* How a back end tells a search what it found. */
#include "sensors/backend.h"

#include <stdio.h>

void ws_search_found(ws_search *search, const ws_sensor *sensor, const void *state, size_t size) {
    search->found(search, sensor, state, size);
}

static void tell(ws_search *search, ws_sensor_problem problem, const char *format,
                 va_list arguments) {
    char cause[WS_SENTENCE_BYTES];
    vsnprintf(cause, sizeof cause, format, arguments);
    problem.backend = search->backend->name;
    problem.cause = cause;
    search->problem(search, &problem);
}

void ws_search_problem(ws_search *search, const char *fix, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell(search, (ws_sensor_problem){.fix = fix}, format, arguments);
    va_end(arguments);
}

void ws_search_absent(ws_search *search, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell(search, (ws_sensor_problem){.fix = "", .absent = true}, format, arguments);
    va_end(arguments);
}
