/* What the name of a column, or of a device, says about it. */
#pragma once

#include "format/records.h"
#include "powerlog/text/cell.h"

typedef enum ws_quantity {
    WS_NO_QUANTITY,
    WS_POWER,
    WS_COUNTER,     /* energy so far */
    WS_STEP_ENERGY, /* energy since the row before */
} ws_quantity;

typedef enum ws_key_role { WS_NO_KEY, WS_HOST_KEY, WS_DEVICE_KEY, WS_TILE_KEY } ws_key_role;

/* What a column says about the time that its row covers. */
typedef enum ws_column_role {
    WS_NO_ROLE,
    WS_CLOCK, /* only a format's entry says so */
    WS_START_TIME,
    WS_END_TIME,
    WS_DURATION,
    WS_CLOCK_OR_DURATION, /* "elapsed", "train_time" */
    WS_RUN_NAME,
    WS_EPOCH_NUMBER
} ws_column_role;

typedef struct ws_traits {
    ws_quantity quantity;
    double scale; /* to watts or joules; 0 if no unit is named */
    bool vetoed;  /* a limit, a temperature: anything that is not consumption */
    ws_channel_kind kind;
    int index;     /* the 1 of "gpu1", or -1 */
    uint64_t rest; /* a hash of the words that mean nothing to us; 0 if there are none */
    bool total;
    bool part;    /* of a processor: its cores, a rail */
    bool summand; /* known to overlap with nothing but a total */
    bool average;
    bool instant;
    bool fallback;    /* counts only if its device has no other column */
    bool cumulative;  /* its name says that it accumulates */
    bool placeholder; /* "value" */
    bool time;
    bool unix_only;    /* "epoch" also counts a training's rounds */
    int64_t time_unit; /* nanoseconds; 0 if none is named */
    ws_column_role role;
    ws_key_role key;
    bool label; /* "sensor_name", "metric": its cells say what a row is about */
} ws_traits;

ws_traits ws_describe(ws_cell name);

/* A unit of power or energy alone, such as "mW" or "[kWh]". */
bool ws_parse_unit(ws_cell text, ws_quantity *quantity, double *scale);

/* The nanoseconds of a unit such as "ms", or 0. */
int64_t ws_time_unit(ws_cell word);

#define WS_NO_DURATION INT64_C(-1)
#define WS_LONGEST_DURATION INT64_C(100000000000000000) /* three years */

/* The nanoseconds of "12.5", "12.5 ms" or "0:02:05", or WS_NO_DURATION. `unit` is that of a bare
 * number. */
int64_t ws_read_duration(ws_cell cell, char decimal_mark, int64_t unit);

static inline bool ws_is_reading(const ws_traits *traits) {
    return traits->quantity && !traits->vetoed;
}
