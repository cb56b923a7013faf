/* Turns sensors' readings and faults into records. The sampler's lock guards all of it. */
#pragma once

#include "sensors/integrator.h"
#include "sensors/sampler.h"

typedef struct ws_channel_set ws_channel_set;

typedef struct ws_sampled_channel {
    struct ws_sampled_channel *next;
    ws_channel_set *set;
    const ws_backend *backend;
    void *state;
    ws_sensor sensor;
    ws_integrator integrator;
    ws_channel_record written; /* the last record, once `announced` */
    bool announced;
    bool retired; /* it never gave a reading, and is tried no more */
    bool told_failure, told_hang, told_reset, told_frozen;
    uint64_t samples, late, failed;
    int64_t found_at;
    int64_t tried_at;
    int64_t written_at;

    /* For the sampler. */
    uint64_t round; /* the last one that it was taken up in */
    int64_t busy_since;
    int64_t described_at;
} ws_sampled_channel;

struct ws_channel_set {
    ws_sampler_options options;
    ws_sampled_channel *first;
    size_t count;
    uint64_t announced;
    bool closed; /* nothing more is handed out */
};

#define WS_EACH_CHANNEL(channel, set) \
    for (ws_sampled_channel * (channel) = (set)->first; (channel); (channel) = (channel)->next)

void ws_channel_set_add(ws_channel_set *set, const ws_backend *backend, const ws_sensor *sensor,
                        int64_t period, const void *state, size_t state_size);
void ws_channel_set_problem(ws_channel_set *set, const ws_sensor_problem *problem);
bool ws_channel_set_covers_cpu(const ws_channel_set *set);

/* Brings every channel up to `time`, which is before their last readings. */
void ws_channel_set_close(ws_channel_set *set, int64_t time);
void ws_channel_set_free(ws_channel_set *set);

/* Takes a failed reading too. */
void ws_sampled_channel_take(ws_sampled_channel *channel, int64_t time, const ws_reading *reading);
void ws_sampled_channel_hangs(ws_sampled_channel *channel);
