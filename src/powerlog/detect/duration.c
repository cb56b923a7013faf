/* Finds the column that says how long each row lasted. It runs before the search for a clock, which
 * passes that column over. ws_confirm_durations may still drop it. */
#include "powerlog/detect/sniffer.h"

#include <math.h>

/* How a column's values move from one row of a run to the next. */
typedef struct movement {
    size_t values;
    size_t steps;
    size_t rises;
    size_t falls;
    double first; /* seconds */
    double mean;
    bool from_zero; /* its least value is no more than a few of its usual rises */
    bool steady;    /* most rises are alike */
} movement;

static bool same_run(const ws_sniffer *sniffer, size_t a, size_t b) {
    const ws_layout *layout = sniffer->layout;
    return ws_layout_run(layout, &sniffer->sample[a * layout->width]) ==
           ws_layout_run(layout, &sniffer->sample[b * layout->width]);
}

static int64_t unit_of(const ws_traits *traits) {
    return traits->time_unit ? traits->time_unit : WS_SECOND;
}

static movement movement_of(const ws_sniffer *sniffer, size_t column) {
    movement moved = {0};
    double *rises = sniffer->scratch;
    double least = INFINITY;
    double previous = 0;
    for (size_t row = 0, before = 0; row < sniffer->rows; row++) {
        int64_t duration = ws_read_duration(ws_sampled_cell(sniffer, row, column),
                                            sniffer->facts[column].decimal_mark,
                                            unit_of(&sniffer->layout->traits[column]));
        if (duration == WS_NO_DURATION)
            continue;
        double value = ws_seconds(duration);
        if (!moved.values++) {
            moved.first = value;
        } else if (same_run(sniffer, before, row)) {
            moved.steps++;
            moved.falls += value < previous;
            if (value > previous)
                rises[moved.rises++] = value - previous;
        }
        moved.mean += (value - moved.mean) / (double)moved.values;
        least = fmin(least, value);
        previous = value;
        before = row;
    }
    double usual = ws_median(rises, moved.rises);
    size_t alike = 0;
    for (size_t i = 0; i < moved.rises; i++)
        alike += fabs(rises[i] - usual) <= usual / 4;
    moved.from_zero = moved.rises && least <= WS_MOST_STEPS_FROM_ZERO * usual;
    moved.steady = alike * 4 >= moved.rises * 3;
    return moved;
}

/* A clock rises, except where it starts again. One that only falls is in a log sorted backwards. */
static bool cannot_be_clock(const movement *moved, bool expected) {
    if (moved->falls == moved->steps && moved->falls >= 4)
        return expected;
    if (moved->first == 0 && moved->falls < 3)
        return false;
    if (!moved->rises || moved->falls * 2 > moved->rises)
        return true;
    return expected && moved->falls * 8 > moved->rises && !(moved->from_zero && moved->steady);
}

static bool has_other_clock(const ws_sniffer *sniffer, size_t column, size_t or_column) {
    for (size_t i = 0; i < sniffer->layout->width; i++)
        if (i != column && i != or_column && sniffer->layout->traits[i].time &&
            sniffer->facts[i].changes && ws_is_time(ws_sampled_cell(sniffer, 0, i)))
            return true;
    return false;
}

typedef struct table_holds {
    bool energy;
    bool mean_power;
} table_holds;

static table_holds what_table_holds(const ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    const ws_log_options *options = sniffer->diagnostics->options;
    table_holds holds = {.energy = options->energy};
    ws_quantity quantity;
    double scale;
    if (options->unit && ws_parse_unit(ws_cell_of(options->unit), &quantity, &scale))
        holds.energy |= quantity != WS_POWER;
    for (size_t i = 0; i < layout->width; i++) {
        ws_traits named = ws_describe(ws_cell_of(layout->names[i]));
        holds.energy |= ws_is_reading(&named) && named.quantity != WS_POWER;
        holds.mean_power |= ws_is_reading(&named) && named.average;
    }
    return holds;
}

static bool holds_durations(const ws_sniffer *sniffer, size_t column, const movement *moved,
                            table_holds holds) {
    bool named = sniffer->layout->traits[column].role == WS_DURATION;
    bool epochs = sniffer->row_per_epoch;
    bool other_clock = has_other_clock(sniffer, column, column);
    if (moved->values * 2 <= sniffer->rows || moved->mean == 0 ||
        !(named || epochs || holds.energy || holds.mean_power || other_clock))
        return false;
    if (cannot_be_clock(moved, named || epochs))
        return true;
    /* The rest rise: by chance, or because each row gives its run's time so far. */
    if (named && (epochs || other_clock))
        return true;
    if (!holds.energy || moved->first == 0)
        return false;
    if (moved->from_zero)
        return epochs || (named && sniffer->layout->run_column_count);
    return epochs && (moved->steps < WS_RISES_BEYOND_CHANCE || moved->rises * 2 < moved->steps);
}

/* Of several, one that is named as a duration wins, and then the longest. */
static size_t guess_duration(const ws_sniffer *sniffer, table_holds holds) {
    const ws_layout *layout = sniffer->layout;
    size_t best = WS_NO_COLUMN;
    bool best_named = false;
    double best_mean = 0;
    for (size_t column = 0; column < layout->width; column++) {
        bool named = layout->traits[column].role == WS_DURATION;
        if (!named && (layout->traits[column].role != WS_CLOCK_OR_DURATION ||
                       ws_is_time(ws_sampled_cell(sniffer, 0, column))))
            continue;
        movement moved = movement_of(sniffer, column);
        if ((named == best_named ? moved.mean > best_mean : named) &&
            holds_durations(sniffer, column, &moved, holds)) {
            best = column;
            best_named = named;
            best_mean = moved.mean;
        }
    }
    return best;
}

static size_t column_with(const ws_layout *layout, ws_column_role role) {
    for (size_t column = 0; column < layout->width; column++)
        if (layout->traits[column].role == role)
            return column;
    return WS_NO_COLUMN;
}

/* A start and an end give a duration, unless they only label the samples of another clock. */
static size_t find_end_column(const ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    size_t start = column_with(layout, WS_START_TIME);
    size_t end = column_with(layout, WS_END_TIME);
    if (start == WS_NO_COLUMN || end == WS_NO_COLUMN || has_other_clock(sniffer, start, end) ||
        (sniffer->rows > 1 && !sniffer->facts[start].changes))
        return WS_NO_COLUMN;
    layout->traits[start].time = true;
    return end;
}

void ws_detect_duration(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    ws_interval_layout *intervals = &layout->intervals;
    if (layout->format->rows != WS_SAMPLE_ROWS) {
        intervals->column = column_with(layout, WS_DURATION);
    } else if (layout->format->generic) {
        table_holds holds = what_table_holds(sniffer);
        if (sniffer->diagnostics->options->period > 0 && !holds.energy)
            return;
        intervals->column = guess_duration(sniffer, holds);
        if (intervals->column == WS_NO_COLUMN) {
            intervals->column = find_end_column(sniffer);
            intervals->column_is_end = intervals->column != WS_NO_COLUMN;
        }
    }
    if (intervals->column != WS_NO_COLUMN) {
        intervals->unit = unit_of(&layout->traits[intervals->column]);
        intervals->decimal_mark = sniffer->facts[intervals->column].decimal_mark;
    }
}
