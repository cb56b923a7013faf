#include "analysis/tradeoff/tradeoff.h"

#include "analysis/sweep/filter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int order_of(double a, double b) { return (a > b) - (a < b); }

int ws_setting_compare(const ws_setting *a, const ws_setting *b) {
    for (size_t i = 0; i < a->value_count; i++) {
        int order = ws_value_compare(a->values[i], b->values[i]);
        if (order || i + 1 == a->value_count)
            return order;
    }
    if (a->batch_size != b->batch_size)
        return a->batch_size < b->batch_size ? -1 : 1;
    return order_of(fmax(a->limit_watts, -1), fmax(b->limit_watts, -1));
}

/* A total order, so that sums do not depend on the order of the inputs. */
static int compare_trials(const void *left, const void *right) {
    const ws_trial *a = left;
    const ws_trial *b = right;
    int order = ws_setting_compare(&a->setting, &b->setting);
    order = order ? order : b->reached - a->reached;
    order = order ? order : order_of(a->seconds, b->seconds);
    order = order ? order : order_of(a->joules, b->joules);
    return order ? order : strcmp(a->run_id ? a->run_id : "", b->run_id ? b->run_id : "");
}

static int compare_times(const void *left, const void *right) {
    const ws_tradeoff_point *a = *(const ws_tradeoff_point *const *)left;
    const ws_tradeoff_point *b = *(const ws_tradeoff_point *const *)right;
    int order = order_of(a->seconds, b->seconds);
    order = order ? order : order_of(a->joules, b->joules);
    return order ? order : ws_setting_compare(&a->setting, &b->setting);
}

/* The point of the setting that `trials` begins with. A running mean is exact for equal trials,
 * so that equal settings tie. */
static ws_tradeoff_point average(const ws_trial *trials, size_t count) {
    ws_tradeoff_point point = {.setting = trials->setting, .first = trials, .cost = NAN};
    while (point.trials < count &&
           ws_setting_compare(&trials[point.trials].setting, &point.setting) == 0) {
        const ws_trial *trial = &trials[point.trials++];
        point.reached += trial->reached;
        if (trial->setting.batch_size != point.setting.batch_size)
            point.setting.batch_size = 0;
        if (trial->setting.limit_watts != point.setting.limit_watts)
            point.setting.limit_watts = NAN;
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

static bool is_baseline(const ws_setting *setting, const ws_tradeoff_options *options) {
    const ws_value plain[] = {{WS_VALUE_NUMBER, NULL, (double)setting->batch_size},
                              {isnan(setting->limit_watts) ? WS_VALUE_ABSENT : WS_VALUE_NUMBER,
                               NULL, setting->limit_watts}};
    const ws_value *values = setting->value_count ? setting->values : plain;
    bool same = options->baseline_count == (values == plain ? 2 : setting->value_count);
    for (size_t i = 0; same && i < options->baseline_count; i++)
        same = ws_value_is(values[i], ws_value_parse(options->baseline[i]));
    return same;
}

static bool find_saving(ws_tradeoff *tradeoff, const ws_tradeoff_options *options,
                        wattspan_error *error) {
    for (size_t i = 0; i < tradeoff->count; i++)
        if (is_baseline(&tradeoff->points[i].setting, options))
            tradeoff->baseline = &tradeoff->points[i];
    if (!tradeoff->baseline)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "the baseline is not among the inputs: no entry has its %s",
                       tradeoff->keys ? "values, one for each key of --by, in that order"
                                      : "batch size and power limit");
    if (!tradeoff->baseline->reached)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "the baseline never reached the target, so there is no saving over it");
    tradeoff->saving = 1 - tradeoff->least_energy->joules / tradeoff->baseline->joules;
    return true;
}

bool ws_tradeoff_find(ws_tradeoff *tradeoff, ws_trial *trials, size_t count,
                      const ws_tradeoff_options *options, wattspan_error *error) {
    *tradeoff = (ws_tradeoff){.eta = options->eta, .max_watts = options->max_watts, .saving = NAN};
    tradeoff->keys = options->keys && options->keys->count ? options->keys : NULL;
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
    return !options->baseline_count || find_saving(tradeoff, options, error);
}

void ws_tradeoff_free(ws_tradeoff *tradeoff) {
    free(tradeoff->points);
    free(tradeoff->by_time);
    *tradeoff = (ws_tradeoff){0};
}
