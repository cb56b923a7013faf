#include "sensors/schedule.h"

#include "support/clock.h"
#include "support/units.h"

#include <stdio.h>

#define NEVER INT64_MAX
#define DESCRIBE_EVERY (5 * WS_SECOND)
#define RETRY_EVERY WS_SECOND /* a sensor that has never answered */
#define HANG_TIME WS_SECOND
#define FIRST_HANG_TIME (5 * WS_SECOND)
#define QUEUE_TIME (20 * WS_MILLISECOND)
#define COUNTER_STEP (100 * WS_MILLISECOND)
enum { QUICK_TRIES = 30, TIMES_USUAL = 5, SLOWED_BEFORE_TELLING = 3 };

/* What never counts, or is no measurement, is read half as often. */
int64_t ws_schedule_period_of(const ws_schedule *schedule, const ws_sensor *sensor) {
    return schedule->period *
           (sensor->flags & (WS_CHANNEL_UNCOUNTED | WS_CHANNEL_ESTIMATED) ? 2 : 1);
}

static int64_t interval_of(const ws_schedule *schedule, const ws_sampled_channel *channel,
                           ws_sensor_job kind) {
    if (kind != WS_JOB_READ)
        return kind == WS_JOB_GAUGES ? WS_GAUGES_EVERY : DESCRIBE_EVERY;
    int64_t period = ws_schedule_period_of(schedule, &channel->sensor);
    bool unreadable = !channel->news.answered && channel->failed >= QUICK_TRIES;
    return unreadable ? WS_MAX(period, RETRY_EVERY) : period;
}

/* A driver's budget goes to the processes of a group by the devices that each reads. */
static void divide_budgets(ws_schedule *schedule) {
    ws_reader_group *group = schedule->channels->group;
    size_t read[WS_BACKEND_COUNT] = {0};
    WS_EACH_CHANNEL(channel, schedule->channels) {
        read[channel->backend_number] += !channel->follows;
    }
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        ws_driver *driver = &schedule->drivers[i];
        size_t by_all = group ? ws_reader_group_count_read(group, i) : 0;
        driver->budget.part = read[i] ? (double)read[i] / (double)WS_MAX(by_all, read[i]) : 0;
        if (!group || !by_all)
            continue;
        int64_t startup = ws_reader_group_add_startup(group, i, 0);
        ws_driver_budget_spend_once(&driver->budget,
                                    (double)(startup - driver->startup_paid) * driver->budget.part);
        driver->startup_paid = startup;
    }
}

void ws_schedule_count_startup(ws_schedule *schedule, size_t backend, int64_t cost) {
    if (schedule->channels->group)
        ws_reader_group_add_startup(schedule->channels->group, backend, cost);
    else
        ws_driver_budget_spend_once(&schedule->drivers[backend].budget, (double)cost);
}

void ws_schedule_revise(ws_schedule *schedule, int64_t now) {
    const ws_channel_set *channels = schedule->channels;
    int64_t shortest = NEVER;
    WS_EACH_CHANNEL(channel, channels) {
        if (channel->follows)
            continue;
        shortest = WS_MIN(shortest, interval_of(schedule, channel, WS_JOB_READ));
        if (channel->due[WS_JOB_GAUGES])
            continue;
        bool gauges = channel->backend->read_gauges && channels->options.gauges;
        channel->due[WS_JOB_GAUGES] = gauges ? now + WS_GAUGES_EVERY * 3 / 4 : NEVER;
        channel->due[WS_JOB_DESCRIBE] = !channel->backend->describe ? NEVER
                                        : channel->news.described   ? now + DESCRIBE_EVERY
                                                                    : 1;
    }
    int64_t longest = channels->group                               ? WS_GROUP_TENDING
                      : channels->first || channels->options.gauges ? WS_GAUGES_EVERY
                                                                    : 0;
    /* Rounds divide the sampling period, so that readings stay evenly spaced. */
    schedule->round_gap =
        shortest == NEVER ? longest : shortest / ((shortest + longest - 1) / longest);
    divide_budgets(schedule);
}

void ws_schedule_begin_round(ws_schedule *schedule, int64_t now) {
    schedule->round_at = now;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        ws_driver_budget_advance(&schedule->drivers[i].budget, now);
}

int64_t ws_schedule_begin_last_round(ws_schedule *schedule, int64_t now) {
    int64_t cost = 0;
    schedule->round_at = now;
    schedule->last_round = true;
    WS_EACH_CHANNEL(channel, schedule->channels) {
        int64_t *due = channel->due;
        /* The power limit may have been changed, which is worth a call only to a quick driver. */
        bool quick = channel->tried_at && channel->usual_cost[WS_JOB_READ] < WS_MILLISECOND;
        bool describe = channel->backend->describe && (quick || !channel->news.described);
        /* The reader before may have read it since this process's end. */
        due[WS_JOB_READ] = channel->integrator.read_at >= now ? NEVER : 0;
        due[WS_JOB_DESCRIBE] = describe ? 1 : NEVER;
        due[WS_JOB_GAUGES] = NEVER;
        cost += channel->usual_cost[WS_JOB_READ];
        cost += channel->busy_since ? channel->usual_cost[channel->busy_with] : 0;
    }
    return cost;
}

static bool is_first(const ws_sampled_channel *channel, ws_sensor_job kind) {
    return kind == WS_JOB_READ ? !channel->tried_at
                               : kind == WS_JOB_DESCRIBE && !channel->news.described;
}

ws_scheduled_job ws_schedule_next(ws_schedule *schedule, size_t backend, int64_t now) {
    ws_scheduled_job next = {0};
    int64_t earliest = schedule->round_at + 1;
    WS_EACH_CHANNEL(channel, schedule->channels) {
        ws_driver *driver = &schedule->drivers[channel->backend_number];
        if (channel->follows || channel->busy_since || schedule->channels->closed ||
            now < driver->blocked_until ||
            (backend != WS_BACKEND_COUNT && backend != channel->backend_number))
            continue;
        for (ws_sensor_job kind = 0; kind < WS_JOBS; kind++) {
            if (channel->due[kind] >= earliest)
                continue;
            if (schedule->last_round || is_first(channel, kind) ||
                ws_driver_budget_allows(&driver->budget, kind != WS_JOB_READ)) {
                next = (ws_scheduled_job){channel, kind};
                earliest = channel->due[kind];
            } else if (kind == WS_JOB_READ) {
                driver->refused_at = now;
            }
        }
    }
    return next;
}

static void tell_if_slow(ws_schedule *schedule, ws_sampled_channel *channel) {
    ws_driver *driver = &schedule->drivers[channel->backend_number];
    if (channel->slowed_readings < SLOWED_BEFORE_TELLING || driver->told_slow)
        return;
    driver->told_slow = true;
    char cause[WS_SENTENCE_BYTES];
    snprintf(cause, sizeof cause,
             "The %s driver is slow: a reading takes %s. Its sensors are read less often, to keep "
             "the time inside it under 10%%, so short timers' joules are coarser",
             channel->backend->name,
             ws_show_seconds(ws_seconds(channel->usual_cost[WS_JOB_READ])).text);
    ws_channel_set_problem(schedule->channels,
                           &(ws_sensor_problem){channel->backend->name, cause, ""});
}

/* Tells the integrator how far apart the readings are meant to be. Returns whether that is further
 * than the sampling period. */
static bool set_pace(ws_schedule *schedule, ws_sampled_channel *channel, int64_t now) {
    const ws_driver *driver = &schedule->drivers[channel->backend_number];
    int64_t period = ws_schedule_period_of(schedule, &channel->sensor);
    int64_t cost = channel->usual_cost[WS_JOB_READ];
    int64_t read_at = WS_MAX(channel->tried_at, channel->integrator.read_at);
    bool slowed = read_at && (driver->refused_at >= read_at || cost > period / 2 ||
                              (!channel->tried_at && channel->news.pace > period));
    int64_t interval = slowed ? now - read_at + cost : 0;
    /* It comes down gradually, as a paced interval varies. */
    int64_t eased = channel->integrator.period * 3 / 4;
    channel->news.pace = channel->integrator.period = WS_MAX(period, WS_MAX(interval, eased));
    channel->slowed_readings = interval > 3 * COUNTER_STEP / 2 ? channel->slowed_readings + 1 : 0;
    tell_if_slow(schedule, channel);
    return slowed;
}

bool ws_schedule_begin_job(ws_schedule *schedule, ws_scheduled_job job, int64_t now) {
    ws_sampled_channel *channel = job.channel;
    int64_t interval = interval_of(schedule, channel, job.kind);
    int64_t early = WS_MIN(interval, schedule->round_gap) / 2;
    channel->due[job.kind] = schedule->last_round ? NEVER : schedule->round_at + interval - early;
    channel->busy_since = now;
    channel->busy_with = job.kind;
    schedule->drivers[channel->backend_number].blocked_until =
        now + QUEUE_TIME + TIMES_USUAL * channel->usual_cost[job.kind];
    return job.kind == WS_JOB_READ && set_pace(schedule, channel, now);
}

void ws_schedule_end_job(ws_schedule *schedule, ws_scheduled_job job, int64_t now) {
    ws_sampled_channel *channel = job.channel;
    ws_driver *driver = &schedule->drivers[channel->backend_number];
    /* Calls that waited inside the driver together pay for that time once. */
    int64_t cost = WS_MAX(now - WS_MAX(channel->busy_since, driver->returned_at), 0);
    driver->returned_at = WS_MAX(now, driver->returned_at);
    ws_driver_budget_spend(&driver->budget, job.kind != WS_JOB_READ, cost,
                           &channel->usual_cost[job.kind]);
    /* A reading that waits behind a slow job of another kind is put off, and not late. */
    if (job.kind != WS_JOB_READ && now - channel->busy_since > schedule->period / 4)
        driver->refused_at = now;
    driver->blocked_until = 0;
    channel->busy_since = 0;
}

bool ws_schedule_hangs(const ws_sampled_channel *channel, int64_t now) {
    if (!channel->busy_since)
        return false;
    /* Other jobs make several calls, which are each about as slow as a reading's. */
    int64_t reading = channel->usual_cost[WS_JOB_READ];
    int64_t usual = channel->busy_with == WS_JOB_READ ? reading : 4 * reading;
    int64_t longest = usual ? WS_MAX(HANG_TIME, TIMES_USUAL * usual) : FIRST_HANG_TIME;
    return now - channel->busy_since > longest;
}

bool ws_schedule_has_first_readings(const ws_schedule *schedule) {
    WS_EACH_CHANNEL(channel, schedule->channels) {
        if (!channel->follows && (!channel->tried_at || !channel->news.described))
            return false;
    }
    return true;
}

bool ws_schedule_has_last_readings(const ws_schedule *schedule, int64_t now) {
    WS_EACH_CHANNEL(channel, schedule->channels) {
        bool due = channel->due[WS_JOB_READ] != NEVER || channel->due[WS_JOB_DESCRIBE] != NEVER;
        if (!channel->follows && (due || channel->busy_since) && !ws_schedule_hangs(channel, now))
            return false;
    }
    return true;
}
