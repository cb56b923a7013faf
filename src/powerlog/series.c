#include "powerlog/series.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum {
    /* A merged stretch takes this share of the samples so far: enough detail for a curve. */
    MERGED_SHARE = 512,
    /* A counter that returns from a fall by this many rises at once had only failed to read. */
    IMPLAUSIBLE_RISE = 100,
    JITTER = 4 * WS_MILLISECOND,
};

static void close_open_stretch(ws_log_series *series) {
    if (series->tip.time > series->open_start) {
        double watts =
            series->tip.open_energy / 2 / (double)(series->tip.time - series->open_start);
        ws_store_append(series->store, &series->chain,
                        (ws_stretch){series->open_start, series->tip.time, watts, NAN});
    }
    series->open_start = series->tip.time;
    series->tip.open_energy = 0;
    series->tip.room = 0;
    series->last = WS_MAX(series->last, series->tip.time);
}

static void move_to(ws_log_series *series, int64_t time) {
    close_open_stretch(series);
    series->tip.time = series->open_start = time;
    series->first = WS_MIN(series->first, time);
}

static void add_stretch(ws_log_series *series, int64_t time, double start_watts, double end_watts) {
    int64_t step = time - series->tip.time;
    if (!ws_histogram_add(&series->steps, ws_histogram_bucket((uint64_t)step), 1))
        series->store->failure_errno = ENOMEM;
    if (!series->merging || step > WS_SHORTEST_GAP) {
        int64_t start = series->tip.time;
        move_to(series, time);
        ws_store_append(series->store, &series->chain,
                        (ws_stretch){start, time, start_watts, end_watts});
        return;
    }
    if (series->quantity == WS_POWER) {
        close_open_stretch(series);
        series->tip.room = series->tip.samples / MERGED_SHARE;
    } else if ((series->tip.time - series->open_start) / step >=
               (int64_t)series->tip.samples / MERGED_SHARE) {
        close_open_stretch(series);
    }
    series->tip.open_energy += (start_watts + end_watts) * (double)step;
    series->tip.time = time;
}

static void add_energy(ws_log_series *series, int64_t time, double joules) {
    series->unplaced += joules;
    if (time == series->tip.time)
        return;
    double watts = series->unplaced / ws_seconds(time - series->tip.time);
    series->unplaced = 0;
    add_stretch(series, time, watts, watts);
}

static void add_count(ws_log_series *series, int64_t time, double value, uint64_t line) {
    if (series->fallen && value >= series->value_before_fall &&
        value - series->tip.value > IMPLAUSIBLE_RISE * series->rise &&
        value - series->tip.value > IMPLAUSIBLE_RISE * (value - series->value_before_fall)) {
        series->falls.count--;
        series->tip.samples--;
        ws_incident(&series->failed, line - 1);
        move_to(series, series->time_before_fall);
        series->tip.value = series->value_before_fall;
    }
    series->fallen = value < series->tip.value;
    if (series->fallen) {
        ws_incident(&series->falls, line);
        series->time_before_fall = series->tip.time;
        series->value_before_fall = series->tip.value;
        move_to(series, time);
        return;
    }
    if (value > series->tip.value)
        series->rise = value - series->tip.value;
    add_energy(series, time, value - series->tip.value);
}

void ws_log_series_add_slowly(ws_log_series *series, int64_t time, double value, uint64_t line) {
    if (!(value >= 0 && value <= series->ceiling)) {
        ws_incident(&series->failed, line);
        return;
    }
    if (series->tip.samples && time == series->tip.time)
        ws_incident(&series->same_time, line);
    if (!series->tip.samples) {
        series->tip.time = series->open_start = series->first = series->last = time;
    } else if (time < series->tip.time) {
        ws_incident(&series->steps_back, line);
        series->fallen = false;
        move_to(series, time);
    } else if (series->quantity == WS_COUNTER) {
        add_count(series, time, value, line);
    } else if (series->quantity == WS_STEP_ENERGY) {
        add_energy(series, time, value);
    } else if (time > series->tip.time) {
        add_stretch(series, time, series->tip.value, value);
    }
    series->tip.value = value;
    series->tip.samples++;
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
    ws_stretch_page *page = series->chain.page;
    if (!page || series->unplaced == 0)
        return;
    ws_stretch *last = &page->items[page->count - 1];
    double watts = series->unplaced / ws_seconds(last->end - last->start);
    last->start_watts += watts;
    last->end_watts += watts;
}

bool ws_log_series_finish(ws_log_series *series, const ws_log *log, ws_log_series_sum *sum) {
    close_open_stretch(series);
    place_last_energy(series);
    ws_store_close_chain(series->store, &series->chain);
    if ((errno = series->store->failure_errno))
        return false;

    unsigned bucket = percentile_bucket(&series->steps, 50);
    uint64_t usual_at_most = WS_MIN(ws_histogram_low(bucket + 1), INT64_MAX / WS_GAP_FACTOR);
    int64_t longest = WS_MAX(WS_SHORTEST_GAP, (int64_t)usual_at_most * WS_GAP_FACTOR);
    bool bridged = log->rule == WS_RULE_ZEUS || series->quantity == WS_COUNTER;
    *sum = (ws_log_series_sum){.chain = {series->chain.first, bridged ? INT64_MAX : longest},
                               .usual_step = (int64_t)ws_histogram_middle(bucket)};
    uint64_t short_step = ws_histogram_low(percentile_bucket(&series->steps, 10));
    uint64_t long_step = ws_histogram_low(percentile_bucket(&series->steps, 90));
    sum->in_bursts = long_step / 10 > WS_MAX(short_step, JITTER);
    ws_log_cursor cursor;
    ws_store_open(&cursor, log, sum->chain);
    double nanoseconds = 0;
    for (ws_stretch stretch; ws_store_next(&cursor, &stretch);) {
        int64_t step = stretch.end - stretch.start;
        bool merged = isnan(stretch.end_watts);
        stretch.end_watts = merged ? stretch.start_watts : stretch.end_watts;
        double joules = ws_stretch_joules(&stretch, stretch.start, stretch.end);
        if (!merged && step > longest) {
            sum->first_gap = sum->gaps++ ? sum->first_gap : stretch.start;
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
