/* A channel's power over time. */
#pragma once

#include "reader/stored_run.h"

/* The stretch between two samples. Stretches with no readings are left out. */
typedef struct ws_power_interval {
    int64_t start_wall;
    int64_t duration;
    double watts; /* the mean */
} ws_power_interval;

/* False stops the walk, and has set `error`. */
typedef bool ws_power_visitor(void *context, const ws_power_interval *reading,
                              wattspan_error *error);

/* The whole power of `run->channels[channel]` in time order, each instant from one of its readers.
 * Unless both ends are 0, only what overlaps the window, reading little else. */
bool ws_visit_power(const ws_run *run, size_t channel, int64_t from_wall, int64_t to_wall,
                    ws_power_visitor *visit, void *context, wattspan_error *error);
