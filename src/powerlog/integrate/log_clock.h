/* Turns the times of a log's rows, given in order, into nanoseconds on one continuous clock. */
#pragma once

#include "powerlog/detect/layout.h"
#include "powerlog/text/zone.h"

typedef struct ws_log_clock {
    ws_time_layout layout;

    ws_zone zone;
    bool zone_assumed;
    bool started;
    int64_t first;
    int64_t latest;
    int64_t base;  /* added to a time of day, or to dates that follow a wrong guess */
    int64_t shift; /* added to all times at the end, to correct a wrong guess of day and month */
    /* While day and month could be either way round: */
    ws_date_order guess;
    ws_timestamp last_stamp;
    int64_t last_step;
    bool undecidable; /* the latest time could not be read for that reason */
    bool by_continuity;
} ws_log_clock;

/* False if the zone is unknown. */
bool ws_log_clock_init(ws_log_clock *times, const ws_layout *layout,
                       ws_log_diagnostics *diagnostics);

/* `clock` is the time of day beside a date, if there is such a column. False if it is no time. */
bool ws_log_clock_read(ws_log_clock *times, ws_cell cell, ws_cell clock, int64_t *time);

/* Says what was assumed, and returns what to add to every time to make it Unix time. */
int64_t ws_log_clock_finish(const ws_log_clock *times, ws_log_diagnostics *diagnostics);
