/* What a run would measure here, found by sampling for a moment. */
#pragma once

#include "format/records.h"

typedef struct ws_listed_channel {
    ws_record *record; /* a channel record */
    ws_sample_record first;
    ws_sample_record last;
    bool sampled;
} ws_listed_channel;

typedef struct ws_listed_problem {
    const char *backend;
    char *cause;
    char *fix; /* a shell command, or empty */
    bool absent;
} ws_listed_problem;

typedef struct ws_sensor_list {
    ws_listed_channel *channels; /* by back end and name */
    size_t channel_count;
    size_t channel_capacity;
    ws_listed_problem *problems;
    size_t problem_count;
    size_t problem_capacity;
    double watts_per_core; /* of an estimate */
    bool failed;
} ws_sensor_list;

/* Free the list whatever this returns. */
bool ws_list_sensors(ws_sensor_list *list, wattspan_error *error);
void ws_sensor_list_free(ws_sensor_list *list);

/* NAN if it gave no energy. */
double ws_listed_watts(const ws_listed_channel *channel);
