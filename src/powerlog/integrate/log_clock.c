#include "powerlog/integrate/log_clock.h"

#include "powerlog/integrate/series.h"
#include "powerlog/text/number.h"

#include <math.h>
#include <stdlib.h>

enum { SERIAL_DAY_OF_1970 = 25569 };

static ws_date_order other_order(ws_date_order order) {
    return order == WS_DAY_FIRST ? WS_MONTH_FIRST : WS_DAY_FIRST;
}

static int64_t local_in(const ws_timestamp *stamp, ws_date_order order) {
    int64_t time = 0;
    ws_timestamp_local(stamp, order, &time);
    return time;
}

static ws_date_order first_guess(const ws_timestamp *stamp, int64_t run_start) {
    return run_start && llabs(local_in(stamp, WS_MONTH_FIRST) - run_start) <
                            llabs(local_in(stamp, WS_DAY_FIRST) - run_start)
               ? WS_MONTH_FIRST
               : WS_DAY_FIRST;
}

bool ws_log_clock_init(ws_log_clock *times, const ws_layout *layout,
                       ws_log_diagnostics *diagnostics) {
    const ws_log_options *options = diagnostics->options;
    *times = (ws_log_clock){.layout = layout->time,

                            .zone_assumed = !options->tz,
                            .guess = first_guess(&layout->time.example, options->run_start)};
    bool has_default = options->default_tz && *options->default_tz;
    const char *zone = options->tz           ? options->tz
                       : layout->format->utc ? "UTC"
                       : has_default         ? options->default_tz
                                             : NULL;
    if (!ws_zone_init(&times->zone, zone, options))
        return ws_fail(diagnostics->error, WATTSPAN_BAD_ARGUMENT,
                       "unknown time zone '%s': give an IANA name such as Europe/Berlin, or an "
                       "offset such as +02:00",
                       zone);
    /* Without a date, no zone's rules can be applied. */
    if (layout->time.kind == WS_TIME_OF_DAY && !options->run_start)
        times->zone = (ws_zone){0};
    else if (layout->time.kind == WS_TIME_OF_DAY)
        times->base = options->run_start / WS_DAY * WS_DAY;
    return true;
}

/* Fixes the order of day and month. Earlier times were read with the guessed order, so later ones
 * are offset to continue from them, and `shift` corrects them all at the end. */
static void settle(ws_log_clock *times, ws_date_order order) {
    times->layout.order = order;
    if (times->last_stamp.year) {
        times->shift =
            local_in(&times->last_stamp, order) - local_in(&times->last_stamp, times->guess);
        times->base = -times->shift;
    }
}

/* False if the step to `stamp` depends on the order, and neither is clearly the one. */
static bool weigh_orders(ws_log_clock *times, const ws_timestamp *stamp) {
    ws_date_order other = other_order(times->guess);
    if (stamp->month > 12 || stamp->day > 12) {
        settle(times, stamp->month > 12 ? WS_DAY_FIRST : WS_MONTH_FIRST);
        return true;
    }
    const ws_timestamp *last = times->last_stamp.year ? &times->last_stamp : stamp;
    int64_t step = llabs(local_in(stamp, times->guess) - local_in(last, times->guess));
    int64_t other_step = llabs(local_in(stamp, other) - local_in(last, other));
    int64_t shorter = WS_MIN(step, other_step);
    if (step == other_step) {
        times->last_step = step ? step : times->last_step;
    } else if (shorter <= WS_DAY / 2) {
        times->by_continuity = true;
        settle(times, step == shorter ? times->guess : other);
    } else if (!times->last_step || shorter / WS_GAP_FACTOR <= times->last_step) {
        return false;
    }
    times->last_stamp = *stamp;
    return true;
}

static bool read_dated(ws_log_clock *times, ws_cell cell, ws_cell clock, int64_t *time) {
    ws_timestamp stamp;
    ws_timestamp of_day;
    if (!ws_parse_timestamp(cell, &stamp) || !stamp.year)
        return false;
    if (times->layout.clock_column != WS_NO_COLUMN) {
        if (!ws_parse_timestamp(clock, &of_day) || !of_day.has_clock || of_day.clock > WS_DAY)
            return false;
        stamp.clock = of_day.clock;
        stamp.has_zone = of_day.has_zone;
        stamp.east = of_day.east;
    }
    if (stamp.swappable && !times->layout.order && !weigh_orders(times, &stamp)) {
        times->undecidable = true;
        return false;
    }
    if (!ws_timestamp_local(&stamp, times->layout.order ? times->layout.order : times->guess, time))
        return false;
    *time = stamp.has_zone ? *time - stamp.east * WS_SECOND : ws_zone_to_unix(&times->zone, *time);
    *time += times->base;
    return true;
}

/* Each time is on the day that puts it nearest to the one before. */
static bool read_time_of_day(ws_log_clock *times, ws_cell cell, int64_t *time) {
    ws_timestamp stamp;
    if (!ws_parse_timestamp(cell, &stamp) || !stamp.has_clock)
        return false;
    int64_t turn = stamp.no_hours ? WS_HOUR : WS_DAY;
    int64_t step = stamp.clock - times->last_stamp.clock;
    if (times->last_stamp.has_clock && WS_MAX(stamp.clock, times->last_stamp.clock) <= turn)
        times->base += step < -turn / 2 ? turn : step > turn / 2 ? -turn : 0;
    times->last_stamp = stamp;
    *time = times->base + stamp.clock;
    *time = stamp.has_zone ? *time - stamp.east * WS_SECOND : ws_zone_to_unix(&times->zone, *time);
    return true;
}

static bool read_number(ws_log_clock *times, ws_cell cell, int64_t *time) {
    ws_number number;
    if (!ws_scan_number(cell, times->layout.decimal_mark, &number))
        return false;
    if (times->layout.kind != WS_SERIAL_DAYS)
        return ws_number_scaled(&number, times->layout.unit, time) &&
               (times->layout.kind != WS_EPOCH || *time >= WS_EARLIEST_EPOCH);
    double days = ws_number_value(&number) - SERIAL_DAY_OF_1970;
    if (!(days > 0 && days < (double)(WS_LATEST_TIME / WS_DAY)))
        return false;
    *time = ws_zone_to_unix(&times->zone, llround(days * 864e5) * WS_MILLISECOND);
    return true;
}

bool ws_log_clock_read(ws_log_clock *times, ws_cell cell, ws_cell clock, int64_t *time) {
    ws_time_kind kind = times->layout.kind;
    bool read = kind == WS_DATED         ? read_dated(times, cell, clock, time)
                : kind == WS_TIME_OF_DAY ? read_time_of_day(times, cell, time)
                                         : read_number(times, cell, time);
    times->base = WS_MAX(WS_EARLIEST_TIME, WS_MIN(times->base, WS_LATEST_TIME));
    if (!read || *time < WS_EARLIEST_TIME || *time > WS_LATEST_TIME)
        return false;
    times->first = times->started ? times->first : *time;
    times->latest = times->started ? WS_MAX(times->latest, *time) : *time;
    times->started = true;
    return true;
}

/* The whole days that bring the log's start as near as can be to the run's, or over it. */
static int64_t days_to_run(const ws_log_clock *times, int64_t run_start) {
    int64_t ahead = ((times->first - run_start) % WS_DAY + WS_DAY) % WS_DAY;
    int64_t ends_before = WS_DAY - ahead - (times->latest - times->first);
    return run_start + ahead - (ends_before < ahead ? WS_DAY : 0) - times->first;
}

int64_t ws_log_clock_finish(const ws_log_clock *times, ws_log_diagnostics *diagnostics) {
    const ws_log_options *options = diagnostics->options;
    const ws_time_layout *layout = &times->layout;
    const ws_timestamp *stamp = &times->last_stamp;
    if (times->by_continuity || (!layout->order && stamp->swappable && stamp->day != stamp->month))
        ws_log_warn(diagnostics,
                    "the dates could have the day or the month first, and were read with the "
                    "%s first; --dates dmy or mdy settles it",
                    (layout->order ? layout->order : times->guess) == WS_DAY_FIRST ? "day"
                                                                                   : "month");
    if (times->zone.changed && times->zone_assumed)
        ws_log_warn(diagnostics,
                    "the times name no zone, and were read in %s, which changes to or from "
                    "summer time during the log; --tz sets another",
                    times->zone.name ? times->zone.name : "this machine's");
    int64_t offset = llround(options->offset * 1e9);
    if (options->run_start && layout->kind == WS_TIME_OF_DAY && !layout->example.no_hours) {
        ws_log_warn(diagnostics, "the times have no date, and were put on the day of the run");
        return offset + days_to_run(times, options->run_start - offset);
    }
    if (options->run_start &&
        (!layout->kind || layout->kind == WS_ELAPSED || layout->example.no_hours)) {
        ws_log_warn(diagnostics,
                    "the log does not say when it began, so it was taken to begin with the "
                    "run; --offset moves it");
        return offset + options->run_start - times->first;
    }
    return offset + times->shift;
}
