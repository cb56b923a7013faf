/* The steps by which ws_find_layout gets from a log's first lines to its layout. */
#pragma once

#include "powerlog/detect/layout.h"
#include "powerlog/text/number.h"

/* A rising column began at zero if its first value is at most this many of its usual rises. */
#define WS_MOST_STEPS_FROM_ZERO 2.5

/* Fewer durations than this may rise one after another by chance. */
enum { WS_RISES_BEYOND_CHANCE = 5 };

/* What the values of one column look like. */
typedef struct ws_facts {
    size_t present; /* not missing */
    size_t numbers;
    size_t with_unit; /* of power or energy */
    size_t with_other_suffix;
    size_t fractional;
    size_t changes; /* from one row to the next */
    size_t falls;
    int decimals; /* if all have as many; else -1 */
    char decimal_mark;
    bool mark_assumed;
    double median;
    double highest;
    ws_cell example;
} ws_facts;

typedef struct ws_sniffer {
    ws_layout *layout;
    ws_head head;
    ws_log_diagnostics *diagnostics;
    ws_cell *cells;  /* scratch for one line */
    double *scratch; /* one for each line */
    ws_cell *sample; /* the head's rows, `width` cells each */
    size_t rows;
    ws_facts *facts;    /* by column */
    bool row_per_epoch; /* a column numbers a training's epochs, and each has one row */
} ws_sniffer;

static inline ws_cell ws_sampled_cell(const ws_sniffer *sniffer, size_t row, size_t column) {
    return sniffer->sample[row * sniffer->layout->width + column];
}

static inline bool ws_is_numeric(const ws_facts *facts) {
    return facts->numbers * 2 > facts->present;
}

/* In this order. */
bool ws_detect_shape(ws_sniffer *sniffer);
bool ws_detect_sample(ws_sniffer *sniffer);
void ws_detect_runs(ws_sniffer *sniffer);
void ws_detect_duration(ws_sniffer *sniffer);
bool ws_detect_time(ws_sniffer *sniffer);
void ws_detect_keys(ws_sniffer *sniffer);
bool ws_detect_readings(ws_sniffer *sniffer);

/* Whether a column of this name holds readings, or is the one that the user asked for. */
bool ws_names_reading(const ws_sniffer *sniffer, ws_cell name);

/* Whether `wanted` is the name, with or without its unit. */
bool ws_name_matches(ws_cell name, ws_cell wanted);

/* How many different values a column goes round, again and again; 0 if it does not. */
size_t ws_column_cycle(const ws_sniffer *sniffer, size_t column);

/* A date, a time of day or a Unix time. */
bool ws_is_time(ws_cell cell);

bool ws_column_is_taken(const ws_layout *layout, size_t column);

/* Reorders `values`. The lower of two middles; 0 if there are none. */
double ws_median(double *values, size_t count);
