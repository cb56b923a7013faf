#include "powerlog/integrate/intervals.h"

#include "powerlog/text/number.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Given to a row that has energy, but whose duration was rounded to zero. */
#define SHORTEST_DURATION WS_MILLISECOND
/* Two cumulative rows that name no run are of one run if they start this close together. */
#define SAME_START (2 * WS_SECOND)

static bool needs_previous_rows(const ws_layout *layout) {
    bool needs = layout->intervals.cumulative;
    for (size_t i = 0; i < layout->reading_count; i++)
        needs |= layout->readings[i].traits.quantity == WS_COUNTER;
    return needs;
}

/* NULL if out of memory. Where nothing accumulates, all runs share an entry, to save memory. */
static ws_previous_row *previous_rows(ws_intervals *intervals, size_t device, uint64_t run) {
    size_t count = intervals->layout->reading_count;
    char key[48];
    snprintf(key, sizeof key, "%zx %" PRIx64, device,
             needs_previous_rows(intervals->layout) ? run : 0);
    uint32_t number = ws_names_find(&intervals->runs, key);
    if (number == WS_NO_NAME) {
        if (!WS_RESERVE(intervals->previous, intervals->capacity,
                        (intervals->runs.count + 1) * count) ||
            (number = ws_names_add(&intervals->runs, key)) == WS_NO_NAME)
            return NULL;
        memset(&intervals->previous[number * count], 0, count * sizeof *intervals->previous);
    }
    return &intervals->previous[number * count];
}

static bool continues(const ws_layout *layout, const ws_previous_row *previous,
                      const ws_rows *row) {
    if (!previous->exists || row->run || layout->format->rows != WS_CUMULATIVE_ROWS)
        return previous->exists;
    return layout->intervals.timed && layout->intervals.column != WS_NO_COLUMN &&
           llabs((row->time - row->duration) - (previous->time - previous->duration)) <= SAME_START;
}

/* The nanoseconds that the row adds. `previous` is NULL for the first row of a run. */
static int64_t length_of(const ws_interval_layout *layout, const ws_previous_row *previous,
                         const ws_rows *row) {
    int64_t step = previous && layout->timed ? row->time - previous->time : 0;
    step = WS_MIN(step, WS_LONGEST_DURATION);
    if (layout->column == WS_NO_COLUMN)
        return step > 0 ? step : layout->usual;
    if (!layout->cumulative || !previous)
        return row->duration;
    /* CodeCarbon starts its duration again with each task, while its energy goes on. */
    if (row->duration < previous->duration)
        return step > 0 ? step : row->duration;
    return row->duration - previous->duration;
}

/* A row that starts where the one before ends, but for rounding, is put exactly there. */
static int64_t start_of(const ws_intervals *intervals, const ws_log_series *series,
                        const ws_rows *row, int64_t length) {
    const ws_interval_layout *layout = &intervals->layout->intervals;
    int64_t previous_end = series->rows ? series->last_sample.time : intervals->origin;
    if (!layout->timed)
        return previous_end;
    int64_t start = layout->stamped_at_start ? row->time : row->time - length;
    return series->rows && llabs(start - previous_end) <= layout->slack ? previous_end : start;
}

static void take_reading(ws_intervals *intervals, size_t index, ws_log_series *series,
                         ws_previous_row *previous, const ws_rows *row, uint64_t line) {
    const ws_layout *layout = intervals->layout;
    const ws_log_reading *reading = &layout->readings[index];
    bool accumulates = reading->traits.quantity == WS_COUNTER;
    double value = row->values[index];
    bool valid = value >= 0 && value <= reading->ceiling;
    if (!valid)
        ws_incident(&series->failed, line);
    if (!valid && accumulates)
        return; /* the run's next row covers this one too */

    bool follows = continues(layout, previous, row);
    if (follows && accumulates && value < previous->value) {
        follows = false;
        if (!reading->from_zero)
            ws_incident(&series->falls, line);
    }
    int64_t length = length_of(&layout->intervals, follows ? previous : NULL, row);
    double joules = reading->traits.quantity == WS_POWER ? value * ws_seconds(length)
                    : accumulates && follows             ? value - previous->value
                                                         : value;
    *previous = (ws_previous_row){row->time, row->duration, value, true};
    if (valid && !length && joules > 0)
        length = SHORTEST_DURATION;
    int64_t start = start_of(intervals, series, row, length);
    if (start + length > WS_LATEST_TIME) {
        ws_incident(&series->failed, line);
        return;
    }
    intervals->earliest = WS_MIN(intervals->earliest, start);
    if (valid && length && (follows || !accumulates || reading->from_zero))
        ws_log_series_add_interval(series, start, start + length, joules);
    series->last_sample.time = start + length;
    series->rows++;
}

bool ws_intervals_take(ws_intervals *intervals, size_t device, ws_log_series *series,
                       const ws_rows *row, uint64_t line) {
    if (!intervals->started)
        intervals->origin = intervals->earliest = row->time;
    intervals->started = true;
    ws_previous_row *previous = previous_rows(intervals, device, row->run);
    for (size_t i = 0; previous && i < intervals->layout->reading_count; i++)
        if (row->values[i] != WS_ABSENT)
            take_reading(intervals, i, &series[i], &previous[i], row, line);
    return previous;
}

void ws_intervals_free(ws_intervals *intervals) {
    ws_names_free(&intervals->runs);
    free(intervals->previous);
}
