/* Tells energy that accumulates from energy that is each row's own. */
#include "powerlog/detect/trial_rows.h"

#include <math.h>

enum { FEW_ROWS = 12, ROWS_FOR_A_TREND = 8 };
#define IMPLAUSIBLE_WATTS 50000.0

/* One column's values, each compared with its device's previous one in the same run. */
typedef struct column {
    const ws_layout *layout;
    const ws_trial_rows *trial;
    double period;
    size_t reading;
    size_t lag; /* rows from one of a device's values to its next */
    size_t steps;
    size_t rises;
    size_t falls;
} column;

static double value_at(const column *values, size_t row) {
    return ws_trial_value(values->trial, row, values->reading);
}

static bool follows(const column *values, size_t row) {
    const ws_trial_row *rows = values->trial->rows;
    return row >= values->lag && rows[row].run == rows[row - values->lag].run &&
           value_at(values, row) >= 0 && value_at(values, row - values->lag) >= 0;
}

static double rise_at(const column *values, size_t row) {
    return value_at(values, row) - value_at(values, row - values->lag);
}

/* These two give 0 where the log does not say. */
static double seconds_since_previous(const column *values, size_t row) {
    const ws_trial_row *rows = values->trial->rows;
    if (values->period > 0 || row < values->lag)
        return values->period;
    return fmax(0, ws_seconds(rows[row].time - rows[row - values->lag].time));
}

static double seconds_of(const column *values, size_t row) {
    const ws_interval_layout *intervals = &values->layout->intervals;
    const ws_trial_row *rows = values->trial->rows;
    if (intervals->column == WS_NO_COLUMN)
        return seconds_since_previous(values, row);
    bool so_far = intervals->cumulative && follows(values, row);
    return fmax(0,
                ws_seconds(rows[row].duration - (so_far ? rows[row - values->lag].duration : 0)));
}

static bool is_near(double a, double b, double share) { return b > 0 && fabs(a - b) <= share * b; }

typedef enum evidence { NO_EVIDENCE, RISES_MATCH, VALUES_MATCH } evidence;

/* Whether the other column, as joules in each row, gives this one's rises or its values. */
static evidence compare_with(const column *values, size_t other) {
    bool power = values->layout->readings[other].traits.quantity == WS_POWER;
    size_t matching_values = 0;
    double rise = 0;
    double by_duration = 0;
    double by_clock = 0;
    for (size_t row = 0; row < values->trial->count; row++) {
        double beside = ws_trial_value(values->trial, row, other);
        if (!follows(values, row) || !(beside >= 0))
            continue;
        double joules = power ? beside * seconds_of(values, row) : beside;
        matching_values += power && is_near(value_at(values, row), joules, 0.1);
        rise += rise_at(values, row);
        by_duration += joules;
        by_clock += power ? beside * seconds_since_previous(values, row) : 0;
    }
    if (is_near(rise, by_duration, power ? 0.2 : 0.01) || is_near(rise, by_clock, 0.2))
        return RISES_MATCH;
    return matching_values * 3 > values->steps * 2 ? VALUES_MATCH : NO_EVIDENCE;
}

static evidence compare_with_others(const column *values) {
    const ws_log_reading *readings = values->layout->readings;
    const ws_traits *own = &readings[values->reading].traits;
    evidence found = NO_EVIDENCE;
    for (size_t i = 0; !found && i < values->layout->reading_count; i++) {
        const ws_traits *other = &readings[i].traits;
        if (i != values->reading && (own->kind == other->kind || !own->kind || !other->kind) &&
            (own->index == other->index || own->index < 0 || other->index < 0))
            found = compare_with(values, i);
    }
    return found;
}

/* The least and the most watts that the values would mean as each row's own energy. */
typedef struct watts_range {
    double least;
    double most;
} watts_range;

static watts_range watts_if_per_row(const column *values) {
    watts_range range = {INFINITY, 0};
    for (size_t row = 0; row < values->trial->count; row++)
        if (value_at(values, row) >= 0 && seconds_of(values, row) > 0) {
            double watts = value_at(values, row) / seconds_of(values, row);
            range = (watts_range){fmin(range.least, watts), fmax(range.most, watts)};
        }
    return range;
}

/* Whether the first value is about what the first row would add, as it is if counting began with
 * that row. */
static bool starts_at_zero(const column *values) {
    double rise = 0;
    double seconds = 0;
    for (size_t row = 0; row < values->trial->count; row++)
        if (follows(values, row) && rise_at(values, row) >= 0) {
            rise += rise_at(values, row);
            seconds += seconds_of(values, row);
        }
    if (seconds == 0)
        return true;
    double first_seconds = fmax(seconds_of(values, 0), seconds / (double)values->steps);
    return value_at(values, 0) <= WS_MOST_STEPS_FROM_ZERO * first_seconds * rise / seconds;
}

typedef struct verdict {
    bool per_row;
    bool assumed;
} verdict;

/* In a table of intervals, a row holds its own energy unless the values clearly accumulate. */
static verdict judge_in_intervals(const column *values) {
    if (!values->rises || values->falls * 8 > values->rises)
        return (verdict){true, false};
    watts_range watts = watts_if_per_row(values);
    bool accumulates = values->layout->intervals.cumulative
                           ? watts.most > 1.4 * watts.least || watts.least > IMPLAUSIBLE_WATTS
                           : values->rises >= ROWS_FOR_A_TREND &&
                                 (watts.most > 4 * watts.least || watts.least > IMPLAUSIBLE_WATTS);
    return (verdict){!accumulates, true};
}

/* Among samples, energy is a counter unless it keeps falling. A few rising values prove little. */
static verdict judge_in_samples(const column *values) {
    size_t falls_needed = values->layout->time.kind ? 3 : 1;
    if (values->falls >= falls_needed && values->falls * 2 >= values->rises)
        return (verdict){true, true};
    /* Millijoules and microjoules are the units of hardware counters. */
    bool raw = values->layout->readings[values->reading].scale < 1;
    return (verdict){false, values->layout->format->generic && !raw && values->steps < FEW_ROWS &&
                                value_at(values, 0) > 0 &&
                                watts_if_per_row(values).least < IMPLAUSIBLE_WATTS};
}

static verdict judge(const column *values, bool intervals) {
    const ws_traits *traits = &values->layout->readings[values->reading].traits;
    const ws_format *format = values->layout->format;
    if (format->rows != WS_SAMPLE_ROWS || format->true_counters)
        return (verdict){format->rows == WS_INTERVAL_ROWS, false};
    if (traits->quantity == WS_STEP_ENERGY)
        return (verdict){true, false};
    evidence found = compare_with_others(values);
    if (found)
        return (verdict){found == VALUES_MATCH, false};
    if (traits->cumulative && values->falls * 2 < values->rises)
        return (verdict){false, false};
    return intervals ? judge_in_intervals(values) : judge_in_samples(values);
}

bool ws_detect_energy_kinds(ws_sniffer *sniffer, const ws_trial_rows *trial) {
    ws_layout *layout = sniffer->layout;
    const ws_log_options *options = sniffer->diagnostics->options;
    bool intervals = layout->intervals.column != WS_NO_COLUMN || sniffer->row_per_epoch ||
                     ws_rows_are_runs(trial);
    bool any_per_row = false;
    for (size_t i = 0; i < layout->reading_count; i++) {
        ws_log_reading *reading = &layout->readings[i];
        if (reading->traits.quantity == WS_POWER)
            continue;
        column values = {layout, trial, options->period, i, layout->interleaving.count};
        for (size_t row = 0; row < trial->count; row++)
            if (follows(&values, row)) {
                values.steps++;
                values.rises += rise_at(&values, row) > 0;
                values.falls += rise_at(&values, row) < 0;
            }
        ws_cell asked = ws_cell_of(options->energy ? options->energy : "");
        verdict kind = options->energy ? (verdict){ws_cell_is(asked, "per-row"), false}
                                       : judge(&values, intervals);
        reading->per_row = kind.per_row;
        reading->kind_assumed = kind.assumed;
        reading->from_zero = options->energy ? ws_cell_is(asked, "cumulative")
                                             : layout->format->rows == WS_CUMULATIVE_ROWS ||
                                                   (intervals && starts_at_zero(&values));
        any_per_row |= kind.per_row;
    }
    return any_per_row;
}
