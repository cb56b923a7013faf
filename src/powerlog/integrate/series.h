/* Turns one channel's readings, in the log's order, into segments. */
#pragma once

#include "powerlog/detect/column_names.h"
#include "powerlog/diagnostics.h"
#include "powerlog/integrate/nesting.h"
#include "support/clock.h"
#include "support/histogram.h"

/* A gap is a step longer than this, and than WS_GAP_FACTOR usual steps. */
#define WS_SHORTEST_GAP (5 * WS_SECOND)
enum { WS_GAP_FACTOR = 20 };

/* The latest sample, and the sums that every sample updates. */
typedef struct ws_last_sample {
    int64_t time;
    double value;
    uint64_t samples;
    uint64_t room;      /* how many more steps the open segment of power takes */
    double open_energy; /* in half nanojoules */
} ws_last_sample;

typedef struct ws_log_series {
    ws_quantity quantity;
    bool merging;
    bool of_intervals; /* it is fed by ws_log_series_add_interval */
    ws_overlap_rule overlap_rule;
    double ceiling; /* a higher reading is a sensor's code for a failure */
    ws_spill *spill;

    ws_last_sample last_sample;
    int64_t open_start; /* of the segment that is being merged; the last_sample's time if none is */
    ws_histogram steps;
    ws_chain_end chain;
    int64_t first;
    int64_t last;

    bool new_run;    /* the next sample does not connect to the latest */
    bool unordered;  /* an interval starts before an earlier one ends */
    double unplaced; /* joules counted while the log's time stood still */
    double rise;     /* the counter's latest increase, in joules */
    bool fallen;     /* the counter's latest value is below the one before */
    int64_t time_before_fall;
    double value_before_fall;

    uint64_t rows; /* with failed readings; they keep time in a log that has none */
    ws_incidents failed;
    ws_incidents steps_back;
    ws_incidents same_time;
    ws_incidents falls;
} ws_log_series;

/* `start` is before `end`. Intervals may overlap, and come in any order. */
void ws_log_series_add_interval(ws_log_series *series, int64_t start, int64_t end, double joules);

/* The time from the latest sample to the next holds no energy. */
void ws_log_series_end_run(ws_log_series *series);

void ws_log_series_add_slowly(ws_log_series *series, int64_t time, double value, uint64_t line);

/* The usual case: an ordinary step of power that the open segment has room for. It calls nothing,
 * so that a loop can keep `last_sample` in registers. */
static inline bool ws_log_series_extend(ws_log_series *series, ws_last_sample *last_sample,
                                        int64_t time, double value) {
    uint64_t step = (uint64_t)(time - last_sample->time);
    if (WS_UNLIKELY(!last_sample->room || step - 1 >= WS_SHORTEST_GAP ||
                    !(value >= 0 && value <= series->ceiling)))
        return false;
    if (WS_UNLIKELY(!ws_histogram_add_in_place(&series->steps, step)))
        return false;
    *last_sample = (ws_last_sample){time, value, last_sample->samples + 1, last_sample->room - 1,
                                    last_sample->open_energy +
                                        (last_sample->value + value) * (double)(int64_t)step};
    return true;
}

/* `value` is in watts or joules; NAN if the reading is missing. */
static inline void ws_log_series_add(ws_log_series *series, int64_t time, double value,
                                     uint64_t line) {
    if (WS_UNLIKELY(!ws_log_series_extend(series, &series->last_sample, time, value)))
        ws_log_series_add_slowly(series, time, value, line);
}

typedef struct ws_log_series_sum {
    ws_chain chain;
    int64_t usual_step;
    bool in_bursts; /* its short steps are under a tenth of its long ones */
    double joules;
    double seconds;
    uint64_t overlaps; /* intervals that overlap an earlier one */
    uint64_t gaps;
    int64_t first_gap;
    double gap_seconds;
    double gap_joules; /* what a counter gained in them */
} ws_log_series_sum;

/* False, with errno, if the segments could not be kept. */
bool ws_log_series_finish(ws_log_series *series, const ws_log *log, ws_log_series_sum *sum);
void ws_log_series_free(ws_log_series *series);
