#include "powerlog/integrate/series.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum {
    /* A merged segment holds at most 1/512 of the samples so far: enough detail for a curve. */
    MERGED_SHARE = 512,
    /* If a counter falls and then jumps back by this many of its usual increases, the low value was
       a failed reading and no reset. */
    IMPLAUSIBLE_RISE = 100,
    JITTER = 4 * WS_MILLISECOND,
};

static void close_open_segment(ws_log_series *series) {
    if (series->last_sample.time > series->open_start) {
        double watts = series->last_sample.open_energy / 2 /
                       (double)(series->last_sample.time - series->open_start);
        ws_spill_append(
            series->spill, &series->chain,
            (ws_power_segment){series->open_start, series->last_sample.time, watts, NAN});
    }
    series->open_start = series->last_sample.time;
    series->last_sample.open_energy = 0;
    series->last_sample.room = 0;
    series->last = WS_MAX(series->last, series->last_sample.time);
}

static void move_to(ws_log_series *series, int64_t time) {
    close_open_segment(series);
    series->last_sample.time = series->open_start = time;
    series->first = WS_MIN(series->first, time);
}

static void count_step(ws_log_series *series, int64_t step) {
    if (!ws_histogram_add(&series->steps, ws_histogram_bucket((uint64_t)step), 1))
        series->spill->failure_errno = ENOMEM;
}

static void add_segment(ws_log_series *series, int64_t time, double start_watts, double end_watts) {
    int64_t step = time - series->last_sample.time;
    count_step(series, step);
    if (!series->merging || step > WS_SHORTEST_GAP) {
        int64_t start = series->last_sample.time;
        move_to(series, time);
        ws_spill_append(series->spill, &series->chain,
                        (ws_power_segment){start, time, start_watts, end_watts});
        return;
    }
    if (series->quantity == WS_POWER) {
        close_open_segment(series);
        series->last_sample.room = series->last_sample.samples / MERGED_SHARE;
    } else if ((series->last_sample.time - series->open_start) / step >=
               (int64_t)series->last_sample.samples / MERGED_SHARE) {
        close_open_segment(series);
    }
    series->last_sample.open_energy += (start_watts + end_watts) * (double)step;
    series->last_sample.time = time;
}

static void add_energy(ws_log_series *series, int64_t time, double joules) {
    series->unplaced += joules;
    if (time == series->last_sample.time)
        return;
    double watts = series->unplaced / ws_seconds(time - series->last_sample.time);
    series->unplaced = 0;
    add_segment(series, time, watts, watts);
}

static void add_count(ws_log_series *series, int64_t time, double value, uint64_t line) {
    if (series->fallen && value >= series->value_before_fall &&
        value - series->last_sample.value > IMPLAUSIBLE_RISE * series->rise &&
        value - series->last_sample.value >
            IMPLAUSIBLE_RISE * (value - series->value_before_fall)) {
        series->falls.count--;
        series->last_sample.samples--;
        ws_incident(&series->failed, line - 1);
        move_to(series, series->time_before_fall);
        series->last_sample.value = series->value_before_fall;
    }
    series->fallen = value < series->last_sample.value;
    if (series->fallen) {
        ws_incident(&series->falls, line);
        series->time_before_fall = series->last_sample.time;
        series->value_before_fall = series->last_sample.value;
        move_to(series, time);
        return;
    }
    if (value > series->last_sample.value)
        series->rise = value - series->last_sample.value;
    add_energy(series, time, value - series->last_sample.value);
}

void ws_log_series_add_interval(ws_log_series *series, int64_t start, int64_t end, double joules) {
    assert(series->of_intervals && start < end && joules >= 0);
    bool first = !series->last_sample.samples++;
    series->unordered |= !first && start < series->last;
    series->first = first ? start : WS_MIN(series->first, start);
    series->last = first ? end : WS_MAX(series->last, end);
    count_step(series, end - start);
    double watts = joules / ws_seconds(end - start);
    ws_spill_append(series->spill, &series->chain, (ws_power_segment){start, end, watts, watts});
}

void ws_log_series_end_run(ws_log_series *series) {
    close_open_segment(series);
    series->new_run = true;
}

void ws_log_series_add_slowly(ws_log_series *series, int64_t time, double value, uint64_t line) {
    if (!(value >= 0 && value <= series->ceiling)) {
        ws_incident(&series->failed, line);
        return;
    }
    if (series->last_sample.samples && !series->new_run && time == series->last_sample.time)
        ws_incident(&series->same_time, line);
    if (!series->last_sample.samples) {
        series->last_sample.time = series->open_start = series->first = series->last = time;
    } else if (series->new_run || time < series->last_sample.time) {
        if (!series->new_run)
            ws_incident(&series->steps_back, line);
        series->fallen = false;
        move_to(series, time);
    } else if (series->quantity == WS_COUNTER) {
        add_count(series, time, value, line);
    } else if (series->quantity == WS_STEP_ENERGY) {
        add_energy(series, time, value);
    } else if (time > series->last_sample.time) {
        add_segment(series, time, series->last_sample.value, value);
    }
    series->new_run = false;
    series->last_sample.value = value;
    series->last_sample.samples++;
}

/* Rounds down, so that of two steps the shorter is the median. */
static unsigned percentile_bucket(const ws_histogram *steps, unsigned percent) {
    uint64_t count = 0;
    for (unsigned bucket = 0; (bucket = ws_histogram_next(steps, bucket)) < WS_HISTOGRAM_BUCKETS;)
        count += ws_histogram_count(steps, bucket++);
    uint64_t seen = 0;
    for (unsigned bucket = 0; (bucket = ws_histogram_next(steps, bucket)) < WS_HISTOGRAM_BUCKETS;
         bucket++)
        if ((seen += ws_histogram_count(steps, bucket)) * 100 >= count * percent)
            return bucket;
    return 0;
}

static void place_last_energy(ws_log_series *series) {
    ws_segment_page *page = series->chain.page;
    if (!page || series->unplaced == 0)
        return;
    ws_power_segment *last = &page->items[page->count - 1];
    double watts = series->unplaced / ws_seconds(last->end - last->start);
    last->start_watts += watts;
    last->end_watts += watts;
}

static bool put_in_order(ws_log_series *series, const ws_log *log, uint64_t *overlaps) {
    ws_chain unordered = {series->chain.first, INT64_MAX};
    series->chain = (ws_chain_end){0};
    if (!ws_flatten_intervals(log, unordered, series->last_sample.samples, series->overlap_rule,
                              &series->chain, overlaps))
        return false;
    ws_spill_close_chain(series->spill, &series->chain);
    return !(errno = series->spill->failure_errno);
}

bool ws_log_series_finish(ws_log_series *series, const ws_log *log, ws_log_series_sum *sum) {
    if (!series->of_intervals) {
        close_open_segment(series);
        place_last_energy(series);
    }
    ws_spill_close_chain(series->spill, &series->chain);
    uint64_t overlaps = 0;
    if ((errno = series->spill->failure_errno) ||
        (series->unordered && !put_in_order(series, log, &overlaps)))
        return false;

    unsigned bucket = percentile_bucket(&series->steps, 50);
    uint64_t usual_at_most = WS_MIN(ws_histogram_low(bucket + 1), INT64_MAX / WS_GAP_FACTOR);
    int64_t longest = series->of_intervals
                          ? INT64_MAX
                          : WS_MAX(WS_SHORTEST_GAP, (int64_t)usual_at_most * WS_GAP_FACTOR);
    bool bridged = log->rule == WS_RULE_ZEUS || series->quantity == WS_COUNTER;
    *sum = (ws_log_series_sum){.chain = {series->chain.first, bridged ? INT64_MAX : longest},
                               .usual_step = (int64_t)ws_histogram_middle(bucket),
                               .overlaps = overlaps};
    uint64_t short_step = ws_histogram_low(percentile_bucket(&series->steps, 10));
    uint64_t long_step = ws_histogram_low(percentile_bucket(&series->steps, 90));
    sum->in_bursts = long_step / 10 > WS_MAX(short_step, JITTER);
    ws_log_cursor cursor;
    ws_spill_open(&cursor, log, sum->chain);
    double nanoseconds = 0;
    for (ws_power_segment segment; ws_spill_next(&cursor, &segment);) {
        int64_t step = segment.end - segment.start;
        bool merged = isnan(segment.end_watts);
        segment.end_watts = merged ? segment.start_watts : segment.end_watts;
        double joules = ws_power_segment_joules(&segment, segment.start, segment.end);
        if (!merged && step > longest) {
            sum->first_gap = sum->gaps++ ? sum->first_gap : segment.start;
            sum->gap_seconds += ws_seconds(step);
            sum->gap_joules += joules;
            if (!bridged)
                continue;
        }
        sum->joules += joules;
        nanoseconds += (double)step;
    }
    sum->seconds = nanoseconds / 1e9;
    return !cursor.failed;
}

void ws_log_series_free(ws_log_series *series) {
    ws_histogram_free(&series->steps);
    free(series->chain.page);
}
