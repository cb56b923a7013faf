/* Turns sensors' readings and faults into records. The sampler's lock guards all of it. */
#pragma once

#include "sensors/live_share.h"
#include "sensors/sampler.h"

typedef struct ws_channel_set ws_channel_set;

/* The calls that a sampler makes to a sensor. */
typedef enum ws_sensor_job { WS_JOB_READ, WS_JOB_DESCRIBE, WS_JOB_GAUGES, WS_JOBS } ws_sensor_job;

/* The sampler wakes with cold caches, so what it looks at for every job comes first, and the
 * histories last. */
typedef struct ws_sampled_channel {
    struct ws_sampled_channel *next;
    size_t backend_number;
    bool follows; /* another process reads it */
    ws_sensor_job busy_with;
    int64_t busy_since;
    int64_t due[WS_JOBS];
    int64_t usual_cost[WS_JOBS];
    int slowed_readings; /* in a row */

    ws_channel_set *set;
    const ws_backend *backend;
    void *state;
    bool announced;
    bool written_answered, written_described; /* `news` as the last record has it */
    bool told_failure, told_hang, told_reset, told_frozen, told_split;
    uint64_t samples, late, failed;
    int64_t found_at;
    int64_t tried_at;
    int64_t written_at;
    int64_t failing_since; /* 0 if the last reading worked */
    int64_t stored_since;  /* the time of the first sample under the present id, if it has a past */
    ws_channel_record written; /* the last record, once `announced` */
    ws_sensor sensor;
    ws_integrator integrator;

    /* The device as all of its users see it. Where another process reads it, these are copies. */
    ws_device_slot *slot; /* NULL if it is not shared */
    ws_device_news news;
    ws_live_share share;
    ws_integrator_point noted; /* the integrator's point that is the last of `totals` */
    double base;               /* of `totals`, where the integrator's count began */
    uint64_t unshared;         /* the first of its points that is not yet published */
    ws_counter_check check;
    ws_history totals; /* microjoules, at times on CLOCK_MONOTONIC */
} ws_sampled_channel;

struct ws_channel_set {
    ws_sampler_options options;
    ws_sampled_channel *first;
    size_t count;
    uint64_t own_channel_count; /* if the options have no counter */
    ws_reader_group *group;     /* or NULL */
    bool tried_group;
    uint64_t group_id;    /* this process's own, if it is in no group */
    int64_t to_monotonic; /* added to a time of ws_now(), for times near the present */
    bool closed;          /* nothing more is handed out */
};

#define WS_EACH_CHANNEL(channel, set) \
    for (ws_sampled_channel * (channel) = (set)->first; (channel); (channel) = (channel)->next)

/* NULL if there is no room. */
ws_sampled_channel *ws_channel_set_add(ws_channel_set *set, size_t backend, const ws_sensor *sensor,
                                       int64_t period, const void *state, size_t state_size);
void ws_channel_set_problem(ws_channel_set *set, const ws_sensor_problem *problem);
bool ws_channel_set_covers_cpu(const ws_channel_set *set);

/* Fills in the record's time, and hands it out. */
void ws_channel_set_put_gauges(ws_channel_set *set, int64_t time, ws_gauge_record gauges);

/* Brings every channel up to `time`, which is before their last readings. */
void ws_channel_set_finish(ws_channel_set *set, int64_t time);
void ws_channel_set_free(ws_channel_set *set);

/* Takes a failed reading too. `slowed` says that it was put off to spare the driver. */
void ws_sampled_channel_take(ws_sampled_channel *channel, int64_t time, const ws_reading *reading,
                             bool slowed);
void ws_sampled_channel_take_gauges(ws_sampled_channel *channel, int64_t time,
                                    ws_gauge_record gauges);
void ws_sampled_channel_hangs(ws_sampled_channel *channel);

/* Call when `news` has changed. Writes the records that this changes. */
void ws_sampled_channel_update(ws_sampled_channel *channel, int64_t time);

/* Goes on from the totals of the device's reader before, which are in `news` and `totals`. */
void ws_sampled_channel_take_over(ws_sampled_channel *channel, int64_t time);
