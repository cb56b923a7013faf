#include "sensors/channel_records.h"

#include "format/limits.h"
#include "support/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The other channel ids are for mends. */
enum { CONTAINERS_DEEP = 4, MOST_SENSORS = WS_MAX_CHANNELS / 2 };
/* A driver under fast polling may refuse for a moment. That costs no energy, and shows only in the
 * count of failed readings. */
#define PASSING_FAILURE WS_SECOND
/* Of a killed reader's last totals, this much may not have reached its file. */
#define UNWRITTEN (1500 * WS_MILLISECOND)
/* A point is held back until the next one comes, unless that takes longer than this. */
#define LONGEST_HELD (250 * WS_MILLISECOND)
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
    return channel->news.answered && !(channel->sensor.flags & WS_CHANNEL_UNCOUNTED);
}

static bool is_module(const ws_sampled_channel *channel) {
    return is_working(channel) && channel->news.details.is_module;
}

static bool gives_way(const ws_sampled_channel *channel) {
    WS_EACH_CHANNEL(other, channel->set) {
        if (is_working(other) && (channel->sensor.yields_to == other->backend ||
                                  other->sensor.includes == channel->backend))
            return true;
        if (channel->sensor.flags & WS_CHANNEL_IN_MODULE && is_module(other))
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

static unsigned flags_of(const ws_sampled_channel *channel) {
    const ws_device_news *news = &channel->news;
    bool only_gauges = news->gauged && !news->answered;
    bool uncounted =
        only_gauges || counted_container(channel, CONTAINERS_DEEP) || gives_way(channel);
    return channel->sensor.flags | (uncounted ? WS_CHANNEL_UNCOUNTED : 0) |
           (news->details.is_module ? WS_CHANNEL_MODULE : 0) |
           (channel->follows ? WS_CHANNEL_FOLLOWED : 0);
}

static ws_channel_record record_of(const ws_sampled_channel *channel) {
    const ws_channel_set *set = channel->set;
    const ws_sensor *sensor = &channel->sensor;
    const ws_sensor_details *details = &channel->news.details;
    const ws_sampled_channel *container = counted_container(channel, CONTAINERS_DEEP);
    ws_channel_record record = {
        .id = channel->written.id,
        .name = sensor->name,
        .device = sensor->device,
        .inside = container ? container->sensor.device : "",
        .model = details->model,
        .backend = channel->backend->name,
        .kind = sensor->kind,
        .flags = flags_of(channel),
        .limit_watts = details->limit_watts,
        .max_limit_watts = details->max_limit_watts,
        .samples = channel->samples,
        .late = channel->late,
        .failed = channel->failed,
        .group = sensor->flags & WS_CHANNEL_PER_PROCESS ? 0 : set->group_id,
        .first_tick = ws_clock_tick_at(set->options.origin),
        .tick_nanoseconds = ws_clock_tick_nanoseconds(),
        .since = (uint64_t)(channel->stored_since ? run_time(set, channel->stored_since) : 0),
    };
    ws_counter_check_describe(&channel->check, &record);
    return record;
}

static uint64_t *channel_count(ws_channel_set *set) {
    return set->options.channel_count ? set->options.channel_count : &set->own_channel_count;
}

static void write_record(ws_sampled_channel *channel, int64_t time) {
    if (!channel->announced)
        channel->written.id = (*channel_count(channel->set))++;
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

static void write_sample(const ws_sampled_channel *channel, ws_integrator_point point) {
    ws_sample_record sample = {
        .channel = channel->written.id,
        .time = (uint64_t)run_time(channel->set, point.time),
        .microjoules = (uint64_t)llround(point.microjoules),
        .missed = (uint64_t)point.missed,
    };
    put(channel->set, &(ws_record){.kind = WS_RECORD_SAMPLE, .sample = sample});
}

static void add_total(ws_sampled_channel *channel, int64_t time, double microjoules) {
    uint64_t number =
        ws_history_add(&channel->totals, time + channel->set->to_monotonic, microjoules);
    channel->unshared = WS_MIN(channel->unshared, number);
}

/* Copies the integrator's latest point, and what the next reader would go on from. */
static void note_total(ws_sampled_channel *channel) {
    ws_integrator_point last = channel->integrator.last;
    if (!last.time)
        return;
    add_total(channel, last.time, channel->base + last.microjoules);
    if (last.missed > channel->noted.missed || !channel->news.known_since)
        channel->news.known_since = last.time + channel->set->to_monotonic;
    channel->noted = last;
    channel->news.handover = ws_integrator_hand_over(&channel->integrator);
    channel->news.verdict = channel->check.verdict;
}

static void take_point(void *context, ws_integrator_point point) {
    ws_sampled_channel *channel = context;
    write_sample(channel, point);
    /* A mend gives many points between two readings. */
    const ws_history *totals = &channel->totals;
    if (point.time != channel->noted.time && totals->end > 0 &&
        point.time + channel->set->to_monotonic >
            ws_history_get(totals, totals->end - 1).time + WS_MILLISECOND)
        add_total(channel, point.time, channel->base + point.microjoules);
}

/* Stored samples cannot be taken back, so a mended stretch is stored under a new id, which replaces
 * the device's earlier samples from its own first on. */
static void rewind_channel(void *context, int64_t time) {
    ws_sampled_channel *channel = context;
    channel->base = ws_history_at(&channel->totals, time + channel->set->to_monotonic);
    add_total(channel, time, channel->base);
    channel->noted = (ws_integrator_point){0};
    channel->stored_since = time;
    channel->announced = false;
    write_record(channel, channel->tried_at);
}

ws_sampled_channel *ws_channel_set_add(ws_channel_set *set, size_t backend, const ws_sensor *sensor,
                                       int64_t period, const void *state, size_t state_size) {
    ws_sampled_channel *channel = calloc(1, sizeof *channel);
    void *copy = malloc(state_size);
    if (!channel || !copy || set->closed || set->count == MOST_SENSORS) {
        free(channel);
        free(copy);
        return NULL;
    }
    channel->set = set;
    channel->backend = ws_backends[backend];
    channel->backend_number = backend;
    channel->state = memcpy(copy, state, state_size);
    channel->sensor = *sensor;
    channel->news.details = ws_sensor_details_of(sensor);
    channel->news.described = !channel->backend->describe;
    channel->integrator = (ws_integrator){.period = period, .emit = take_point, .context = channel};
    channel->check.integrator = &channel->integrator;
    channel->check.rewind = rewind_channel;
    channel->found_at = ws_now();
    ws_sampled_channel **end = &set->first;
    while (*end)
        end = &(*end)->next;
    *end = channel;
    set->count++;
    return channel;
}

static void tell_failure(ws_sampled_channel *channel) {
    int64_t since = channel->failing_since ? channel->failing_since : channel->found_at;
    tell_once(channel, &channel->told_failure, since, "could not be read", channel->news.failure);
}

static void take_failure(ws_sampled_channel *channel, int64_t time, const ws_reading *reading) {
    channel->failed++;
    snprintf(channel->news.failure, sizeof channel->news.failure, "%s", reading->failure);
    if (!channel->failing_since)
        channel->failing_since = time;
    if (time - channel->failing_since > PASSING_FAILURE)
        tell_failure(channel);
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

void ws_sampled_channel_update(ws_sampled_channel *channel, int64_t time) {
    const ws_device_news *news = &channel->news;
    if (news->details.is_split && !channel->told_split) {
        channel->told_split = true;
        char cause[WS_SENTENCE_BYTES];
        snprintf(cause, sizeof cause, "%s is split by MIG, and its energy is the whole card's",
                 channel->sensor.name);
        ws_channel_set_problem(channel->set,
                               &(ws_sensor_problem){channel->backend->name, cause, ""});
    }
    if (!news->answered && !news->gauged)
        return;
    bool same = channel->announced && channel->written_answered == news->answered &&
                channel->written_described == news->described;
    channel->written_answered = news->answered;
    channel->written_described = news->described;
    if (same)
        return;
    write_record(channel, time);
    /* It may contain others, which then stop counting. */
    WS_EACH_CHANNEL(other, channel->set) {
        if (other->announced && (flags_of(other) ^ other->written.flags) & WS_CHANNEL_UNCOUNTED)
            write_record(other, time);
    }
}

void ws_sampled_channel_take(ws_sampled_channel *channel, int64_t time, const ws_reading *reading,
                             bool slowed) {
    ws_integrator *integrator = &channel->integrator;
    int64_t period = integrator->period;
    if (channel->tried_at && channel->news.answered && !slowed)
        channel->late += (uint64_t)WS_MAX((time - channel->tried_at - period / 2) / period, 0);
    channel->tried_at = time;
    if (!reading->has_counter && !reading->has_power) {
        take_failure(channel, time, reading);
        return;
    }
    channel->failing_since = 0;
    channel->news.failure[0] = 0;
    channel->news.answered = true;
    channel->samples++;
    integrator->range = channel->sensor.range;
    integrator->window = channel->news.details.window;
    ws_sampled_channel_update(channel, time);
    ws_check_stage stage = channel->check.verdict.stage;
    channel->check.may_mend = *channel_count(channel->set) + MOST_SENSORS < WS_MAX_CHANNELS;
    /* Until a sensor is described, its power may not be of the same parts as its counter. */
    if (channel->news.described)
        ws_counter_check_take(&channel->check, time, reading);
    else
        ws_counter_check_pass(&channel->check, time, reading);
    if (integrator->last.time != channel->noted.time || channel->check.verdict.stage != stage)
        note_total(channel);
    /* Only a counter with no power readings beside it has its last point moved later. */
    if (period > LONGEST_HELD && reading->has_power)
        ws_integrator_flush(integrator);
    tell_counter_faults(channel, time);
    if (record_is_stale(channel, time) || channel->check.verdict.stage != stage)
        write_record(channel, time);
}

void ws_channel_set_put_gauges(ws_channel_set *set, int64_t time, ws_gauge_record gauges) {
    gauges.time = (uint64_t)run_time(set, time);
    if (gauges.known)
        put(set, &(ws_record){.kind = WS_RECORD_GAUGES, .gauges = gauges});
}

void ws_sampled_channel_take_gauges(ws_sampled_channel *channel, int64_t time,
                                    ws_gauge_record gauges) {
    channel->news.gauged |= gauges.known != 0;
    ws_sampled_channel_update(channel, time);
    gauges.source = channel->written.id + 1;
    ws_channel_set_put_gauges(channel->set, time, gauges);
}

/* A reader may store a point only once it has the next, however long a slow driver makes that. */
static uint64_t last_surely_stored(const ws_history *totals, int64_t earliest) {
    int64_t settled = ws_history_get(totals, totals->end - 1).time - UNWRITTEN;
    uint64_t least = ws_history_after(totals, earliest - 1);
    return WS_MAX(ws_history_after(totals, settled), least + 2) - 2;
}

void ws_sampled_channel_take_over(ws_sampled_channel *channel, int64_t time) {
    const ws_channel_set *set = channel->set;
    const ws_history *totals = &channel->totals;
    ws_device_news *news = &channel->news;
    bool finished = news->finished;
    news->finished = false;
    channel->unshared = 0;
    if (!news->described)
        news->details = ws_sensor_details_of(&channel->sensor);
    else if (channel->backend->adopt)
        channel->backend->adopt(channel->state, &news->details);
    if (news->verdict.stage != WS_CHECK_RESTING)
        channel->check.verdict = news->verdict;
    if (channel->announced) /* it is no longer followed */
        write_record(channel, time);
    ws_history_point last = {0};
    if (totals->end > totals->first)
        last = ws_history_get(totals, totals->end - 1);
    int64_t earliest = WS_MAX(news->known_since, set->options.origin + set->to_monotonic);
    channel->base = last.total;
    if (!last.time || last.time < earliest) {
        news->known_since = 0;
        return;
    }
    /* The samples begin where the reader before may have stopped storing its own. */
    uint64_t first = finished ? totals->end - 1 : last_surely_stored(totals, earliest);
    channel->base = ws_history_get(totals, first).total;
    channel->stored_since = ws_history_get(totals, first).time - set->to_monotonic;
    channel->integrator.window = news->details.window;
    write_record(channel, time);
    for (uint64_t i = first; i < totals->end; i++) {
        ws_history_point total = ws_history_get(totals, i);
        ws_integrator_point point = {total.time - set->to_monotonic, total.total - channel->base};
        if (i + 1 < totals->end)
            write_sample(channel, point);
        else
            ws_integrator_resume(&channel->integrator, point, &news->handover);
    }
}

void ws_sampled_channel_hangs(ws_sampled_channel *channel) {
    tell_once(channel, &channel->told_hang, channel->busy_since, "stopped answering",
              "a call to its driver hung");
}

bool ws_channel_set_covers_cpu(const ws_channel_set *set) {
    WS_EACH_CHANNEL(channel, set) {
        ws_channel_kind kind = channel->sensor.kind;
        /* One that another process reads may not have answered yet, and we do not wait for it. */
        bool works = channel->news.answered || (channel->follows && !channel->news.failure[0]);
        if (works && !(channel->sensor.flags & WS_CHANNEL_UNCOUNTED) &&
            !channel->backend->estimates &&
            (kind == WS_CHANNEL_CPU || kind == WS_CHANNEL_PLATFORM || is_module(channel)))
            return true;
    }
    return false;
}

static void finish_reading(ws_sampled_channel *channel, int64_t time) {
    ws_integrator *integrator = &channel->integrator;
    if (!channel->announced) {
        /* It is there and never answered, so its energy is missing rather than none. */
        write_record(channel, time);
        integrator->last.time = channel->found_at;
    }
    ws_counter_check_conclude(&channel->check);
    ws_integrator_finish(integrator, time);
    note_total(channel);
    if (channel->samples > 0 && channel->base + integrator->last.microjoules == 0 &&
        integrator->counter.read_at && is_working(channel))
        tell_once(channel, &channel->told_frozen, channel->found_at,
                  "had its energy counter stand still", "it never moved, so its energy is unknown");
}

void ws_channel_set_finish(ws_channel_set *set, int64_t time) {
    WS_EACH_CHANNEL(channel, set) {
        bool unreadable = !channel->news.answered && channel->news.failure[0];
        if (unreadable || (channel->failing_since && time - channel->failing_since > WS_SECOND / 4))
            tell_failure(channel);
        if (unreadable)
            continue;
        if (!channel->follows)
            finish_reading(channel, time);
        write_record(channel, time);
    }
}

void ws_channel_set_free(ws_channel_set *set) {
    while (set->first) {
        ws_sampled_channel *channel = set->first;
        set->first = channel->next;
        free(channel->state);
        free(channel);
    }
}
