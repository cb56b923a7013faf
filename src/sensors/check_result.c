/* The counter's first and last value in each fast phase cut the check into segments, read fast and
 * left alone by turns. A segment's rate is the counter's growth over the integral of the power, so
 * that the load may vary; with no power readings it is the growth over the time. The scatter of the
 * rates says how far their means can be trusted. */
#include "sensors/check_result.h"

#include "sensors/cadence.h"
#include "sensors/counter_limits.h"
#include "stats/statistics.h"
#include "support/buffer.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

#define STANDARD_ERRORS 3.5 /* noise alone passes this in about 1% of checks */
enum { MOST_SEGMENTS = 32 };

/* Loops over `reading`: each call for the counter, or for the power, that gave a value. */
#define EACH_VALUE(checked, counter) \
    for (const ws_check_reading *reading = (checked)->readings; \
         reading != (checked)->readings + (checked)->count; reading++) \
        if (reading->of_counter == (counter) && !reading->failure)

typedef struct counter_point {
    int64_t time;  /* when the counter took the value */
    double joules; /* since the first reading or the last reset */
    unsigned resets;
} counter_point;

typedef struct segments {
    double joules[MOST_SEGMENTS];
    double expected[MOST_SEGMENTS]; /* joules by the power, or seconds */
    double seconds;                 /* of them all */
    size_t count;
} segments;

/* Whether most calls for it gave a value, to the very end. */
static bool offers(const ws_checked_sensor *checked, bool counter) {
    size_t calls = 0;
    size_t values = 0;
    bool in_burst = false;
    for (size_t i = 0; i < checked->count; i++) {
        const ws_check_reading *reading = &checked->readings[i];
        if (reading->of_counter != counter)
            continue;
        in_burst |= reading->phase == WS_PHASE_BURST && !reading->failure;
        calls += reading->phase != WS_PHASE_BURST;
        values += reading->phase != WS_PHASE_BURST && !reading->failure;
    }
    return in_burst && 2 * values > calls;
}

static double median_call(const ws_checked_sensor *checked, bool counter) {
    double *seconds = malloc((checked->count + 1) * sizeof *seconds);
    size_t count = 0;
    EACH_VALUE(checked, counter) {
        if (seconds && reading->phase != WS_PHASE_BURST)
            seconds[count++] = ws_seconds(reading->call);
    }
    double median = count ? ws_quantile(seconds, count, 0.5) : NAN;
    free(seconds);
    return median;
}

/* The usual time between changes of the value, or 0. A power that swings between two levels tells
 * of the load and not of the sensor, so a return to the earlier level ends no interval. */
static int64_t update_period(const ws_checked_sensor *checked, bool counter, bool in_burst) {
    ws_cadence cadence = {0};
    const ws_check_reading *before = NULL;
    double earlier_watts = NAN;
    EACH_VALUE(checked, counter) {
        if ((reading->phase == WS_PHASE_BURST) != in_burst)
            continue;
        if (!before || before->turn != reading->turn) {
            ws_cadence_interrupt(&cadence);
        } else if (counter && reading->microjoules > before->microjoules) {
            ws_cadence_changed(&cadence, reading->time);
        } else if (!counter && reading->watts != before->watts) {
            if (reading->watts == earlier_watts)
                ws_cadence_interrupt(&cadence);
            ws_cadence_changed(&cadence, reading->time);
            earlier_watts = before->watts;
        }
        before = reading;
    }
    return cadence.period;
}

/* The burst sees periods too short for the fast phases, and too few of any other. */
static int64_t best_update_period(const ws_checked_sensor *checked, bool counter) {
    int64_t usual = update_period(checked, counter, false);
    int64_t finer = update_period(checked, counter, true);
    return finer && finer < 40 * WS_MILLISECOND && (finer < usual || !usual) ? finer : usual;
}

/* A reading stands for the time since the one before. On average it is half an update period old,
 * and a mean tells of the middle of its window. */
static double joules_by_power(const ws_checked_sensor *checked, int64_t period, int64_t start,
                              int64_t end) {
    double joules = 0;
    double watts = 0;
    EACH_VALUE(checked, false) {
        int64_t until = WS_MIN(reading->time - (checked->sensor.window + period) / 2, end);
        watts = reading->watts;
        if (until > start) {
            joules += watts * ws_seconds(until - start);
            start = until;
        }
    }
    return joules + watts * ws_seconds(end - start);
}

/* A small fall is energy that a reading took away. */
static void follow_counter(counter_point *point, uint64_t before, uint64_t value, uint64_t range) {
    if (value >= before)
        point->joules += (double)(value - before) * 1e-6;
    else if (before <= range && before - value > range / 2)
        point->joules += (double)(range - before + value) * 1e-6;
    else if (value < before / 2)
        point->resets++;
    else
        point->joules -= (double)(before - value) * 1e-6;
}

/* Two points for each fast phase. A counter that steps is stale by up to its period, so a value is
 * timed by the step that brought it, which for the first is a period before the next step. */
static size_t find_points(const ws_checked_sensor *checked, int64_t period,
                          counter_point points[MOST_SEGMENTS]) {
    size_t count = 0;
    counter_point latest = {0};
    const ws_check_reading *before = NULL;
    bool has_stepped = false;
    EACH_VALUE(checked, true) {
        bool begins = !before || before->turn != reading->turn;
        if (reading->phase != WS_PHASE_FAST || (begins && count + 2 > MOST_SEGMENTS))
            break;
        if (before)
            follow_counter(&latest, before->microjoules, reading->microjoules,
                           checked->sensor.range);
        if (begins) {
            latest.time = reading->time - period / 2;
            points[count] = latest;
            count += 2;
            has_stepped = false;
        } else if (reading->microjoules > before->microjoules) {
            latest.time = reading->time - WS_MIN(reading->time - before->time, period) / 2;
            int64_t *first = &points[count - 2].time;
            if (!has_stepped)
                *first = WS_MIN(latest.time - period, *first + period / 2);
            has_stepped = true;
        }
        points[count - 1] = latest;
        before = reading;
    }
    return count;
}

static void cut_segments(const ws_checked_sensor *checked, int64_t period, bool has_power,
                         segments *fast, segments *alone) {
    counter_point points[MOST_SEGMENTS];
    size_t count = find_points(checked, period, points);
    for (size_t i = 1; i < count; i++) {
        const counter_point *start = &points[i - 1];
        const counter_point *end = &points[i];
        if (end->time <= start->time || end->resets != start->resets)
            continue;
        double expected = has_power ? joules_by_power(checked, period, start->time, end->time)
                                    : ws_seconds(end->time - start->time);
        segments *kind = i % 2 ? fast : alone;
        kind->joules[kind->count] = end->joules - start->joules;
        kind->expected[kind->count] = expected;
        kind->count += expected > 0;
        kind->seconds += ws_seconds(end->time - start->time);
    }
}

static double sum_of(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

/* NAN with too few segments. */
static ws_estimate rate_of(const segments *kind) {
    double expected = sum_of(kind->expected, kind->count);
    double rate = sum_of(kind->joules, kind->count) / expected;
    double squares = 0;
    for (size_t i = 0; i < kind->count; i++)
        squares += pow(kind->joules[i] - rate * kind->expected[i], 2);
    double count = (double)kind->count;
    return (ws_estimate){rate, count > 1 ? sqrt(squares * count / (count - 1)) / expected : NAN};
}

/* A step is timed only to within the gap between two readings. That error can be the same at every
 * cut, and then does not show as scatter. Returns the most that it does to the ratio of the rates.
 */
static double timing_error(const ws_checked_sensor *checked, int64_t period, const segments *fast,
                           const segments *alone) {
    if (fast->count == 0)
        return 0;
    double readings = 0;
    EACH_VALUE(checked, true) { readings += reading->phase == WS_PHASE_FAST; }
    double gap = fmin(fast->seconds / readings, ws_seconds(period));
    return gap * ((double)fast->count / fast->seconds + (double)alone->count / alone->seconds);
}

static bool counter_moves(const ws_checked_sensor *checked) {
    const ws_check_reading *before = NULL;
    EACH_VALUE(checked, true) {
        if (before && reading->microjoules > before->microjoules)
            return true;
        before = reading;
    }
    return false;
}

static void judge_counter(const ws_checked_sensor *checked, int64_t period, bool has_power,
                          ws_check_result *result) {
    segments fast = {.count = 0};
    segments alone = {.count = 0};
    cut_segments(checked, period, has_power, &fast, &alone);
    ws_estimate when_alone = rate_of(&alone);
    /* A counter that stands still whenever it is read fast leaves no fast segment. */
    ws_estimate when_fast = fast.count ? rate_of(&fast) : (ws_estimate){period ? NAN : 0, 0};
    double kept = when_alone.value > 0 ? fmax(when_fast.value, 0) / when_alone.value : NAN;
    /* The errors add up, as what a cut wrongly takes from one rate it gives to the other. */
    double error = (when_fast.error + kept * when_alone.error) / when_alone.value;
    double margin = STANDARD_ERRORS * error + kept * timing_error(checked, period, &fast, &alone);
    bool disturbed = kept + margin < WS_LEAST_COUNTER_KEPT;

    /* Over the whole check the errors at the cuts cancel, so that figure is the better one unless
     * the fast phases have lowered it. */
    double overall = (sum_of(fast.joules, fast.count) + sum_of(alone.joules, alone.count)) /
                     (sum_of(fast.expected, fast.count) + sum_of(alone.expected, alone.count));
    bool low = has_power && overall < WS_LEAST_COUNTER_OVER_POWER;
    result->counter_kept = kept;
    if (has_power)
        result->counter_over_power = disturbed || low ? when_alone.value : overall;
    if (!counter_moves(checked))
        result->outcome = WS_CHECK_FROZEN;
    else if (low && when_alone.value < WS_LEAST_COUNTER_OVER_POWER)
        result->outcome = WS_CHECK_BELOW_POWER;
    else if (disturbed)
        result->outcome = WS_CHECK_DISTURBED;
    else if (!(kept >= WS_LEAST_COUNTER_OVER_POWER))
        result->outcome = WS_CHECK_UNSURE;
}

ws_check_result ws_check_result_of(const ws_checked_sensor *checked) {
    bool has_counter = offers(checked, true);
    bool has_power = offers(checked, false);
    int64_t period = best_update_period(checked, has_counter);
    ws_check_result result = {.counter_call_seconds = median_call(checked, true),
                              .power_call_seconds = median_call(checked, false),
                              .update_seconds = period ? ws_seconds(period) : NAN,
                              .counter_kept = NAN,
                              .counter_over_power = NAN};
    for (size_t i = 0; i < checked->count; i++)
        if (checked->readings[i].failure)
            result.failure = checked->readings[i].failure;
    if (!checked->complete)
        result.outcome = WS_CHECK_HUNG;
    else if (has_counter)
        judge_counter(checked, period, has_power, &result);
    else if (!has_power)
        result.outcome = WS_CHECK_UNREADABLE;
    return result;
}
