#include "analysis/tradeoff/tradeoff.h"

#include <math.h>
#include <stdlib.h>

static int order_of(double a, double b) { return (a > b) - (a < b); }

static int compare_settings(const ws_setting *a, const ws_setting *b) {
    if (a->batch_size != b->batch_size)
        return a->batch_size < b->batch_size ? -1 : 1;
    return order_of(fmax(a->limit_watts, -1), fmax(b->limit_watts, -1));
}

/* A total order, so that sums do not depend on the order of the inputs. */
static int compare_trials(const void *left, const void *right) {
    const ws_trial *a = left;
    const ws_trial *b = right;
    int order = compare_settings(&a->setting, &b->setting);
    order = order ? order : b->reached - a->reached;
    order = order ? order : order_of(a->seconds, b->seconds);
    return order ? order : order_of(a->joules, b->joules);
}

static int compare_times(const void *left, const void *right) {
    const ws_tradeoff_point *a = *(const ws_tradeoff_point *const *)left;
    const ws_tradeoff_point *b = *(const ws_tradeoff_point *const *)right;
    int order = order_of(a->seconds, b->seconds);
    order = order ? order : order_of(a->joules, b->joules);
    return order ? order : compare_settings(&a->setting, &b->setting);
}

/* The point of the setting that `trials` begins with. A running mean is exact for equal trials,
 * so that equal settings tie. */
static ws_tradeoff_point average(const ws_trial *trials, size_t count) {
    ws_tradeoff_point point = {.setting = trials->setting, .cost = NAN};
    while (point.trials < count &&
           compare_settings(&trials[point.trials].setting, &point.setting) == 0) {
        const ws_trial *trial = &trials[point.trials++];
        point.reached += trial->reached;
        if (trial->reached == trials->reached) {
            point.joules += (trial->joules - point.joules) / (double)point.trials;
            point.seconds += (trial->seconds - point.seconds) / (double)point.trials;
        }
    }
    return point;
}

static bool group_trials(ws_tradeoff *tradeoff, ws_trial *trials, size_t count) {
    tradeoff->points = calloc(count, sizeof *tradeoff->points);
    tradeoff->by_time = calloc(count, sizeof *tradeoff->by_time);
    if (!tradeoff->points || !tradeoff->by_time)
        return false;
    qsort(trials, count, sizeof *trials, compare_trials);
    for (size_t next = 0; next < count;) {
        ws_tradeoff_point *point = &tradeoff->points[tradeoff->count++];
        *point = average(trials + next, count - next);
        next += point->trials;
        if (point->reached)
            tradeoff->by_time[tradeoff->reached_count++] = point;
    }
    qsort(tradeoff->by_time, tradeoff->reached_count, sizeof *tradeoff->by_time, compare_times);
    return true;
}

static double highest_watts(const ws_trial *trials, size_t count) {
    double watts = NAN;
    for (size_t i = 0; i < count; i++)
        if (trials[i].setting.limit_watts > 0)
            watts = fmax(watts, trials[i].setting.limit_watts * trials[i].gpus);
    return watts;
}

static void choose(ws_tradeoff *tradeoff) {
    double joules_per_second = tradeoff->eta < 1 ? (1 - tradeoff->eta) * tradeoff->max_watts : 0;
    tradeoff->fastest = tradeoff->least_energy = tradeoff->by_time[0];
    for (size_t i = 0; i < tradeoff->reached_count; i++) {
        ws_tradeoff_point *point = &tradeoff->points[tradeoff->by_time[i] - tradeoff->points];
        if (point->joules < tradeoff->least_energy->joules)
            tradeoff->least_energy = point;
        point->on_front = point->joules == tradeoff->least_energy->joules &&
                          point->seconds == tradeoff->least_energy->seconds;
        point->cost = tradeoff->eta * point->joules + joules_per_second * point->seconds;
        if (!isnan(point->cost) && (!tradeoff->best || point->cost < tradeoff->best->cost))
            tradeoff->best = point;
    }
}

static bool find_saving(ws_tradeoff *tradeoff, const ws_setting *baseline, wattspan_error *error) {
    for (size_t i = 0; i < tradeoff->count; i++)
        if (compare_settings(&tradeoff->points[i].setting, baseline) == 0)
            tradeoff->baseline = &tradeoff->points[i];
    if (!tradeoff->baseline)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "the baseline is not among the inputs: no entry has its batch size and "
                       "power limit");
    if (!tradeoff->baseline->reached)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "the baseline never reached the target, so there is no saving over it");
    tradeoff->saving = 1 - tradeoff->least_energy->joules / tradeoff->baseline->joules;
    return true;
}

bool ws_tradeoff_find(ws_tradeoff *tradeoff, ws_trial *trials, size_t count,
                      const ws_tradeoff_options *options, wattspan_error *error) {
    *tradeoff = (ws_tradeoff){.eta = options->eta, .max_watts = options->max_watts, .saving = NAN};
    if (!(options->eta >= 0 && options->eta <= 1))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "eta must be from 0 to 1");
    if (options->max_watts <= 0 || isinf(options->max_watts))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "the max power must be finite and above 0 W");
    if (count > 0 && !group_trials(tradeoff, trials, count))
        return ws_fail_memory(error);
    if (tradeoff->reached_count == 0)
        return ws_fail(error, WATTSPAN_BAD_INPUT,
                       "no entry reached its target (of %zu), so there is nothing to recommend",
                       count);
    if (isnan(tradeoff->max_watts))
        tradeoff->max_watts = highest_watts(trials, count);
    choose(tradeoff);
    return !options->baseline || find_saving(tradeoff, options->baseline, error);
}

void ws_tradeoff_free(ws_tradeoff *tradeoff) {
    free(tradeoff->points);
    free(tradeoff->by_time);
    *tradeoff = (ws_tradeoff){0};
}
