/* Two threads take turns at the deadlines, so a round costs one wake-up. If a call hangs, the other
 * thread still wakes for the next round, and starts more to take over. Nothing ever joins a thread:
 * the last one to let go frees the sampler. */
#include "sensors/sampler.h"

#include "sensors/channel_records.h"
#include "support/clock.h"
#include "support/system.h"

#include <stdio.h>
#include <stdlib.h>

#define START_PATIENCE WS_SECOND
#define STOP_PATIENCE (WS_SECOND / 2)
#define HANG_TIME WS_SECOND
#define HELP_AFTER (5 * WS_MILLISECOND)
#define DESCRIBE_EVERY (5 * WS_SECOND)
enum { TURN_TAKERS = 2 };

typedef enum search_stage { SEARCH_DUE, SEARCH_BUSY, SEARCH_DONE } search_stage;

typedef struct backend_search {
    ws_search search; /* first, so that a back end's pointer to it leads here */
    ws_sampler *sampler;
    const ws_backend *backend;
    search_stage stage;
} backend_search;

struct ws_sampler {
    ws_sensor_settings settings;
    pthread_mutex_t lock;
    pthread_cond_t stop_asked;
    pthread_cond_t progress;
    ws_channel_set channels;
    backend_search searches[WS_BACKEND_COUNT];
    int64_t started_at;
    int64_t next_deadline; /* on CLOCK_MONOTONIC; the first that no thread waits for */
    uint64_t round;
    int threads;
    int waiting; /* threads that wait for a deadline, or are about to */
    int helpers; /* threads that were started to work and have not begun */
    bool stopping;
    bool closed;   /* the back ends */
    bool given_up; /* by the caller */
};

static void *take_turns(void *argument);
static void *help(void *argument);

static bool spawn(ws_sampler *sampler, void *(*main)(void *)) {
    pthread_t thread;
    if (!ws_thread_start(&thread, "wattspan-sensor", main, sampler))
        return false;
    pthread_detach(thread);
    sampler->threads++;
    return true;
}

static void unlock_or_free(ws_sampler *sampler) {
    bool last = sampler->given_up && sampler->threads == 0;
    pthread_mutex_unlock(&sampler->lock);
    if (!last)
        return;
    ws_channel_set_free(&sampler->channels);
    pthread_cond_destroy(&sampler->stop_asked);
    pthread_cond_destroy(&sampler->progress);
    pthread_mutex_destroy(&sampler->lock);
    free(sampler);
}

static void *end_thread(ws_sampler *sampler) {
    sampler->threads--;
    pthread_cond_broadcast(&sampler->progress);
    unlock_or_free(sampler);
    return NULL;
}

static bool needs_rounds(const ws_sampler *sampler) {
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        if (!channel->retired)
            return !sampler->stopping;
    }
    return false;
}

/* Call before anything that may hang. */
static void cover_next_round(ws_sampler *sampler) {
    if (sampler->waiting == 0 && needs_rounds(sampler) && spawn(sampler, take_turns))
        sampler->waiting++;
}

/* What never counts, or is no measurement, is read half as often. */
static uint64_t rounds_between_readings(const ws_sensor *sensor) {
    return sensor->flags & (WS_CHANNEL_UNCOUNTED | WS_CHANNEL_ESTIMATED) ? 2 : 1;
}

static bool is_due(const ws_sampler *sampler, const ws_sampled_channel *channel) {
    bool at_once = sampler->stopping || channel->round == 0;
    uint64_t rounds = at_once ? 1 : rounds_between_readings(&channel->sensor);
    return !channel->busy_since && !channel->retired && !sampler->channels.closed &&
           channel->round + rounds <= sampler->round;
}

static bool cpu_sensors_are_known(const ws_sampler *sampler) {
    bool known = true;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        known &= !ws_backends[i]->may_cover_cpu || sampler->searches[i].stage == SEARCH_DONE;
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        known &= !channel->backend->may_cover_cpu || channel->tried_at;
    }
    return known || ws_now() - sampler->started_at > START_PATIENCE / 2;
}

static bool search_is_due(const ws_sampler *sampler, const backend_search *search) {
    return search->stage == SEARCH_DUE && !sampler->stopping &&
           (!search->backend->estimates || cpu_sensors_are_known(sampler));
}

static void run_search(ws_sampler *sampler, backend_search *search) {
    if (!search->backend->estimates || !ws_channel_set_covers_cpu(&sampler->channels)) {
        search->stage = SEARCH_BUSY;
        pthread_mutex_unlock(&sampler->lock);
        search->backend->search(&search->search);
        pthread_mutex_lock(&sampler->lock);
    }
    search->stage = SEARCH_DONE;
}

static void read_channel(ws_sampler *sampler, ws_sampled_channel *channel) {
    channel->round = sampler->round;
    channel->busy_since = ws_now();
    bool describe = channel->backend->describe &&
                    (sampler->stopping || !channel->described_at ||
                     channel->busy_since - channel->described_at > DESCRIBE_EVERY);
    ws_sensor sensor = channel->sensor;
    pthread_mutex_unlock(&sampler->lock);
    if (describe)
        channel->backend->describe(channel->state, &sensor);
    ws_reading reading = channel->backend->read(channel->state, WS_READ_COUNTER | WS_READ_POWER);
    int64_t time = ws_now();
    pthread_mutex_lock(&sampler->lock);
    if (describe) {
        channel->sensor = sensor;
        channel->described_at = time;
    }
    channel->busy_since = 0;
    ws_sampled_channel_take(channel, time, &reading);
}

static bool do_one_job(ws_sampler *sampler) {
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        if (is_due(sampler, channel)) {
            cover_next_round(sampler);
            read_channel(sampler, channel);
            return true;
        }
    }
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        if (search_is_due(sampler, &sampler->searches[i])) {
            cover_next_round(sampler);
            run_search(sampler, &sampler->searches[i]);
            return true;
        }
    }
    return false;
}

static void work(ws_sampler *sampler) {
    while (do_one_job(sampler))
        pthread_cond_broadcast(&sampler->progress);
}

/* One thread for each job that nobody has taken up, as any of them may hang. */
static void call_for_help(ws_sampler *sampler) {
    int jobs = 0;
    WS_EACH_CHANNEL(channel, &sampler->channels) { jobs += is_due(sampler, channel); }
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        jobs += search_is_due(sampler, &sampler->searches[i]);
    while (sampler->helpers < jobs && spawn(sampler, help))
        sampler->helpers++;
}

static bool hangs(const ws_sampled_channel *channel) {
    return channel->busy_since && ws_now() - channel->busy_since > HANG_TIME;
}

static void await_round(ws_sampler *sampler) {
    int64_t period = sampler->settings.period;
    int64_t behind = ws_system_time(CLOCK_MONOTONIC) - sampler->next_deadline;
    if (behind >= 0)
        sampler->next_deadline += (behind / period + 1) * period;
    struct timespec deadline = ws_timespec(sampler->next_deadline);
    sampler->next_deadline += period;
    while (!sampler->stopping &&
           pthread_cond_timedwait(&sampler->stop_asked, &sampler->lock, &deadline) == 0)
        continue;
    sampler->waiting--;
    if (sampler->stopping)
        return;
    call_for_help(sampler); /* with what the last round has left undone */
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        if (hangs(channel))
            ws_sampled_channel_hangs(channel);
    }
    sampler->round++;
}

static void *work_rounds(ws_sampler *sampler) {
    work(sampler);
    while (sampler->waiting < TURN_TAKERS && needs_rounds(sampler)) {
        sampler->waiting++;
        await_round(sampler);
        work(sampler);
    }
    return end_thread(sampler);
}

static void *take_turns(void *argument) {
    ws_sampler *sampler = argument;
    pthread_mutex_lock(&sampler->lock);
    await_round(sampler);
    return work_rounds(sampler);
}

static void *help(void *argument) {
    ws_sampler *sampler = argument;
    pthread_mutex_lock(&sampler->lock);
    sampler->helpers--;
    return work_rounds(sampler);
}

static void *close_backends(void *argument) {
    ws_sampler *sampler = argument;
    pthread_mutex_lock(&sampler->lock);
    while (sampler->threads > 1)
        pthread_cond_wait(&sampler->progress, &sampler->lock);
    pthread_mutex_unlock(&sampler->lock);
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        if (sampler->searches[i].search.shared)
            ws_backends[i]->close(sampler->searches[i].search.shared);
    pthread_mutex_lock(&sampler->lock);
    sampler->closed = true;
    return end_thread(sampler);
}

static void await(ws_sampler *sampler, bool (*reached)(const ws_sampler *), int64_t patience) {
    int64_t now = ws_system_time(CLOCK_MONOTONIC);
    for (int64_t end = now + patience; now < end; now = ws_system_time(CLOCK_MONOTONIC)) {
        struct timespec pause = ws_timespec(now + HELP_AFTER);
        while (!reached(sampler) &&
               pthread_cond_timedwait(&sampler->progress, &sampler->lock, &pause) == 0)
            continue;
        if (reached(sampler))
            return;
        call_for_help(sampler);
    }
}

static bool has_first_readings(const ws_sampler *sampler) {
    bool has = true;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        has &= sampler->searches[i].stage == SEARCH_DONE;
    WS_EACH_CHANNEL(channel, &sampler->channels) { has &= channel->tried_at != 0; }
    return has;
}

static bool has_last_readings(const ws_sampler *sampler) {
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        if (is_due(sampler, channel) || (channel->busy_since && !hangs(channel)))
            return false;
    }
    return true;
}

static bool has_backends_to_close(const ws_sampler *sampler) {
    bool has = false;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        has |= sampler->searches[i].search.shared != NULL;
    return has;
}

static bool is_closed(const ws_sampler *sampler) { return sampler->closed; }

static void take_sensor(ws_search *search, const ws_sensor *sensor, const void *state,
                        size_t size) {
    const backend_search *found_by = (backend_search *)search;
    ws_sampler *sampler = found_by->sampler;
    int64_t period = sampler->settings.period * (int64_t)rounds_between_readings(sensor);
    pthread_mutex_lock(&sampler->lock);
    ws_channel_set_add(&sampler->channels, found_by->backend, sensor, period, state, size);
    cover_next_round(sampler);
    pthread_mutex_unlock(&sampler->lock);
}

static void take_problem(ws_search *search, const ws_sensor_problem *problem) {
    ws_sampler *sampler = ((backend_search *)search)->sampler;
    pthread_mutex_lock(&sampler->lock);
    ws_channel_set_problem(&sampler->channels, problem);
    pthread_mutex_unlock(&sampler->lock);
}

/* Returns whether any search is still under way. */
static bool tell_of_unfinished_searches(ws_sampler *sampler, const char *what) {
    bool any = false;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        if (sampler->searches[i].stage != SEARCH_BUSY)
            continue;
        char cause[WS_SENTENCE_BYTES];
        snprintf(cause, sizeof cause, "The look for %s sensors %s", ws_backends[i]->name, what);
        ws_channel_set_problem(&sampler->channels,
                               &(ws_sensor_problem){ws_backends[i]->name, cause, ""});
        any = true;
    }
    return any;
}

static ws_sampler *new_sampler(const ws_sampler_options *options) {
    ws_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return NULL;
    ws_sensor_settings_read(&sampler->settings, options->watts_per_core, options->run_id);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&sampler->stop_asked, &monotonic);
    pthread_cond_init(&sampler->progress, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&sampler->lock, NULL);
    sampler->channels.options = *options;
    sampler->started_at = ws_now();
    sampler->next_deadline = ws_system_time(CLOCK_MONOTONIC) + sampler->settings.period;
    sampler->round = 1;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        bool wanted = !ws_backends[i]->estimates || options->energy == WATTSPAN_ENERGY_ESTIMATE;
        sampler->searches[i] = (backend_search){
            .search = {ws_backends[i], &sampler->settings, take_sensor, take_problem},
            .sampler = sampler,
            .backend = ws_backends[i],
            .stage = wanted ? SEARCH_DUE : SEARCH_DONE};
    }
    return sampler;
}

ws_sampler *ws_sampler_start(const ws_sampler_options *options) {
    ws_clock_init();
    ws_sampler *sampler = new_sampler(options);
    if (!sampler)
        return NULL;
    pthread_mutex_lock(&sampler->lock);
    if (sampler->settings.mistake[0])
        ws_channel_set_problem(&sampler->channels,
                               &(ws_sensor_problem){"sampler", sampler->settings.mistake, ""});
    if (!spawn(sampler, help)) {
        sampler->given_up = true;
        unlock_or_free(sampler);
        return NULL;
    }
    sampler->helpers++;
    await(sampler, has_first_readings, START_PATIENCE);
    tell_of_unfinished_searches(sampler, "got no answer within 1 s, so the run began without them");
    pthread_mutex_unlock(&sampler->lock);
    return sampler;
}

void ws_sampler_stop(ws_sampler *sampler) {
    if (!sampler)
        return;
    pthread_mutex_lock(&sampler->lock);
    int64_t end = ws_now();
    sampler->stopping = true;
    sampler->round++;
    pthread_cond_broadcast(&sampler->stop_asked);
    await(sampler, has_last_readings, STOP_PATIENCE);
    bool hung = tell_of_unfinished_searches(sampler, "hung, so their energy is missing");
    WS_EACH_CHANNEL(channel, &sampler->channels) { hung |= channel->busy_since != 0; }
    ws_channel_set_close(&sampler->channels, end);
    /* The process may exit next, which a driver that is shutting down would not survive. */
    if ((hung || has_backends_to_close(sampler)) && spawn(sampler, close_backends) && !hung)
        await(sampler, is_closed, STOP_PATIENCE);
    sampler->given_up = true;
    unlock_or_free(sampler);
}
