/* Reads every sensor that this process may use, in the background. */
#pragma once

#include "sensors/backend.h"

typedef struct ws_sampler ws_sampler;

typedef struct ws_sampler_options {
    int energy;            /* enum wattspan_energy; not OFF */
    double watts_per_core; /* 0: $WATTSPAN_WATTS_PER_CORE, else the default */
    int64_t origin;        /* the ws_now() that is time 0 in records */
    int64_t since;         /* if later than that: when an earlier sampler of this process stopped */
    const char *run_id;    /* an estimate leaves out children that estimate for the same run */
    /* Samplers of one host with the same key read each device once between them. 0: none do. */
    uint64_t group_key;
    bool wraps;  /* `wattspan run`, which takes no share of a device that a rank uses */
    bool gauges; /* also sample utilisation, memory and the like */
    /* If set, the next channel id. It lets a later sampler of the same file go on counting. */
    uint64_t *channel_count;
    /* Takes channel, sample, gauge and note records, from any thread, and fills in their step. A
     * channel comes before its samples. Never called once ws_sampler_stop has returned. */
    void (*put)(void *context, const ws_record *record);
    /* If set, takes the problems that would be note records, and those of absent hardware. */
    void (*problem)(void *context, const ws_sensor_problem *problem);
    void *context;
} ws_sampler_options;

/* Takes the first readings. Waits only a bounded time for any sensor. NULL if it cannot start. */
ws_sampler *ws_sampler_start(const ws_sampler_options *options);

/* This process's part of the counted devices' joules from its start until now, divided as a report
 * would. It never falls, and is NAN while nothing is measured. It calls no driver and waits for no
 * other process. Any thread may call it, but not during or after ws_sampler_stop. */
double ws_sampler_joules(ws_sampler *sampler);

/* Takes the last readings, with a bounded wait, and gives up the sampler. Not after a fork. Returns
 * what ws_sampler_joules comes to at `end`, a time of ws_now() that has passed. */
double ws_sampler_stop(ws_sampler *sampler, int64_t end);
