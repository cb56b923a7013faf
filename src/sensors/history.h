/* The recent points of a running total, about half a minute of them. Plain data: processes share
 * it through memory. */
#pragma once

#include <stdint.h>

enum { WS_HISTORY_POINTS = 512 };

typedef struct ws_history_point {
    int64_t time;
    double total;
} ws_history_point;

/* Zeroed is empty. Points are numbered from the first ever; those from `first` to before `end` are
 * kept. */
typedef struct ws_history {
    uint64_t first;
    uint64_t end;
    ws_history_point points[WS_HISTORY_POINTS];
} ws_history;

static inline ws_history_point ws_history_get(const ws_history *history, uint64_t number) {
    return history->points[number % WS_HISTORY_POINTS];
}

/* Makes this the newest point, which drops any that are not before it. Points that come close
 * together are thinned out. Returns its number. */
uint64_t ws_history_add(ws_history *history, int64_t time, double total);

/* The number of the first point after `time`, or `end`. */
uint64_t ws_history_after(const ws_history *history, int64_t time);

/* Interpolated. Outside the points it is the nearest one's total, and 0 if there are none. */
double ws_history_at(const ws_history *history, int64_t time);
