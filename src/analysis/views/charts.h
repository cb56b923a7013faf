/* A rank's scalars, timers and power, each downsampled for a chart. */
#pragma once

#include "analysis/scalars.h"
#include "analysis/views/curve.h"

typedef enum ws_axis { WS_AXIS_STEP, WS_AXIS_TIME, WS_AXIS_NUMBER } ws_axis;

typedef struct ws_range {
    ws_axis axis;
    double from;
    double to;
} ws_range;

typedef struct ws_chart {
    char *key; /* NULL for an unused entry */
    ws_point_kind kind;
    uint64_t points;
    ws_curve curve;
} ws_chart;

/* Start as `{.run = run}`, with a `range` to keep only the points in it. */
typedef struct ws_charts {
    const ws_run *run;
    const ws_range *range;
    ws_chart *items; /* by the walk's `key_id` */
    size_t capacity;
} ws_charts;

/* A ws_point_visitor, whose context is the charts. */
bool ws_charts_add(void *context, const ws_point *point, wattspan_error *error);

/* Fills empty charts that have a `range` with the chart of one key. Free them either way. */
bool ws_charts_read_range(ws_charts *charts, int64_t rank, const char *key, wattspan_error *error);

/* One channel's power. Zeroed is empty. */
typedef struct ws_power_chart {
    int64_t until_wall;
    ws_curve curve;
} ws_power_chart;

/* Adds the readings from `chart->until_wall` up to `to_wall`. */
bool ws_power_chart_extend(ws_power_chart *chart, const ws_run *run, size_t channel,
                           int64_t to_wall, wattspan_error *error);

/* NULL if there is no such key. */
const ws_chart *ws_charts_find(const ws_charts *charts, const char *key);

void ws_charts_transfer(ws_transfer *transfer, void *charts);
void ws_power_chart_transfer(ws_transfer *transfer, void *chart);
void ws_charts_free(ws_charts *charts);
