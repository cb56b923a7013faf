/* Finds the column, or the two, that say when each row was taken. */
#include "powerlog/detect/sniffer.h"

#include <math.h>
#include <string.h>

enum { LONGEST_ROUND = 64 }; /* rows under one time */

typedef struct candidate {
    ws_time_layout time;
    bool date_only;
    size_t changes;
    bool named;
} candidate;

static void note_order(ws_time_layout *time, const ws_timestamp *stamp) {
    if (stamp->swappable && !time->order && (stamp->month > 12 || stamp->day > 12))
        time->order = stamp->month > 12 ? WS_DAY_FIRST : WS_MONTH_FIRST;
}

static bool as_stamps(const ws_sniffer *sniffer, size_t column, candidate *found) {
    size_t stamps = 0;
    for (size_t row = 0; row < sniffer->rows &&
                         row < 8 + 4 * stamps + sniffer->rows - sniffer->facts[column].present;
         row++) {
        ws_timestamp stamp;
        if (!ws_parse_timestamp(ws_sampled_cell(sniffer, row, column), &stamp))
            continue;
        if (!stamps++ || (stamp.has_clock && !found->time.example.has_clock))
            found->time.example = stamp;
        note_order(&found->time, &stamp);
    }
    if (stamps * 2 <= sniffer->facts[column].present)
        return false;
    found->time.kind = found->time.example.year ? WS_DATED : WS_TIME_OF_DAY;
    found->date_only = !found->time.example.has_clock;
    return true;
}

/* The unit in which a number is a date from 2001 to 2096, or 0. */
static int64_t epoch_unit(double value) {
    for (int64_t unit = WS_SECOND; unit; unit /= 1000)
        if (value * (double)unit >= 1e18 && value * (double)unit < 4e18)
            return unit;
    return 0;
}

/* The usual step, if the values mostly rise as times do; else 0. */
static double usual_rise(const ws_sniffer *sniffer, size_t column) {
    size_t rises = 0;
    size_t falls = 0;
    double previous = NAN;
    for (size_t row = 0; row < sniffer->rows; row++) {
        ws_number number;
        if (!ws_scan_number(ws_sampled_cell(sniffer, row, column),
                            sniffer->facts[column].decimal_mark, &number))
            continue;
        double value = ws_number_value(&number);
        falls += value < previous;
        if (value > previous)
            sniffer->scratch[rises++] = value - previous;
        previous = value;
    }
    return falls * 2 <= rises ? ws_median(sniffer->scratch, rises) : 0;
}

/* A clock that counts from a machine's start can have the size of a Unix time in a coarser unit,
 * in which its rows would be days or minutes apart. */
static bool is_too_slow(double rise, int64_t unit) {
    double seconds = rise * ws_seconds(unit);
    return seconds >= (unit == WS_MICROSECOND ? 99 : 9e4);
}

/* Whole numbers that rise by hundreds or more are rarely seconds, unless by whole minutes. */
static int64_t guess_unit(const ws_facts *facts, double rise) {
    if (facts->fractional || rise < 100 || (fmod(rise, 60) == 0 && rise <= 86400))
        return WS_SECOND;
    return rise < 1e4 ? WS_MILLISECOND : rise < 1e7 ? WS_MICROSECOND : 1;
}

static bool as_numbers(const ws_sniffer *sniffer, size_t column, candidate *found) {
    const ws_layout *layout = sniffer->layout;
    const ws_facts *facts = &sniffer->facts[column];
    const ws_traits *traits = &layout->traits[column];
    bool untitled = !*layout->names[column] && (!layout->titles || column == 0);
    if (!ws_is_numeric(facts) || facts->with_unit || traits->quantity)
        return false;
    found->time.decimal_mark = facts->decimal_mark;
    found->time.unit = epoch_unit(facts->median);
    bool agrees =
        traits->time_unit
            ? traits->time_unit == found->time.unit || traits->time_unit == WS_SECOND
            : found->time.unit <= 1 || !is_too_slow(usual_rise(sniffer, column), found->time.unit);
    if (found->time.unit && agrees) {
        found->time.kind = WS_EPOCH;
        return found->named || ((untitled || column == 0) && usual_rise(sniffer, column) > 0);
    }
    /* With no header, only a first column of rising fractions is surely not a row's number. */
    bool bare = !layout->titles && !layout->labelled && column == 0 && layout->width > 1 &&
                facts->fractional && sniffer->diagnostics->options->period == 0;
    double rise = (found->named && !traits->unix_only) || bare ? usual_rise(sniffer, column) : 0;
    /* Intervals may come in any order, and one row alone shows no rise. */
    bool stated = traits->role == WS_START_TIME && layout->intervals.column != WS_NO_COLUMN;
    bool serial = !traits->time_unit && !stated && facts->median > 36526 && facts->median < 73050 &&
                  rise < 9e-4;
    found->time.kind = serial ? WS_SERIAL_DAYS : WS_ELAPSED;
    found->time.unit = serial              ? WS_DAY
                       : traits->time_unit ? traits->time_unit
                                           : guess_unit(facts, rise);
    return rise > 0 || stated;
}

static int rank_of(const ws_sniffer *sniffer, const candidate *found) {
    static const int by_kind[] = {[WS_DATED] = 5,
                                  [WS_EPOCH] = 5,
                                  [WS_SERIAL_DAYS] = 4,
                                  [WS_TIME_OF_DAY] = 3,
                                  [WS_ELAPSED] = 2};
    if (!found->time.kind)
        return 0;
    const ws_traits *traits = &sniffer->layout->traits[found->time.column];
    /* "step_time" may rise for a while, and "start_time" never moves. */
    int rank = found->date_only || (found->time.kind == WS_ELAPSED && traits->rest)
                   ? 1
                   : by_kind[found->time.kind];
    return found->changes ? 5 + rank : rank;
}

static candidate candidate_at(const ws_sniffer *sniffer, size_t column) {
    const ws_layout *layout = sniffer->layout;
    candidate found = {.time = {.column = column, .clock_column = WS_NO_COLUMN},
                       .changes = sniffer->facts[column].changes,
                       .named = layout->traits[column].time};
    bool may_be_stamp =
        found.named || !*layout->names[column] || !ws_is_numeric(&sniffer->facts[column]);
    if (!(may_be_stamp && as_stamps(sniffer, column, &found)) &&
        !as_numbers(sniffer, column, &found))
        found.time.kind = WS_NO_TIME;
    return found;
}

/* Finds times on lines of their own, as `while true; do date; rocm-smi --csv; done` writes them. */
static ws_time_layout times_on_own_lines(const ws_sniffer *sniffer) {
    ws_time_layout time = {
        .column = WS_NO_COLUMN, .clock_column = WS_NO_COLUMN, .decimal_mark = '.'};
    size_t count = 0;
    for (size_t i = 0; i < sniffer->head.count; i++) {
        ws_cell line = ws_cell_trim(sniffer->head.lines[i].text);
        ws_timestamp stamp;
        ws_number number;
        if (ws_parse_timestamp(line, &stamp) && stamp.has_clock) {
            time.kind = stamp.year ? WS_DATED : WS_TIME_OF_DAY;
            time.example = stamp;
            note_order(&time, &stamp);
            count++;
        } else if (ws_scan_number(line, '.', &number) && epoch_unit(ws_number_value(&number))) {
            time.kind = WS_EPOCH;
            time.unit = epoch_unit(ws_number_value(&number));
            count++;
        }
    }
    if (count < 2 || count * LONGEST_ROUND < sniffer->rows || sniffer->facts[0].median > 1e9)
        time.kind = WS_NO_TIME;
    return time;
}

static ws_time_layout best_time(const ws_sniffer *sniffer) {
    candidate best = {0};
    candidate date = {0};
    for (size_t column = 0; column < sniffer->layout->width; column++) {
        if (column == sniffer->layout->intervals.column)
            continue;
        candidate found = candidate_at(sniffer, column);
        if (found.date_only && !date.time.kind)
            date = found;
        int rank = rank_of(sniffer, &found);
        int best_rank = rank_of(sniffer, &best);
        if (rank > best_rank || (rank && rank == best_rank && found.changes > best.changes * 3 / 2))
            best = found;
    }
    if (best.time.kind == WS_TIME_OF_DAY && date.time.kind && !best.time.example.no_hours) {
        date.time.clock_column = best.time.column;
        return date.time;
    }
    return best.time.kind ? best.time : times_on_own_lines(sniffer);
}

/* Finds further columns that add to the time, as in "hour,minute,second" or "sec,nsec". */
static void find_parts(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    ws_time_layout *time = &layout->time;
    size_t finest = time->clock_column != WS_NO_COLUMN ? time->clock_column : time->column;
    const ws_facts *main_facts = &sniffer->facts[finest];
    bool repeats = main_facts->changes + 1 < sniffer->rows && !main_facts->fractional &&
                   !time->example.decimals;
    bool on_a_dial =
        time->kind == WS_ELAPSED && time->unit >= WS_SECOND && main_facts->highest < 60;
    for (size_t column = 0; column < layout->width && time->part_count < WS_COUNT(time->parts);
         column++) {
        ws_cell name = ws_cell_of(layout->names[column]);
        const ws_facts *facts = &sniffer->facts[column];
        int64_t unit = ws_cell_is(name, "day") ? WS_DAY : layout->traits[column].time_unit;
        bool fraction =
            repeats && facts->highest * (double)unit < 1e9 && !facts->fractional &&
            ws_cell_among(name,
                          "ms msec millis millisecond milliseconds usec tv_usec nsec tv_nsec");
        bool dial = on_a_dial && facts->highest < 60 &&
                    ws_cell_among(name, "day hour minute min second sec");
        if (unit && column != finest && facts->numbers && (fraction || dial))
            time->parts[time->part_count++] = (ws_time_part){column, unit};
    }
}

static bool settle_order(ws_sniffer *sniffer) {
    ws_time_layout *time = &sniffer->layout->time;
    const char *asked = sniffer->diagnostics->options->dates;
    if (asked) {
        ws_date_order order = ws_cell_is(ws_cell_of(asked), "dmy") ? WS_DAY_FIRST : WS_MONTH_FIRST;
        if (time->order && time->order != order)
            return ws_log_refuse(sniffer->diagnostics, 0,
                                 "its dates have the %s first, against --dates",
                                 time->order == WS_DAY_FIRST ? "day" : "month");
        time->order = order;
    }
    if (!time->order)
        time->order =
            time->example.date_mark == '.' ? WS_DAY_FIRST : sniffer->layout->format->date_order;
    return true;
}

bool ws_detect_time(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    layout->time = best_time(sniffer);
    if (layout->time.kind && layout->time.column != WS_NO_COLUMN)
        find_parts(sniffer);
    if (layout->intervals.column_is_end &&
        (layout->time.column == WS_NO_COLUMN ||
         layout->traits[layout->time.column].role != WS_START_TIME))
        layout->intervals = (ws_interval_layout){.column = WS_NO_COLUMN};
    if (sniffer->diagnostics->options->period > 0)
        return settle_order(sniffer);
    if (layout->time.kind == WS_ELAPSED && !layout->traits[layout->time.column].time_unit) {
        int64_t unit = layout->time.unit;
        ws_log_warn(sniffer->diagnostics, "the times name no unit, and were read as elapsed %s",
                    unit == WS_SECOND        ? "seconds"
                    : unit == WS_MILLISECOND ? "milliseconds"
                    : unit == WS_MICROSECOND ? "microseconds"
                                             : "nanoseconds");
    } else if (layout->time.kind == WS_SERIAL_DAYS) {
        ws_log_warn(sniffer->diagnostics, "the times were read as a spreadsheet's days since 1900");
    } else if (layout->time.example.no_hours) {
        ws_log_warn(sniffer->diagnostics, "the times were read as minutes and seconds");
    } else if (layout->time.kind == WS_TIME_OF_DAY && layout->time.example.no_seconds) {
        ws_log_warn(sniffer->diagnostics, "the times were read as hours and minutes; if they are "
                                          "minutes and seconds, give --period");
    }
    return settle_order(sniffer);
}
