/* Joins power logs to a run. Their readings become energy frames like a sensor's, so that there is
 * one energy join. */
#pragma once

#include "powerlog/powerlog.h"
#include "reader/stored_run.h"

typedef struct ws_log_use {
    const char *host; /* whose processes share it; NULL for all of the run's */
    bool add;         /* rather than replace the recorded channels */
    bool keep;        /* in the run's folder, where it replaces any log of the same path and host */
} ws_log_use;

/* Fails, showing both ranges of time, if the log and the run do not overlap. */
bool ws_run_add_log(ws_run *run, const ws_log *log, ws_log_use use, wattspan_error *error);

/* The run's name for a host that may be given without its domain, or with one. Else NULL. */
const char *ws_run_find_host(const ws_run *run, const char *name);

/* Deletes the logs that were kept in a run's folder, and counts them. */
bool ws_detach_logs(const char *folder, size_t *count, wattspan_error *error);
