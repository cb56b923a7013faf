/* The energy and the time in use of the devices of many runs, each instant of a device once.
 *
 * A run records the whole power of its devices, so runs that share one record the same joules. Each
 * device keeps the periods, in wall time, for which earlier runs had readings of it. A further run
 * adds only the joules outside them. An estimate is of one run's own processes, so it is added
 * whole.
 */
#pragma once

#include "analysis/sweep/time_set.h"
#include "reader/stored_run.h"

typedef struct ws_shared_device {
    const char *model;  /* or what kind of device it is, if no run recorded its model */
    const char *method; /* of an estimate; may be empty */
    uint64_t kind;      /* ws_channel_kind */
    ws_source source;   /* of the first run that used it */
    ws_time_set read;
    ws_time_set used;
} ws_shared_device;

/* Zeroed is empty. */
typedef struct ws_shared_devices {
    ws_names keys;
    ws_shared_device *items; /* numbered as the keys are */
    size_t capacity;
    ws_names texts;
    double measured_joules;
    double logged_joules;
    double estimated_joules;
} ws_shared_devices;

/* After a failure the devices have none of the run's joules. */
bool ws_shared_devices_add_run(ws_shared_devices *devices, const ws_run *run,
                               wattspan_error *error);
void ws_shared_devices_free(ws_shared_devices *devices);
