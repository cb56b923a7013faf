/* Decides whether each row stands for an interval rather than a moment, and where on the log's
 * clock that interval lies. */
#include "powerlog/detect/trial_rows.h"

#include <math.h>
#include <stdlib.h>

#define FINEST_SLACK (10 * WS_MICROSECOND)

static bool follows(const ws_trial_rows *trial, size_t row) {
    return row && trial->rows[row].run == trial->rows[row - 1].run &&
           trial->rows[row].duration >= 0 && trial->rows[row - 1].duration >= 0;
}

/* The median, in nanoseconds, of the steps from one of a device's rows to its next. */
static double usual_step(const ws_sniffer *sniffer, const ws_trial_rows *trial) {
    size_t lag = sniffer->layout->interleaving.count;
    size_t count = 0;
    for (size_t row = lag; row < trial->count; row++)
        if (trial->rows[row].time != trial->rows[row - lag].time)
            sniffer->scratch[count++] =
                (double)llabs(trial->rows[row].time - trial->rows[row - lag].time);
    return ws_median(sniffer->scratch, count);
}

static double usual_duration(const ws_sniffer *sniffer, const ws_trial_rows *trial) {
    for (size_t row = 0; row < trial->count; row++)
        sniffer->scratch[row] = (double)trial->rows[row].duration;
    return ws_median(sniffer->scratch, trial->count);
}

/* The nanoseconds that the last digit of a column of times stands for. */
static int64_t precision_of(const ws_sniffer *sniffer, size_t column, int64_t unit) {
    int64_t finest = WS_MINUTE;
    for (size_t row = 0; row < sniffer->rows; row++) {
        ws_cell cell = ws_sampled_cell(sniffer, row, column);
        ws_timestamp stamp;
        ws_number number;
        double precision = WS_MINUTE;
        if (ws_parse_timestamp(cell, &stamp))
            precision = stamp.no_seconds ? WS_MINUTE : 1e9 / pow(10, stamp.decimals);
        else if (ws_scan_number(cell, sniffer->facts[column].decimal_mark, &number))
            precision = (double)unit / pow(10, number.decimals);
        finest = WS_MIN(finest, (int64_t)precision);
    }
    return finest;
}

/* How far rounding may move one row's start from the previous row's end. */
static int64_t find_slack(const ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    const ws_interval_layout *intervals = &layout->intervals;
    size_t clock =
        layout->time.clock_column != WS_NO_COLUMN ? layout->time.clock_column : layout->time.column;
    if (layout->format->exact_times || intervals->column_is_end || clock == WS_NO_COLUMN)
        return FINEST_SLACK;
    int64_t precision = WS_MAX(precision_of(sniffer, clock, layout->time.unit),
                               precision_of(sniffer, intervals->column, intervals->unit));
    return WS_MAX(2 * precision, FINEST_SLACK);
}

/* A run's time so far keeps pace with the clock. With no clock, it rises from about zero. */
static bool durations_accumulate(const ws_sniffer *sniffer, const ws_trial_rows *trial) {
    const ws_interval_layout *intervals = &sniffer->layout->intervals;
    size_t steps = 0;
    size_t rises = 0;
    size_t in_pace = 0;
    for (size_t row = 0; row < trial->count; row++) {
        if (!follows(trial, row))
            continue;
        int64_t rise = trial->rows[row].duration - trial->rows[row - 1].duration;
        int64_t step = trial->rows[row].time - trial->rows[row - 1].time;
        steps++;
        in_pace += rise > 0 && llabs(step - rise) <= rise / 5 + intervals->slack;
        if (rise > 0)
            sniffer->scratch[rises++] = (double)rise;
    }
    if (!steps || intervals->column_is_end)
        return false;
    if (intervals->timed)
        return in_pace * 10 >= steps * 8;
    if (sniffer->layout->traits[intervals->column].role == WS_DURATION &&
        !sniffer->layout->run_column_count && steps < WS_RISES_BEYOND_CHANCE)
        return false;
    return rises == steps && (double)trial->rows[0].duration <=
                                 WS_MOST_STEPS_FROM_ZERO * ws_median(sniffer->scratch, rises);
}

/* How many rows overlap the one before, if each is stamped at its start, or else at its end. */
static size_t count_overlaps(const ws_trial_rows *trial, int64_t slack, bool at_start) {
    size_t count = 0;
    for (size_t row = 1; row < trial->count; row++) {
        const ws_trial_row *a = &trial->rows[row - 1];
        const ws_trial_row *b = &trial->rows[row];
        const ws_trial_row *reaching = (a->time <= b->time) == at_start ? a : b;
        count += reaching->duration > llabs(b->time - a->time) + slack;
    }
    return count;
}

/* Returns whether most rows overlap, on a clock that is not named as their start or end. */
static bool place_on_clock(ws_sniffer *sniffer, const ws_trial_rows *trial) {
    ws_layout *layout = sniffer->layout;
    ws_interval_layout *intervals = &layout->intervals;
    ws_column_role role =
        layout->time.column == WS_NO_COLUMN ? WS_NO_ROLE : layout->traits[layout->time.column].role;
    intervals->stamped_at_start = role == WS_START_TIME;
    if (role == WS_START_TIME || role == WS_END_TIME || intervals->cumulative)
        return false;
    size_t at_start = count_overlaps(trial, intervals->slack, true);
    size_t at_end = count_overlaps(trial, intervals->slack, false);
    intervals->stamped_at_start = at_start < at_end || (trial->count && !trial->rows[0].time);
    return WS_MIN(at_start, at_end) * 2 >= WS_MAX(trial->count, 3);
}

/* Whether the clock can place rows: not if it stands still, gives only days, or starts again with
 * each run. */
static bool has_useful_clock(const ws_sniffer *sniffer, const ws_trial_rows *trial) {
    const ws_layout *layout = sniffer->layout;
    const ws_time_layout *time = &layout->time;
    if (!time->kind || (time->kind == WS_ELAPSED && layout->run_column_count) ||
        (time->kind == WS_DATED && !time->example.has_clock && time->clock_column == WS_NO_COLUMN))
        return false;
    return layout->format->rows != WS_SAMPLE_ROWS || trial->count < 2 ||
           usual_step(sniffer, trial) > 0;
}

/* Whether the durations add up to the time from the first row to the last. */
static bool fill_the_clock(const ws_trial_rows *trial) {
    double sum = 0;
    for (size_t row = 1; row < trial->count; row++)
        sum += (double)trial->rows[row].duration;
    return fabs(sum - (double)(trial->rows[trial->count - 1].time - trial->rows[0].time)) <
           sum / 20;
}

/* Samples are often logged beside some other duration, such as a request's latency or the length
 * of the whole test. Such a table stays one of samples. */
static bool are_samples(ws_sniffer *sniffer, const ws_trial_rows *trial, bool mostly_overlapping) {
    const ws_layout *layout = sniffer->layout;
    const ws_interval_layout *intervals = &layout->intervals;
    bool named = intervals->column_is_end || layout->traits[intervals->column].role == WS_DURATION;
    if (ws_detect_energy_kinds(sniffer, trial))
        return false;
    bool mean_power = false;
    for (const ws_log_reading *each = layout->readings;
         each != WS_END(layout->readings, layout->reading_count); each++) {
        if (each->traits.quantity != WS_POWER)
            return !each->from_zero ||
                   !(sniffer->row_per_epoch || (named && intervals->cumulative));
        mean_power |= each->traits.average;
    }
    double duration = usual_duration(sniffer, trial);
    bool brief = duration < 2e9 && duration < usual_step(sniffer, trial) / 2;
    return mostly_overlapping || intervals->cumulative ||
           !(sniffer->row_per_epoch || fill_the_clock(trial) || ((named || mean_power) && !brief));
}

static void warn_of_guess(const ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    const ws_interval_layout *intervals = &layout->intervals;
    const ws_traits *traits = &layout->traits[intervals->column];
    const ws_facts *facts = &sniffer->facts[intervals->column];
    bool has_unit = traits->time_unit || facts->with_other_suffix || !facts->numbers;
    if (!intervals->column_is_end &&
        (traits->role != WS_DURATION || !has_unit || intervals->cumulative))
        ws_log_warn(sniffer->diagnostics, "'%s' was read as %s%s", layout->names[intervals->column],
                    intervals->cumulative ? "the run's time so far" : "the duration of each row",
                    has_unit ? "" : ", in seconds");
}

void ws_confirm_durations(ws_sniffer *sniffer, const ws_trial_rows *trial) {
    ws_layout *layout = sniffer->layout;
    ws_interval_layout *intervals = &layout->intervals;
    if (intervals->column == WS_NO_COLUMN)
        return;
    bool stated = layout->format->rows != WS_SAMPLE_ROWS;
    intervals->timed = has_useful_clock(sniffer, trial);
    intervals->slack = find_slack(sniffer);
    intervals->cumulative =
        stated ? layout->format->rows == WS_CUMULATIVE_ROWS : durations_accumulate(sniffer, trial);
    bool mostly_overlapping = intervals->timed && place_on_clock(sniffer, trial);
    if (!stated && layout->time.kind && trial->count > 1 &&
        are_samples(sniffer, trial, mostly_overlapping)) {
        *intervals = (ws_interval_layout){.column = WS_NO_COLUMN};
        return;
    }
    intervals->present = true;
    intervals->overlaps_add =
        layout->run_column_count || intervals->cumulative || mostly_overlapping;
    if (!stated)
        warn_of_guess(sniffer);
}

/* Rows with no duration are intervals too where the first row's energy must count. Each then lasts
 * from the row before, and the first lasts as long as is usual. */
static void take_steps_as_durations(ws_sniffer *sniffer, const ws_trial_rows *trial) {
    double period = sniffer->diagnostics->options->period;
    double usual = period > 0 ? period * 1e9 : usual_step(sniffer, trial);
    sniffer->layout->intervals = (ws_interval_layout){
        .present = true,
        .column = WS_NO_COLUMN,
        .usual = usual > 0 ? llround(fmin(usual, (double)WS_LONGEST_DURATION)) : WS_SECOND,
        .timed = period == 0 && has_useful_clock(sniffer, trial),
        .overlaps_add = true};
}

void ws_detect_intervals(ws_sniffer *sniffer, const ws_trial_rows *trial) {
    ws_layout *layout = sniffer->layout;
    const ws_log_options *options = sniffer->diagnostics->options;
    bool per_row = ws_detect_energy_kinds(sniffer, trial);
    bool from_zero = false;
    for (ws_log_reading *each = layout->readings;
         each != WS_END(layout->readings, layout->reading_count); each++) {
        from_zero |= each->from_zero && !each->per_row;
        if (each->traits.quantity != WS_POWER)
            each->traits.quantity = each->per_row ? WS_STEP_ENERGY : WS_COUNTER;
    }
    bool whole_rows = options->energy || sniffer->row_per_epoch || ws_rows_are_runs(trial) ||
                      layout->format->rows != WS_SAMPLE_ROWS;
    if (!layout->intervals.present &&
        (per_row ? whole_rows || options->period > 0 : from_zero && whole_rows))
        take_steps_as_durations(sniffer, trial);
    /* Among samples, a "run" that changes with every row only numbers the rows. */
    if (!layout->intervals.present && ws_rows_are_runs(trial))
        layout->run_column_count = 0;
    if (layout->intervals.present && sniffer->row_per_epoch && layout->format->generic)
        layout->format = &ws_epoch_table;
    if (options->period > 0 && layout->intervals.column != WS_NO_COLUMN)
        ws_log_warn(sniffer->diagnostics, "the rows have durations, so --period was ignored");
    else if (options->period > 0 && layout->time.kind)
        ws_log_warn(sniffer->diagnostics,
                    "the rows were spaced by --period, not by the log's times");
}
