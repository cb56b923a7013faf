#include "resolve/ticks.h"

#include "stats/statistics.h"
#include "support/buffer.h"

#include <math.h>
#include <stdlib.h>

enum {
    SMOOTHING = 16,    /* ticks each side, applied twice */
    LONGEST_SKIP = 16, /* ticks; the count starts afresh after more */
    SHORTEST_CHAIN = 8,
    RAMP_CHUNK = 128,
    PERIOD_SAMPLES = 256,
};
#define SLOWEST_PERIOD 450.0
#define FASTEST_PERIOD 15.0
#define RESAMPLED_PERIOD 30.0
#define MOST_CLOCK_ERROR 8.0

/* The interval between two looks at the sensor in which its value changed. */
typedef struct change {
    double from;
    double to;
    double value; /* joules or watts */
    float weight;
    bool follows; /* nothing is missing since the change before */
    double time;  /* of the tick */
    double number;
} change;

typedef struct changes {
    change *items;
    size_t count;
    bool are_joules;
    bool polled; /* read faster than it changes, so a tick is within its interval, not at the end */
} changes;

static double length_of(const ws_energy_point *point) { return point->time - point[-1].time; }

static double watts_of(const ws_energy_point *point) {
    return (point->joules - point[-1].joules) / length_of(point) * 1e3;
}

/* Totals are stored in whole microjoules, so watts that are worked out from them are rough. */
static double watts_tolerance(const ws_energy_point *point) {
    return 0.1 / fmin(length_of(point), 8);
}

/* The middle of the fifth of the values that lie closest together. Sorts them. */
static double commonest(double *values, size_t count) {
    size_t width = count / 5;
    size_t best = 0;
    ws_quantile(values, count, 0);
    for (size_t i = 1; i + width < count; i++)
        best = values[i + width] - values[i] < values[best + width] - values[best] ? i : best;
    return values[best + width / 2];
}

/* Recovers the watts at the points of a ramped trace from its energy. An interval's mean is halfway
 * between its two ends, which gives all values from the first one, but for an error of alternating
 * sign. Many neighbouring intervals lie on one line, and that fixes the error. */
static void undo_ramps(const ws_energy_point *points, size_t count, double *watts) {
    watts[0] = watts_of(&points[1]);
    for (size_t i = 1; i < count; i++)
        watts[i] = 2 * watts_of(&points[i]) - watts[i - 1];
    double errors[RAMP_CHUNK * 2];
    for (size_t i = 1; i + 1 < count; i++) {
        double before = length_of(&points[i]);
        double after = length_of(&points[i + 1]);
        double line = (watts[i - 1] * after + watts[i + 1] * before) / (before + after);
        errors[i - 1] = (watts[i] - line) / (i % 2 ? -2 : 2);
    }
    double error = count > 2 ? commonest(errors, count - 2) : 0;
    for (size_t i = 0; i < count; i++)
        watts[i] -= i % 2 ? -error : error;
}

/* Rounding errors add up along the way, so it goes by chunks. */
static void recover_readings(const ws_energy_trace *trace, double *watts) {
    for (size_t first = 0, end; first < trace->count; first = end) {
        for (end = first + 1; end < trace->count && trace->points[end].follows;)
            end++;
        for (size_t at = first, size; at + 1 < end; at += size - 1) {
            size = end - at < 2 * RAMP_CHUNK ? end - at : RAMP_CHUNK;
            undo_ramps(trace->points + at, size, watts + at);
        }
    }
}

/* `watts` are a ramped trace's readings, and otherwise NULL. With `all`, every interval counts. */
static void list_changes(const ws_energy_trace *trace, const double *watts, bool all,
                         changes *found) {
    bool by_joules = all || trace->kind == WS_TRACE_COUNTER;
    *found = (changes){.items = found->items, .are_joules = by_joules};
    double still = 0;
    double total = 0;
    bool follows = false;
    for (size_t i = 1; i < trace->count; i++) {
        const ws_energy_point *point = &trace->points[i];
        if (!point->follows) {
            follows = false;
            continue;
        }
        double joules = point->joules - point[-1].joules;
        double value = watts ? watts[i] : by_joules ? joules : watts_of(point);
        double before = watts ? watts[i - 1] : point[-1].follows ? watts_of(point - 1) : value;
        total += length_of(point);
        if (!all && (by_joules ? joules <= 0 : fabs(value - before) <= watts_tolerance(point))) {
            still += length_of(point);
            continue;
        }
        change *last = follows ? &found->items[found->count - 1] : NULL;
        if (watts && last && last->to == point[-1].time &&
            fabs(value - 2 * before + watts[i - 2]) <= 2 * watts_tolerance(point) &&
            fabs(length_of(point) - length_of(point - 1)) < 1e-5) {
            last->to = point->time; /* one more piece of the same ramp */
            last->value = value;
            continue;
        }
        found->items[found->count++] =
            (change){point[-1].time, point->time, value, point->weight, follows};
        follows = true;
    }
    found->polled = still > 0.2 * total;
    for (change *each = found->items; each != WS_END(found->items, found->count); each++)
        each->time = found->polled ? (each->from + each->to) / 2 : each->to;
}

/* A sensor that is faster than any use of it here: its energy is read off at regular times. */
static void resample(const ws_energy_trace *trace, changes *found) {
    *found = (changes){.items = found->items, .are_joules = true};
    double from = 0;
    double joules = 0;
    bool follows = false;
    for (const ws_energy_point *point = trace->points; point != WS_END(trace->points, trace->count);
         point++) {
        if (!point->follows || length_of(point) > RESAMPLED_PERIOD) {
            from = point->time;
            joules = point->joules;
            follows = false;
        } else if (point->time >= from + RESAMPLED_PERIOD) {
            double to = from + RESAMPLED_PERIOD;
            double next = point->joules - watts_of(point) * (point->time - to) / 1e3;
            found->items[found->count++] =
                (change){from, to, next - joules, point->weight, follows, to};
            from = to;
            joules = next;
            follows = true;
        }
    }
}

/* The mean interval between changes, less those that span a tick at which nothing changed. */
static double estimate_period(const changes *found) {
    double intervals[PERIOD_SAMPLES];
    size_t count = 0;
    for (size_t i = 1; i < found->count; i += found->count / PERIOD_SAMPLES + 1)
        if (found->items[i].follows)
            intervals[count++] = found->items[i].time - found->items[i - 1].time;
    double period = ws_quantile(intervals, count, 0.25);
    for (int round = 0; round < 2; round++) {
        double sum = 0;
        double used = 0;
        for (size_t i = 1; i < found->count; i++) {
            double interval = found->items[i].time - found->items[i - 1].time;
            bool single = found->items[i].follows && fabs(interval - period) < 0.6 * period;
            sum += single ? interval : 0;
            used += single;
        }
        period = sum / used;
    }
    return period;
}

/* Numbers the changes by their ticks. Where the count is lost, `follows` becomes false. */
static void number_changes(changes *found, double period) {
    double expected = 0; /* the time of the last tick, averaged over several stamps */
    double number = 0;
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        change each = found->items[i];
        double steps = round((each.time - expected) / period);
        each.follows &= kept > 0 && steps <= LONGEST_SKIP;
        if (each.follows && (steps < 1 || (found->polled && each.to - each.from > period))) {
            if (steps < 1)
                found->items[kept - 1].value = NAN; /* two changes for one tick */
            continue;
        }
        expected = each.follows ? 0.8 * (expected + steps * period) + 0.2 * each.time : each.time;
        each.number = number = each.follows ? number + steps : 0;
        found->items[kept++] = each;
    }
    found->count = kept;
}

/* `sums` has room for one more than `count`. */
static void moving_mean(double *values, size_t count, double *sums) {
    sums[0] = 0;
    for (size_t i = 0; i < count; i++)
        sums[i + 1] = sums[i] + values[i];
    for (size_t i = 0; i < count; i++) {
        size_t from = i - WS_MIN(i, SMOOTHING);
        size_t to = WS_MIN(count, i + SMOOTHING + 1);
        values[i] = (sums[to] - sums[from]) / (double)(to - from);
    }
}

/* Replaces the stamps by a line, plus their smoothed distance from it: a sensor's clock wanders.
 * Returns the sum of the squared corrections. */
static double smooth_chain(change *chain, size_t count, double *work) {
    double mean_number = 0;
    double mean_time = 0;
    for (size_t i = 0; i < count; i++) {
        mean_number += chain[i].number / (double)count;
        mean_time += chain[i].time / (double)count;
    }
    double product = 0;
    double square = 0;
    for (size_t i = 0; i < count; i++) {
        product += (chain[i].number - mean_number) * (chain[i].time - mean_time);
        square += (chain[i].number - mean_number) * (chain[i].number - mean_number);
    }
    double period = product / square;
    for (size_t i = 0; i < count; i++)
        work[i] = chain[i].time - mean_time - (chain[i].number - mean_number) * period;
    moving_mean(work, count, work + count);
    moving_mean(work, count, work + count);
    double moved = 0;
    for (size_t i = 0; i < count; i++) {
        double time = mean_time + (chain[i].number - mean_number) * period + work[i];
        moved += (time - chain[i].time) * (time - chain[i].time);
        chain[i].time = time;
    }
    return moved;
}

/* A counter that steps gains one period's energy however late it is stamped. One that runs
 * smoothly, as RAPL's does, gains more in a longer interval. */
static bool energy_grows_with_interval(const changes *found, double period) {
    double sum = 0;
    double used = 0;
    double lengths = 0;
    double product = 0;
    double square = 0;
    for (const change *each = found->items; each != WS_END(found->items, found->count); each++) {
        double excess = (each->to - each->from) / period - 1;
        if (fabs(excess) >= 0.6)
            continue;
        used++;
        sum += each->value;
        lengths += excess;
        product += excess * each->value;
        square += excess * excess;
    }
    return product - lengths * sum / used > 0.5 * (square - lengths * lengths / used) * sum / used;
}

/* From the numbered ticks, which is more exact than from their intervals. */
static double counted_period(const changes *found) {
    double time = 0;
    double ticks = 0;
    for (const change *each = found->items; each != WS_END(found->items, found->count); each++) {
        time += each->follows ? each->time - each[-1].time : 0;
        ticks += each->follows ? each->number - each[-1].number : 0;
    }
    return time / ticks;
}

/* Looks that keep time with the sensor are all late by the same, so smoothing moves them less than
 * they are wrong. Returns by how many milliseconds the ticks may then still be off. */
static double unsmoothed_error(const changes *found, double mean_square_move) {
    double squares = 0;
    for (size_t i = 0; found->polled && i < found->count; i++)
        squares += pow(found->items[i].to - found->items[i].from, 2) / 12;
    return sqrt(fmax(squares / (double)found->count - mean_square_move, 0));
}

static void make_ticks(changes *found, double *work, ws_ticks *ticks) {
    bool by_interval =
        found->are_joules && !found->polled && energy_grows_with_interval(found, ticks->period);
    size_t listed = found->count;
    number_changes(found, ticks->period);
    ticks->period = counted_period(found);
    double moved = 0;
    for (size_t first = 0, end; first < found->count; first = end) {
        for (end = first + 1; end < found->count && found->items[end].follows;)
            end++;
        if (end - first < SHORTEST_CHAIN)
            continue;
        moved += smooth_chain(found->items + first, end - first, work);
        for (const change *each = found->items + first + 1; each < found->items + end; each++) {
            double milliseconds = by_interval ? each->to - each->from : ticks->period;
            double watts = found->are_joules ? each->value / milliseconds * 1e3 : each->value;
            bool whole = !found->are_joules || (each->number == each[-1].number + 1 &&
                                                (found->polled || each->from == each[-1].to));
            if (whole && !isnan(watts))
                ticks->items[ticks->count++] = (ws_tick){each->time, watts * each->weight};
        }
    }
    moved /= (double)ticks->count;
    if (ticks->count < listed / 2 || !(sqrt(moved) <= 0.2 * ticks->period) ||
        unsmoothed_error(found, moved) > MOST_CLOCK_ERROR)
        ticks->refusal = WS_REFUSED_IRREGULAR;
    else if (ticks->count < WS_FEWEST_TICKS)
        ticks->refusal = WS_REFUSED_SHORT_RUN;
}

static void find_ticks(const ws_energy_trace *trace, changes *found, double *work,
                       ws_ticks *ticks) {
    double milliseconds = 0;
    double intervals = 0;
    double squares = 0;
    for (size_t i = 1; i < trace->count; i++) {
        const ws_energy_point *point = &trace->points[i];
        if (!point->follows)
            continue;
        double watts = watts_of(point) * point->weight;
        intervals++;
        milliseconds += length_of(point);
        ticks->mean_watts += watts * length_of(point);
        squares += watts * watts * length_of(point);
    }
    ticks->mean_watts = intervals > 0 ? ticks->mean_watts / milliseconds : 0;
    if (trace->resolution > SLOWEST_PERIOD || milliseconds > intervals * SLOWEST_PERIOD)
        ticks->refusal = WS_REFUSED_SLOW_SENSOR;
    else if (intervals < WS_FEWEST_TICKS)
        ticks->refusal = WS_REFUSED_SHORT_RUN;
    else if (sqrt(squares / milliseconds) <= ticks->mean_watts * (1 + 1e-6))
        ticks->refusal = WS_REFUSED_STEADY;
    if (ticks->refusal)
        return;

    bool ramped = trace->kind == WS_TRACE_RAMPED;
    if (ramped)
        recover_readings(trace, work);
    bool each_is_tick = trace->resolution > 0 && milliseconds / intervals > 0.8 * trace->resolution;
    list_changes(trace, ramped ? work : NULL, each_is_tick && !ramped, found);
    if ((ticks->period = estimate_period(found)) < FASTEST_PERIOD) {
        resample(trace, found);
        ticks->period = RESAMPLED_PERIOD;
    }
    if (ticks->period <= SLOWEST_PERIOD)
        make_ticks(found, work, ticks);
    else
        ticks->refusal = WS_REFUSED_SLOW_SENSOR;
}

bool ws_find_ticks(const ws_energy_trace *trace, ws_ticks *ticks) {
    size_t room = trace->count + 1;
    *ticks = (ws_ticks){.items = malloc(room * sizeof *ticks->items)};
    changes found = {.items = malloc(room * sizeof *found.items)};
    double *work = calloc(2 * room, sizeof *work);
    bool ok = ticks->items && found.items && work;
    if (ok)
        find_ticks(trace, &found, work, ticks);
    if (ticks->refusal)
        ticks->count = 0;
    free(found.items);
    free(work);
    return ok;
}
