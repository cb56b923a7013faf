/* Two threads take turns at the deadlines, so a round costs one wake-up. If a call hangs, the other
 * thread still wakes for the next round, and starts more to take over. Nothing ever joins a thread:
 * the last one to let go frees the sampler. */
#include "sensors/sampler.h"

#include "sensors/channel_sharing.h"
#include "sensors/process_gauges.h"
#include "sensors/schedule.h"
#include "support/clock.h"
#include "support/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define START_PATIENCE WS_SECOND
#define STOP_PATIENCE (WS_SECOND / 2)
#define MOST_FOR_LAST_READINGS (10 * WS_SECOND)
#define HELP_AFTER (5 * WS_MILLISECOND)
enum { TURN_TAKERS = 2 };

typedef enum search_stage { SEARCH_DUE, SEARCH_BUSY, SEARCH_DONE } search_stage;

typedef struct backend_search {
    ws_search search; /* first, so that a back end's pointer to it leads here */
    ws_sampler *sampler;
    search_stage stage;
} backend_search;

struct ws_sampler {
    ws_sensor_settings settings;
    pthread_mutex_t lock;
    pthread_cond_t replan; /* the rounds have changed their pace, or are over */
    pthread_cond_t progress;
    ws_channel_set channels;
    ws_schedule schedule;
    backend_search searches[WS_BACKEND_COUNT];
    ws_process_gauges process;
    int64_t process_due; /* INT64_MAX while a thread is at it, or if there are no gauges */
    int64_t tended_at;
    int64_t started_at;
    int64_t next_deadline; /* on CLOCK_MONOTONIC; the first that no thread waits for */
    uint64_t plan;         /* counts the changes of pace */
    double joules;         /* the most that ws_sampler_joules has returned */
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
    ws_process_gauges_close(&sampler->process);
    pthread_cond_destroy(&sampler->replan);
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
    return sampler->schedule.round_gap && !sampler->stopping;
}

static void revise_schedule(ws_sampler *sampler) {
    int64_t gap = sampler->schedule.round_gap;
    ws_schedule_revise(&sampler->schedule, ws_now());
    if (sampler->schedule.round_gap == gap)
        return;
    sampler->next_deadline = ws_system_time(CLOCK_MONOTONIC) + sampler->schedule.round_gap;
    sampler->plan++;
    pthread_cond_broadcast(&sampler->replan);
}

/* Call before anything that may hang. */
static void cover_next_round(ws_sampler *sampler) {
    if (sampler->waiting == 0 && needs_rounds(sampler) && spawn(sampler, take_turns))
        sampler->waiting++;
}

static bool cpu_sensors_are_known(const ws_sampler *sampler) {
    bool known = true;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        known &= !ws_backends[i]->may_cover_cpu || sampler->searches[i].stage == SEARCH_DONE;
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        known &= !channel->backend->may_cover_cpu || channel->tried_at || channel->follows;
    }
    /* A GPU's module may include the CPU. */
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        known &= channel->news.described || channel->follows;
    }
    return known || ws_now() - sampler->started_at > START_PATIENCE / 2;
}

static bool search_is_due(const ws_sampler *sampler, const backend_search *search) {
    return search->stage == SEARCH_DUE && !sampler->stopping &&
           (!search->search.backend->estimates || cpu_sensors_are_known(sampler));
}

static size_t number_of(const backend_search *search) {
    return (size_t)(search - search->sampler->searches);
}

static void run_search(ws_sampler *sampler, backend_search *search) {
    const ws_backend *backend = search->search.backend;
    if (!backend->estimates || !ws_channel_set_covers_cpu(&sampler->channels)) {
        search->stage = SEARCH_BUSY;
        int64_t began = ws_now();
        pthread_mutex_unlock(&sampler->lock);
        backend->search(&search->search);
        pthread_mutex_lock(&sampler->lock);
        ws_schedule_count_startup(&sampler->schedule, number_of(search), ws_now() - began);
    }
    search->stage = SEARCH_DONE;
}

static void run_job(ws_sampler *sampler, ws_scheduled_job job, int64_t now) {
    ws_sampled_channel *channel = job.channel;
    const ws_backend *backend = channel->backend;
    bool slowed = ws_schedule_begin_job(&sampler->schedule, job, now);
    unsigned wanted = ws_counter_check_wants(&channel->check, now);
    ws_reading reading = {0};
    ws_gauge_record gauges = {0};
    ws_sensor sensor;
    if (job.kind == WS_JOB_DESCRIBE) {
        sensor = channel->sensor;
        ws_sensor_set_details(&sensor, &channel->news.details);
    }
    pthread_mutex_unlock(&sampler->lock);
    if (job.kind == WS_JOB_READ)
        reading = backend->read(channel->state, wanted);
    else if (job.kind == WS_JOB_DESCRIBE)
        backend->describe(channel->state, &sensor);
    else
        backend->read_gauges(channel->state, &gauges);
    int64_t time = ws_now();
    pthread_mutex_lock(&sampler->lock);
    ws_schedule_end_job(&sampler->schedule, job, time);
    if (sampler->channels.closed)
        return;
    if (job.kind == WS_JOB_READ) {
        ws_sampled_channel_take(channel, time, &reading, slowed);
    } else if (job.kind == WS_JOB_DESCRIBE) {
        channel->news.details = ws_sensor_details_of(&sensor);
        channel->news.described = true;
        ws_sampled_channel_update(channel, time);
    } else {
        ws_sampled_channel_take_gauges(channel, time, gauges);
    }
    /* Most readings of a counter find it where it was, which is no news. */
    if (job.kind != WS_JOB_READ || channel->unshared < channel->totals.end ||
        channel->failing_since)
        ws_sharing_publish(channel);
}

static void read_process_gauges(ws_sampler *sampler) {
    const ws_schedule *schedule = &sampler->schedule;
    int64_t next = schedule->round_at + WS_GAUGES_EVERY - schedule->round_gap / 2;
    sampler->process_due = INT64_MAX;
    pthread_mutex_unlock(&sampler->lock);
    ws_gauge_record gauges = ws_process_gauges_read(&sampler->process, sampler->settings.run_key);
    pthread_mutex_lock(&sampler->lock);
    sampler->process_due = next;
    ws_channel_set_put_gauges(&sampler->channels, sampler->process.read_at, gauges);
}

static bool do_one_job(ws_sampler *sampler) {
    int64_t now = ws_now();
    ws_scheduled_job job = ws_schedule_next(&sampler->schedule, WS_BACKEND_COUNT, now);
    if (job.channel) {
        cover_next_round(sampler);
        run_job(sampler, job, now);
        return true;
    }
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        if (search_is_due(sampler, &sampler->searches[i])) {
            cover_next_round(sampler);
            run_search(sampler, &sampler->searches[i]);
            return true;
        }
    }
    if (sampler->process_due > sampler->schedule.round_at || sampler->stopping)
        return false;
    cover_next_round(sampler);
    read_process_gauges(sampler);
    return true;
}

static void work(ws_sampler *sampler) {
    while (do_one_job(sampler))
        pthread_cond_broadcast(&sampler->progress);
}

/* One thread for each back end with work that nobody has taken up, as any of them may hang. */
static void call_for_help(ws_sampler *sampler) {
    int jobs = 0;
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        jobs += search_is_due(sampler, &sampler->searches[i]) ||
                ws_schedule_next(&sampler->schedule, i, ws_now()).channel;
    while (sampler->helpers < jobs && spawn(sampler, help))
        sampler->helpers++;
}

static void begin_round(ws_sampler *sampler) {
    int64_t now = ws_now();
    if (now + sampler->schedule.round_gap - sampler->tended_at > WS_GROUP_TENDING) {
        sampler->tended_at = now;
        ws_sharing_tend(&sampler->channels, now, false);
        revise_schedule(sampler);
        WS_EACH_CHANNEL(channel, &sampler->channels) {
            if (ws_schedule_hangs(channel, now))
                ws_sampled_channel_hangs(channel);
        }
    }
    ws_schedule_begin_round(&sampler->schedule, now);
}

/* False if the plan changed before the deadline came. */
static bool await_deadline(ws_sampler *sampler) {
    int64_t gap = sampler->schedule.round_gap;
    int64_t behind = ws_system_time(CLOCK_MONOTONIC) - sampler->next_deadline;
    if (behind >= 0)
        sampler->next_deadline += (behind / gap + 1) * gap;
    struct timespec deadline = ws_timespec(sampler->next_deadline);
    sampler->next_deadline += gap;
    for (uint64_t plan = sampler->plan; plan == sampler->plan;)
        if (pthread_cond_timedwait(&sampler->replan, &sampler->lock, &deadline) != 0)
            return true;
    return false;
}

static void await_round(ws_sampler *sampler) {
    while (needs_rounds(sampler) && !await_deadline(sampler))
        continue;
    sampler->waiting--;
    if (!sampler->stopping)
        begin_round(sampler);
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
    bool has = ws_schedule_has_first_readings(&sampler->schedule);
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++)
        has &= sampler->searches[i].stage == SEARCH_DONE;
    return has;
}

static bool has_last_readings(const ws_sampler *sampler) {
    return ws_schedule_has_last_readings(&sampler->schedule, ws_now());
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
    pthread_mutex_lock(&sampler->lock);
    ws_sampled_channel *channel =
        sampler->stopping
            ? NULL
            : ws_channel_set_add(&sampler->channels, number_of(found_by), sensor,
                                 ws_schedule_period_of(&sampler->schedule, sensor), state, size);
    if (channel) {
        ws_sharing_add(channel, ws_now());
        revise_schedule(sampler);
    }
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
    ws_condition_init(&sampler->replan);
    ws_condition_init(&sampler->progress);
    pthread_mutex_init(&sampler->lock, NULL);
    sampler->channels.options = *options;
    sampler->started_at = ws_now();
    sampler->joules = NAN;
    sampler->process_due = options->gauges ? 0 : INT64_MAX;
    ws_sharing_start(&sampler->channels);
    sampler->schedule =
        (ws_schedule){.channels = &sampler->channels, .period = sampler->settings.period};
    ws_schedule_begin_round(&sampler->schedule, sampler->started_at);
    revise_schedule(sampler);
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        bool wanted = !ws_backends[i]->estimates || options->energy == WATTSPAN_ENERGY_ESTIMATE;
        sampler->searches[i] = (backend_search){
            .search = {ws_backends[i], &sampler->settings, take_sensor, take_problem},
            .sampler = sampler,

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

static double joules_until(ws_sampler *sampler, int64_t time) {
    sampler->joules = fmax(sampler->joules, ws_sharing_joules(&sampler->channels, time));
    return sampler->joules;
}

double ws_sampler_joules(ws_sampler *sampler) {
    if (!sampler)
        return NAN;
    pthread_mutex_lock(&sampler->lock);
    double joules = joules_until(sampler, ws_now());
    pthread_mutex_unlock(&sampler->lock);
    return joules;
}

/* Returns whether any call is still under way. */
static bool take_last_readings(ws_sampler *sampler, int64_t end) {
    ws_sharing_tend(&sampler->channels, end, true);
    sampler->stopping = true;
    sampler->plan++;
    pthread_cond_broadcast(&sampler->replan);
    int64_t cost = ws_schedule_begin_last_round(&sampler->schedule, end);
    await(sampler, has_last_readings, STOP_PATIENCE + WS_MIN(2 * cost, MOST_FOR_LAST_READINGS));
    bool hung = tell_of_unfinished_searches(sampler, "hung, so their energy is missing");
    WS_EACH_CHANNEL(channel, &sampler->channels) {
        hung |= channel->busy_since != 0;
        if (channel->busy_since && ws_now() - channel->busy_since > STOP_PATIENCE / 2)
            ws_sampled_channel_hangs(channel);
    }
    return hung;
}

double ws_sampler_stop(ws_sampler *sampler, int64_t end) {
    if (!sampler)
        return NAN;
    pthread_mutex_lock(&sampler->lock);
    int64_t now = ws_now();
    bool hung = take_last_readings(sampler, now);
    ws_channel_set_finish(&sampler->channels, now);
    double joules = joules_until(sampler, end);
    ws_sharing_leave(&sampler->channels, end);
    sampler->channels.closed = true;
    /* The process may exit next, which a driver that is shutting down would not survive. */
    if ((hung || has_backends_to_close(sampler)) && spawn(sampler, close_backends) && !hung)
        await(sampler, is_closed, STOP_PATIENCE);
    sampler->given_up = true;
    unlock_or_free(sampler);
    return joules;
}
