/* A channel's power over time. */
#pragma once

#include "analysis/run.h"

/* The stretch between two samples. Stretches with no readings are left out. */
typedef struct ws_reading {
    int64_t start_wall;
    int64_t duration;
    double watts; /* the mean */
} ws_reading;

/* False stops the walk, and has set `error`. */
typedef bool ws_reading_visitor(void *context, const ws_reading *reading, wattspan_error *error);

/* The whole power of `run->channels[channel]` in time order, each instant from one of its readers.
 * Unless both ends are 0, only what overlaps the window, reading little else. */
bool ws_walk_power(const ws_run *run, size_t channel, int64_t from_wall, int64_t to_wall,
                   ws_reading_visitor *visit, void *context, wattspan_error *error);
