#include "record/metrics.h"

#include "record/timer.h"

#include <math.h>

static void put_entry(ws_buffer *entries, const char *name, double value) {
    ws_buffer_append(entries, &value, sizeof value);
    ws_buffer_append(entries, name, strlen(name) + 1);
}

/* A timer may have many places. */
static void move_time_to_timers(wattspan_run *run) {
    ws_places *places = run->tracks.places;
    pthread_mutex_lock(&ws_names_lock);
    for (uint32_t id = 1; id <= places->last; id++) {
        ws_place *place = &places->items[id];
        if (place->unreported && place->depth)
            run->timers[place->timer]->unreported += atomic_exchange(&place->unreported, 0);
    }
    pthread_mutex_unlock(&ws_names_lock);
}

static void take_timers(wattspan_run *run, ws_buffer *entries) {
    for (wattspan_timer *timer = run->newest_timer; timer; timer = timer->older) {
        if (timer->unreported)
            put_entry(entries, timer->name, ws_seconds(timer->unreported));
        timer->unreported = 0;
    }
}

static bool is_replaced(const ws_units *units, const ws_unit *unit) {
    const ws_unit *users =
        unit->flags & WS_UNIT_AUTOMATIC ? ws_units_find(units, unit->name, 0) : NULL;
    return users && users->time;
}

static void take_work(ws_units *units, ws_buffer *entries) {
    for (uint32_t id = 0; id < units->count; id++) {
        ws_unit *unit = units->items[id];
        double before = unit->reported.total;
        if (ws_unit_catch_up(unit, &unit->reported) && !is_replaced(units, unit))
            put_entry(entries, unit->name, unit->reported.total - before);
    }
}

static double take_joules(wattspan_run *run) {
    ws_metrics *metrics = &run->metrics;
    ws_sampler *sampler = run->sampler;
    double total = metrics->stopped_joules + (sampler ? ws_sampler_joules(sampler) : 0);
    double joules = total - metrics->reported_joules;
    if (!(joules > 0))
        return NAN;
    metrics->reported_joules = total;
    return joules;
}

/* With the drain's lock. */
static bool take(wattspan_run *run, ws_interval *interval) {
    ws_metrics *metrics = &run->metrics;
    /* While another thread finishes the run, all goes to the last interval. */
    if (metrics->ended ? metrics->reported_until == INT64_MAX : run->drain.stopping)
        return false;
    if (!metrics->ended) {
        ws_drain_catch_up(run);
        move_time_to_timers(run);
    }
    int64_t now = metrics->ended ? metrics->end : ws_now() - run->tracks.origin;
    interval->nanoseconds = WS_MAX(now - metrics->reported_until, 0);
    metrics->reported_until = metrics->ended ? INT64_MAX : WS_MAX(now, metrics->reported_until);
    take_timers(run, &interval->timer_seconds);
    take_work(&run->units, &interval->work);
    interval->joules = take_joules(run);
    return true;
}

bool ws_metrics_take(wattspan_run *run, ws_interval *interval) {
    *interval = (ws_interval){.joules = NAN};
    if (run->state == WS_RUN_FORKED)
        return false;
    pthread_mutex_lock(&run->drain.lock);
    bool taken = take(run, interval);
    pthread_mutex_unlock(&run->drain.lock);
    return taken;
}

void ws_interval_free(ws_interval *interval) {
    ws_buffer_free(&interval->timer_seconds);
    ws_buffer_free(&interval->work);
}

void ws_metrics_stop_sampler(wattspan_run *run, int64_t end) {
    pthread_mutex_lock(&run->drain.lock);
    ws_sampler *sampler = atomic_exchange(&run->sampler, NULL);
    pthread_mutex_unlock(&run->drain.lock);
    double joules = sampler ? ws_sampler_stop(sampler, end) : NAN;
    pthread_mutex_lock(&run->drain.lock);
    run->metrics.stopped_joules += isnan(joules) ? 0 : joules;
    pthread_mutex_unlock(&run->drain.lock);
}

void ws_metrics_end(wattspan_run *run, int64_t end) {
    pthread_mutex_lock(&run->drain.lock);
    move_time_to_timers(run);
    run->metrics.end = end;
    run->metrics.ended = true;
    pthread_mutex_unlock(&run->drain.lock);
}
