/* The head's rows of one device, read with the layout found so far, for the steps of detection that
 * need the rows in their order. */
#pragma once

#include "powerlog/detect/sniffer.h"

typedef struct ws_trial_row {
    int64_t time;
    int64_t duration; /* or WS_NO_DURATION */
    uint64_t run;
    bool after_header;
} ws_trial_row;

typedef struct ws_trial_rows {
    size_t count;
    size_t readings;
    ws_trial_row *rows;
    double *values;      /* `readings` for each row */
    bool borrowed_times; /* some row has no time of its own, and takes that of an earlier line */
} ws_trial_rows;

/* Keeps the rows of the first device that have the first reading's column. Frees what `trial` held
 * before, and it needs freeing whatever the result. */
bool ws_read_trial_rows(ws_sniffer *sniffer, ws_trial_rows *trial);
void ws_trial_rows_free(ws_trial_rows *trial);

static inline double ws_trial_value(const ws_trial_rows *trial, size_t row, size_t reading) {
    return trial->values[row * trial->readings + reading];
}

/* Each row is a run of its own. */
bool ws_rows_are_runs(const ws_trial_rows *trial);

/* In this order, after the steps of sniffer.h. The second may read the trial rows again. */
void ws_confirm_durations(ws_sniffer *sniffer, const ws_trial_rows *trial);
bool ws_detect_concurrent_runs(ws_sniffer *sniffer, ws_trial_rows *trial);
bool ws_detect_interleaving(ws_sniffer *sniffer, const ws_trial_rows *trial);
void ws_detect_intervals(ws_sniffer *sniffer, const ws_trial_rows *trial);

/* Decides for each column of energy whether it accumulates or holds each row's own. Returns whether
 * any holds each row's own. */
bool ws_detect_energy_kinds(ws_sniffer *sniffer, const ws_trial_rows *trial);
