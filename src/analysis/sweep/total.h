/* The sum of many runs: their time, their energy and the hardware that they used. */
#pragma once

#include "analysis/sweep/run_table.h"
#include "analysis/sweep/shared_devices.h"

/* The devices of one model. */
typedef struct ws_hardware {
    const char *model;
    uint64_t kind; /* ws_channel_kind */
    bool estimated;
    size_t count;
    double seconds; /* in use, summed over the devices */
} ws_hardware;

typedef struct ws_total {
    size_t runs;
    size_t by_status[WS_STATUS_RUNNING + 1];
    double seconds;         /* the sum of the runs' */
    double joules;          /* NAN if no run has any */
    double summed_joules;   /* the sum of the runs', in which a shared device counts many times */
    unsigned sources;       /* ws_source bits */
    double covered_seconds; /* the part of `seconds` that has readings */
    size_t without_energy;  /* these four count runs */
    size_t without_cpu;     /* that have energy, but only of GPUs */
    size_t damaged;
    size_t unreadable;
    ws_shared_devices devices;
    ws_hardware *hardware; /* GPUs first, then by time in use */
    size_t hardware_count;
    ws_names warnings;
} ws_total;

/* Of the runs that match all the filters. It fails if there are none. Free the total even then. */
bool ws_total_make(ws_total *total, const ws_paths *folders, const char *const *where,
                   size_t where_count, wattspan_error *error);
void ws_total_free(ws_total *total);
