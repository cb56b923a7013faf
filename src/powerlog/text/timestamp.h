/* Dates and times of day, as text. */
#pragma once

#include "powerlog/text/cell.h"
#include "support/clock.h"

#define WS_MINUTE (60 * WS_SECOND)
#define WS_HOUR (60 * WS_MINUTE)
#define WS_DAY (24 * WS_HOUR)

typedef enum ws_date_order { WS_EITHER_ORDER, WS_DAY_FIRST, WS_MONTH_FIRST } ws_date_order;

typedef struct ws_timestamp {
    int year; /* 0: no date, or one without a year */
    int month;
    int day;
    bool swappable; /* as in 01/02/2026, where `month` is only the first number */
    char date_mark;
    bool has_clock;
    bool no_hours; /* 59:50.5, as a spreadsheet shows a time */
    bool no_seconds;
    int64_t clock; /* nanoseconds since midnight */
    bool has_zone;
    int32_t east;
    const char *seconds; /* where two digits give the seconds, or NULL */
    int decimals;
} ws_timestamp;

/* Reads a date, a time of day or both from the start of `text`. Returns their end, or NULL. */
const char *ws_scan_timestamp(ws_cell text, ws_timestamp *stamp);

/* The same for a whole cell, which may be in brackets. */
bool ws_parse_timestamp(ws_cell cell, ws_timestamp *stamp);

/* Nanoseconds from 1970 on the stamp's own clock. False if there is no such day in that order. */
bool ws_timestamp_local(const ws_timestamp *stamp, ws_date_order order, int64_t *time);

/* True if its day exists, in either order of day and month. */
bool ws_timestamp_has_date(const ws_timestamp *stamp);

/* "Z", "UTC", "+02:00", "GMT-5" or a well-known abbreviation. Returns its end, or NULL. */
const char *ws_scan_zone(ws_cell text, int32_t *east);
