/* Finds a sensor's own clock in a channel's samples. A tick is one update of the sensor. Samples
 * are stamped when someone looked, which can be tens of milliseconds after the tick; but ticks are
 * regular, so many stamps together place each of them to about a millisecond. */
#pragma once

#include "resolve/refusal.h"

#include <stdbool.h>
#include <stddef.h>

/* Times in this folder are milliseconds on the process's clock. */
typedef struct ws_energy_point {
    double time;
    double joules; /* the channel's running total */
    float weight;  /* the process's part of the device */
    bool follows;  /* the energy since the point before is known */
} ws_energy_point;

typedef enum ws_trace_kind {
    WS_TRACE_COUNTER,
    WS_TRACE_HELD,  /* power, each reading standing for the interval before it */
    WS_TRACE_RAMPED /* power, joined by straight lines: a log's */
} ws_trace_kind;

typedef struct ws_energy_trace {
    ws_energy_point *points;
    size_t count;
    size_t capacity;
    ws_trace_kind kind;
    double resolution; /* the sensor's update period or averaging window; 0 if unknown */
} ws_energy_trace;

typedef struct ws_tick {
    double time;
    double watts; /* the process's part */
} ws_tick;

typedef struct ws_ticks {
    ws_tick *items; /* in order, less those that were missed; to free */
    size_t count;
    double period;
    double mean_watts;  /* of the whole trace, known even where the ticks are not */
    ws_refusal refusal; /* why there are no ticks */
} ws_ticks;

enum { WS_FEWEST_TICKS = 64 };

/* False if out of memory. */
bool ws_find_ticks(const ws_energy_trace *trace, ws_ticks *ticks);
