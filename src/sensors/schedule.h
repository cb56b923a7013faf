/* Which call to a sensor is due, and whether its driver may be called now. Knows no thread. The
 * sampler's lock guards all of it. */
#pragma once

#include "sensors/channel_records.h"
#include "sensors/driver_budget.h"

#define WS_GAUGES_EVERY WS_SECOND

typedef struct ws_driver {
    ws_driver_budget budget;
    int64_t startup_paid;  /* of the group's time in starting this back end */
    int64_t blocked_until; /* a call is under way, and the next would only queue behind it */
    int64_t refused_at;    /* when the budget last put off a reading */
    int64_t returned_at;   /* its last call */
    bool told_slow;
} ws_driver;

typedef struct ws_schedule {
    ws_channel_set *channels;
    int64_t period;
    int64_t round_at;  /* the start of the present round. A job is done at most once in a round */
    int64_t round_gap; /* between rounds */
    bool last_round;
    ws_driver drivers[WS_BACKEND_COUNT];
} ws_schedule;

typedef struct ws_scheduled_job {
    ws_sampled_channel *channel; /* NULL for none */
    ws_sensor_job kind;
} ws_scheduled_job;

/* The time between a sensor's readings, unless its driver is slow. */
int64_t ws_schedule_period_of(const ws_schedule *schedule, const ws_sensor *sensor);

/* Call when a channel is added or taken over. Sets `round_gap`, which is 0 if nothing needs rounds.
 */
void ws_schedule_revise(ws_schedule *schedule, int64_t now);

void ws_schedule_begin_round(ws_schedule *schedule, int64_t now);

/* Makes one more reading of every sensor due, whatever the budget. Returns how long they may take.
 */
int64_t ws_schedule_begin_last_round(ws_schedule *schedule, int64_t now);

void ws_schedule_count_startup(ws_schedule *schedule, size_t backend, int64_t cost);

/* The job that has been due the longest, of that back end or, with WS_BACKEND_COUNT, of any. */
ws_scheduled_job ws_schedule_next(ws_schedule *schedule, size_t backend, int64_t now);

/* Around the job's calls. The first returns whether the job was put off to spare the driver. */
bool ws_schedule_begin_job(ws_schedule *schedule, ws_scheduled_job job, int64_t now);
void ws_schedule_end_job(ws_schedule *schedule, ws_scheduled_job job, int64_t now);

/* Whether its call has taken far longer than such calls do. */
bool ws_schedule_hangs(const ws_sampled_channel *channel, int64_t now);

/* Whether every job that the start, or the last round, needs is done or hangs. */
bool ws_schedule_has_first_readings(const ws_schedule *schedule);
bool ws_schedule_has_last_readings(const ws_schedule *schedule, int64_t now);
