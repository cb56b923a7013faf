/* Time against energy, over configurations: of batch size and power limit, or of any keys. */
#pragma once

#include "support/config.h"

typedef struct ws_setting {
    int64_t batch_size; /* 0 if unknown */
    double limit_watts; /* of one GPU; NAN if unknown */
    /* Of the keys that were chosen. If there are any, they alone tell settings apart. */
    const ws_value *values;
    size_t value_count;
} ws_setting;

int ws_setting_compare(const ws_setting *a, const ws_setting *b);

/* One training run. */
typedef struct ws_trial {
    ws_setting setting;
    double joules;
    double seconds;
    unsigned gpus;
    bool reached;
    const char *run_id; /* NULL for a row of a file */
} ws_trial;

/* The mean of a setting's trials that reached the target; of them all, if none did. */
typedef struct ws_tradeoff_point {
    ws_setting setting;    /* its batch size and limit are unknown unless its trials agree */
    const ws_trial *first; /* the others follow it */
    double joules;
    double seconds;
    double cost; /* NAN if it never reached the target, or without max_watts */
    size_t trials;
    size_t reached;
    bool on_front;
} ws_tradeoff_point;

typedef struct ws_tradeoff_options {
    double eta;
    double max_watts;            /* NAN: the trials' highest limit times their GPUs */
    const ws_names *keys;        /* of the settings' values; may be NULL */
    const char *const *baseline; /* as typed: a value for each key, or the batch size and limit */
    size_t baseline_count;
} ws_tradeoff_options;

typedef struct ws_tradeoff {
    ws_tradeoff_point *points; /* in the order of their settings */
    size_t count;
    const ws_tradeoff_point **by_time; /* those that reached the target, fastest first */
    size_t reached_count;
    const ws_tradeoff_point *fastest;
    const ws_tradeoff_point *least_energy;
    const ws_tradeoff_point *best;     /* NULL if the cost needs max_watts, and that is unknown */
    const ws_tradeoff_point *baseline; /* or NULL */
    const ws_names *keys;              /* NULL for batch size and power limit */
    double eta;
    double max_watts;
    double saving; /* NAN without a baseline */
} ws_tradeoff;

/* Reorders `trials`, and points into them. Free the result even on failure. */
bool ws_tradeoff_find(ws_tradeoff *tradeoff, ws_trial *trials, size_t count,
                      const ws_tradeoff_options *options, wattspan_error *error);
void ws_tradeoff_free(ws_tradeoff *tradeoff);
