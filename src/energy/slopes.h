/* Adds up some of a process's shares of channels, one straight piece at a time. */
#pragma once

#include "energy/device_users.h"
#include "reader/sample_reader.h"

/* A straight piece of a running total of joules, which holds from `from` until before `to`. */
typedef struct ws_slope {
    int64_t from;
    int64_t to;
    double joules; /* at `from` */
    double per_nanosecond;
} ws_slope;

/* Start as `{.shares, .share_count, .samples.most_pages}`. */
typedef struct ws_slope_maker {
    const ws_channel_share *const *shares;
    size_t share_count;
    ws_sample_reader samples;

    /* From `from` until `to`, the same shares are active, and those before them gave `done`. */
    int64_t from;
    int64_t to;
    double done;
    struct ws_share_cursor *cursors; /* of the active shares */
    size_t cursor_count;
    size_t cursor_capacity;
    struct ws_share_cursor *earliest; /* they are linked in the order in which they end */
    struct ws_share_cursor *latest;
    struct ws_line *lines; /* one for each cursor, then zeros up to a multiple of four */
    size_t line_capacity;
    int64_t origin; /* of the lines */
} ws_slope_maker;

/* Fills `slopes` with up to `most` in a row, from the one at `time`. Returns their number, which is
 * at least 1. A slope is the same to the last bit whichever were made before it. */
size_t ws_make_slopes(ws_slope_maker *maker, int64_t time, ws_slope *slopes, size_t most);

/* False if anything failed, after which the slopes were flat. */
bool ws_slope_maker_close(ws_slope_maker *maker, wattspan_error *error);
