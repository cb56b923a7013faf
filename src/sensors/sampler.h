/* Reads every sensor that this process may use, in the background. */
#pragma once

#include "sensors/backend.h"

typedef struct ws_sampler ws_sampler;

typedef struct ws_sampler_options {
    int energy;            /* enum wattspan_energy; not OFF */
    double watts_per_core; /* 0: $WATTSPAN_WATTS_PER_CORE, else the default */
    int64_t origin;        /* the ws_now() that is time 0 in records */
    const char *run_id;    /* an estimate leaves out children that estimate for the same run */
    /* Takes channel, sample and note records, from any thread, and fills in a sample's step. A
     * channel comes before its samples. Never called once ws_sampler_stop has returned. */
    void (*put)(void *context, const ws_record *record);
    /* If set, takes the problems that would be note records, and those of absent hardware. */
    void (*problem)(void *context, const ws_sensor_problem *problem);
    void *context;
} ws_sampler_options;

/* Takes the first readings. Waits only a bounded time for any sensor. NULL if it cannot start. */
ws_sampler *ws_sampler_start(const ws_sampler_options *options);

/* Takes the last readings, with a bounded wait, and gives up the sampler. Not after a fork. */
void ws_sampler_stop(ws_sampler *sampler);
