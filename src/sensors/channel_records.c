#include "sensors/channel_records.h"

#include "format/limits.h"
#include "support/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TRIES_FOR_A_FIRST_READING = 30, CONTAINERS_DEEP = 4 };
#define LONGEST_BETWEEN_RECORDS (30 * WS_SECOND)

static void put(const ws_channel_set *set, const ws_record *record) {
    if (!set->closed)
        set->options.put(set->options.context, record);
}

static int64_t run_time(const ws_channel_set *set, int64_t time) {
    return WS_MAX(time - set->options.origin, 0);
}

void ws_channel_set_problem(ws_channel_set *set, const ws_sensor_problem *problem) {
    if (set->closed)
        return;
    if (set->options.problem) {
        set->options.problem(set->options.context, problem);
    } else if (!problem->absent) {
        char text[2 * WS_SENTENCE_BYTES];
        snprintf(text, sizeof text, "%s.%s%s", problem->cause,
                 problem->fix[0] ? " To fix it: " : "", problem->fix);
        put(set, &(ws_record){.kind = WS_RECORD_NOTE, .note = {problem->backend, text}});
    }
}

static void tell_once(ws_sampled_channel *channel, bool *told, int64_t time, const char *what,
                      const char *detail) {
    if (*told)
        return;
    *told = true;
    int64_t tenths = run_time(channel->set, time) / (WS_SECOND / 10);
    char cause[WS_SENTENCE_BYTES];
    snprintf(cause, sizeof cause, "%s %s at %" PRId64 ".%" PRId64 " s: %s", channel->sensor.name,
             what, tenths / 10, tenths % 10, detail);
    ws_channel_set_problem(channel->set, &(ws_sensor_problem){channel->backend->name, cause, ""});
}

static bool is_working(const ws_sampled_channel *channel) {
    return channel->samples > 0 && !(channel->sensor.flags & WS_CHANNEL_UNCOUNTED);
}

static bool gives_way(const ws_sampled_channel *channel) {
    WS_EACH_CHANNEL(other, channel->set) {
        if (is_working(other) && (channel->sensor.yields_to == other->backend ||
                                  other->sensor.includes == channel->backend))
            return true;
    }
    return false;
}

static const ws_sampled_channel *counted_container(const ws_sampled_channel *channel, int depth) {
    WS_EACH_CHANNEL(other, channel->set) {
        if (depth > 0 && strcmp(other->sensor.device, channel->sensor.inside) == 0) {
            const ws_sampled_channel *outer = counted_container(other, depth - 1);
            return outer ? outer : is_working(other) && !gives_way(other) ? other : NULL;
        }
    }
    return NULL;
}

static ws_channel_record record_of(const ws_sampled_channel *channel) {
    const ws_sensor *sensor = &channel->sensor;
    const ws_sampled_channel *container = counted_container(channel, CONTAINERS_DEEP);
    ws_channel_record record = {
        .id = channel->written.id,
        .name = sensor->name,
        .device = sensor->device,
        .inside = container ? container->sensor.device : "",
        .model = sensor->model,
        .backend = channel->backend->name,
        .kind = sensor->kind,
        .flags = sensor->flags | (container || gives_way(channel) ? WS_CHANNEL_UNCOUNTED : 0),
        .limit_watts = sensor->limit_watts,
        .max_limit_watts = sensor->max_limit_watts,
        .samples = channel->samples,
        .late = channel->late,
        .failed = channel->failed,
    };
    ws_integrator_describe(&channel->integrator, &record);
    return record;
}

static void write_record(ws_sampled_channel *channel, int64_t time) {
    if (!channel->announced)
        channel->written.id = channel->set->announced++;
    channel->announced = true;
    channel->written = record_of(channel);
    channel->written_at = time;
    put(channel->set, &(ws_record){.kind = WS_RECORD_CHANNEL, .channel = channel->written});
}

/* Often at first, while the figures settle, so that a run which crashes early has them too. */
static bool record_is_stale(const ws_sampled_channel *channel, int64_t time) {
    int64_t age = channel->written_at - channel->found_at;
    return time - channel->written_at > WS_MIN(WS_SECOND / 2 + age / 2, LONGEST_BETWEEN_RECORDS);
}

static void write_sample(void *context, ws_integrator_point point) {
    const ws_sampled_channel *channel = context;
    ws_sample_record sample = {
        .channel = channel->written.id,
        .time = (uint64_t)run_time(channel->set, point.time),
        .microjoules = (uint64_t)llround(point.microjoules),
        .missed = (uint64_t)point.missed,
    };
    put(channel->set, &(ws_record){.kind = WS_RECORD_SAMPLE, .sample = sample});
}

void ws_channel_set_add(ws_channel_set *set, const ws_backend *backend, const ws_sensor *sensor,
                        int64_t period, const void *state, size_t state_size) {
    ws_sampled_channel *channel = calloc(1, sizeof *channel);
    void *copy = malloc(state_size);
    if (!channel || !copy || set->count == WS_MAX_CHANNELS) {
        free(channel);
        free(copy);
        return;
    }
    *channel = (ws_sampled_channel){
        .set = set,
        .backend = backend,
        .state = memcpy(copy, state, state_size),
        .sensor = *sensor,
        .integrator = {.period = period, .emit = write_sample, .context = channel},
        .found_at = ws_now(),
    };
    ws_sampled_channel **end = &set->first;
    while (*end)
        end = &(*end)->next;
    *end = channel;
    set->count++;
}

static void take_failure(ws_sampled_channel *channel, int64_t time, const ws_reading *reading) {
    channel->failed++;
    channel->retired = channel->samples == 0 &&
                       (reading->hopeless || channel->failed >= TRIES_FOR_A_FIRST_READING);
    /* A stray failure costs no energy, and shows only in the count. */
    if (reading->hopeless || time - channel->integrator.read_at > WS_SECOND / 4)
        tell_once(channel, &channel->told_failure, time, "could not be read", reading->failure);
}

static void tell_counter_faults(ws_sampled_channel *channel, int64_t time) {
    const ws_integrator *integrator = &channel->integrator;
    const char *remedy = integrator->power.since ? "its power readings fill in"
                                                 : "the energy of that stretch is unknown";
    if (integrator->has_reset)
        tell_once(channel, &channel->told_reset, time, "had its energy counter reset", remedy);
    if (integrator->has_frozen)
        tell_once(channel, &channel->told_frozen, integrator->counter.moved_at,
                  "had its energy counter stand still", remedy);
}

void ws_sampled_channel_take(ws_sampled_channel *channel, int64_t time, const ws_reading *reading) {
    int64_t period = channel->integrator.period;
    if (channel->tried_at)
        channel->late += (uint64_t)WS_MAX((time - channel->tried_at - period / 2) / period, 0);
    channel->tried_at = time;
    if (!reading->has_counter && !reading->has_power) {
        take_failure(channel, time, reading);
        return;
    }
    channel->integrator.range = channel->sensor.range;
    channel->integrator.window = channel->sensor.window;
    channel->samples++;
    ws_integrator_take(&channel->integrator, time, reading);
    tell_counter_faults(channel, time);
    if (channel->announced) {
        if (record_is_stale(channel, time))
            write_record(channel, time);
        return;
    }
    write_record(channel, time);
    WS_EACH_CHANNEL(other, channel->set) {
        if (other->announced && record_of(other).flags != other->written.flags)
            write_record(other, time);
    }
}

void ws_sampled_channel_hangs(ws_sampled_channel *channel) {
    tell_once(channel, &channel->told_hang, channel->busy_since, "stopped answering",
              "a call to its driver hung");
}

bool ws_channel_set_covers_cpu(const ws_channel_set *set) {
    WS_EACH_CHANNEL(channel, set) {
        ws_channel_kind kind = channel->sensor.kind;
        if (is_working(channel) && !channel->backend->estimates &&
            (kind == WS_CHANNEL_CPU || kind == WS_CHANNEL_PLATFORM))
            return true;
    }
    return false;
}

static void finish(ws_sampled_channel *channel, int64_t time) {
    if (!channel->announced) {
        /* It is there and never answered, so its energy is missing rather than none. */
        write_record(channel, time);
        channel->integrator.last.time = channel->found_at;
    }
    ws_integrator_finish(&channel->integrator, time);
    if (channel->samples > 0 && channel->integrator.last.microjoules == 0 &&
        channel->integrator.counter.read_at && is_working(channel))
        tell_once(channel, &channel->told_frozen, channel->found_at,
                  "had its energy counter stand still", "it never moved, so its energy is unknown");
    write_record(channel, time);
}

void ws_channel_set_close(ws_channel_set *set, int64_t time) {
    WS_EACH_CHANNEL(channel, set) {
        if (channel->busy_since)
            ws_sampled_channel_hangs(channel);
        if (!channel->retired)
            finish(channel, time);
    }
    set->closed = true;
}

void ws_channel_set_free(ws_channel_set *set) {
    while (set->first) {
        ws_sampled_channel *channel = set->first;
        set->first = channel->next;
        free(channel->state);
        free(channel);
    }
}
