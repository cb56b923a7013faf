/* What this process did since it was last asked: the figures behind `run.metrics()`. They come from
 * sums that the encoder keeps, so asking reads no file and costs the same however long the run is.
 */
#pragma once

#include "support/buffer.h"

/* Guarded by the drain's lock. Times are nanoseconds since the run's start. */
typedef struct ws_metrics {
    int64_t reported_until;
    double reported_joules;
    double stopped_joules; /* of the samplers that have stopped */
    bool ended;            /* the run has, and `end` is set */
    int64_t end;
} ws_metrics;

typedef struct ws_interval {
    int64_t nanoseconds;
    double joules; /* NAN if no reading came in it */
    /* Each holds entries of a double, and then a name with its NUL. */
    ws_buffer timer_seconds; /* of the calls that ended in it */
    ws_buffer work;
} ws_interval;

/* The interval since the last one. After a finish, what was left is given once. False if there is
 * none. It never waits for the disk. */
bool ws_metrics_take(wattspan_run *run, ws_interval *interval);
void ws_interval_free(ws_interval *interval);

/* Stops the run's sampler, if it has one, and keeps its joules up to `end`, a time of ws_now(), for
 * the next interval. */
void ws_metrics_stop_sampler(wattspan_run *run, int64_t end);

/* For a finish, once the drain has ended: keeps what the last interval needs. */
void ws_metrics_end(wattspan_run *run, int64_t end);
