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
    bool placeholder; /* "value" */
    bool time;
    bool unix_only;    /* "epoch" also counts a training's rounds */
    int64_t time_unit; /* nanoseconds; 0 if none is named */
    ws_key_role key;
    bool label; /* "sensor_name", "metric": its cells say what a row is about */
} ws_traits;

ws_traits ws_describe(ws_cell name);

/* A unit of power or energy alone, such as "mW" or "[kWh]". */
bool ws_parse_unit(ws_cell text, ws_quantity *quantity, double *scale);

static inline bool ws_is_reading(const ws_traits *traits) {
    return traits->quantity && !traits->vetoed;
}
