/* The readings of `wattspan sensors --check`. Each sensor's counter is read fast and left alone by
 * turns, while its power is read throughout. */
#pragma once

#include "sensors/backend.h"

typedef enum ws_check_phase {
    WS_PHASE_FAST,
    WS_PHASE_ALONE,
    WS_PHASE_BURST /* at the end, to find an update period too short for the fast phases */
} ws_check_phase;

/* One call for the counter or for the power. */
typedef struct ws_check_reading {
    int64_t time; /* the middle of the call, on the ws_now() clock */
    int64_t call; /* how long it took */
    ws_check_phase phase;
    unsigned turn; /* counts the phases from 0 */
    bool of_counter;
    const char *failure; /* NULL if it gave its value */
    uint64_t microjoules;
    double watts;
} ws_check_reading;

typedef struct ws_checked_sensor {
    struct ws_checked_sensor *next;
    const ws_backend *backend;
    ws_sensor sensor;
    ws_check_reading *readings; /* in time order */
    size_t count;
    size_t capacity;
    bool complete; /* false if a call hung */
} ws_checked_sensor;

typedef struct ws_sensor_check ws_sensor_check;

/* Takes about `seconds`, and gives up on a call that hangs. NULL on failure. */
ws_sensor_check *ws_sensor_check_run(double seconds, wattspan_error *error);

const ws_checked_sensor *ws_sensor_check_first(const ws_sensor_check *check);

/* Closes the back ends too. Takes NULL. */
void ws_sensor_check_free(ws_sensor_check *check);
