/* Turns rows that stand for intervals into segments of constant power. */
#pragma once

#include "powerlog/integrate/rows.h"
#include "powerlog/integrate/series.h"

/* The previous row of one run, for one channel. */
typedef struct ws_previous_row {
    int64_t time;
    int64_t duration;
    double value;
    bool exists;
} ws_previous_row;

/* Start as `{.layout = layout}`. */
typedef struct ws_intervals {
    const ws_layout *layout;
    bool started;
    int64_t origin;            /* where rows that no clock places begin */
    int64_t earliest;          /* start of any row */
    ws_names runs;             /* a device's number and a run's hash */
    ws_previous_row *previous; /* by run, then by reading */
    size_t capacity;
} ws_intervals;

/* `series` are the readings of device number `device`. False if out of memory. */
bool ws_intervals_take(ws_intervals *intervals, size_t device, ws_log_series *series,
                       const ws_rows *row, uint64_t line);
void ws_intervals_free(ws_intervals *intervals);
