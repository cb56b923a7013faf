/* Time against energy, over configurations of batch size and power limit. */
#pragma once

#include "support/buffer.h"

typedef struct ws_setting {
    int64_t batch_size;
    double limit_watts; /* of one GPU; NAN if unknown */
} ws_setting;

/* One training run. */
typedef struct ws_trial {
    ws_setting setting;
    double joules;
    double seconds;
    unsigned gpus;
    bool reached;
} ws_trial;

/* The mean of a setting's trials that reached the target; of them all, if none did. */
typedef struct ws_tradeoff_point {
    ws_setting setting;
    double joules;
    double seconds;
    double cost; /* NAN if it never reached the target, or without max_watts */
    size_t trials;
    size_t reached;
    bool on_front;
} ws_tradeoff_point;

typedef struct ws_tradeoff_options {
    double eta;
    double max_watts; /* NAN: the trials' highest limit times their GPUs */
    const ws_setting *baseline;
} ws_tradeoff_options;

typedef struct ws_tradeoff {
    ws_tradeoff_point *points; /* by batch size, then limit */
    size_t count;
    const ws_tradeoff_point **by_time; /* those that reached the target, fastest first */
    size_t reached_count;
    const ws_tradeoff_point *fastest;
    const ws_tradeoff_point *least_energy;
    const ws_tradeoff_point *best;     /* NULL if the cost needs max_watts, and that is unknown */
    const ws_tradeoff_point *baseline; /* or NULL */
    double eta;
    double max_watts;
    double saving; /* NAN without a baseline */
} ws_tradeoff;

/* Reorders `trials`. Free the result even on failure. */
bool ws_tradeoff_find(ws_tradeoff *tradeoff, ws_trial *trials, size_t count,
                      const ws_tradeoff_options *options, wattspan_error *error);
void ws_tradeoff_free(ws_tradeoff *tradeoff);
