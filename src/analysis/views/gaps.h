/* The stretches of a rank's time whose record was lost to damage, so that no chart draws across. */
#pragma once

#include "analysis/views/curve.h"
#include "reader/stored_run.h"

/* Seconds from the run's start: from the last pulse before the damage to the first after it. */
typedef struct ws_gap {
    double start;
    double end;
} ws_gap;

/* Zeroed is empty. */
typedef struct ws_gaps {
    ws_gap *items;
    size_t count;
    size_t capacity;
} ws_gaps;

/* Fills empty `gaps`, to free either way. Reads only the files that are known to be damaged. */
bool ws_gaps_find(const ws_run *run, int64_t rank, ws_gaps *gaps, wattspan_error *error);
void ws_gaps_free(ws_gaps *gaps);

/* Sets `broken[i]` where a gap lies between dot i and the one before it. */
void ws_gaps_mark(const ws_gaps *gaps, const ws_dot *dots, size_t count, bool *broken);

/* Whether bytes or whole frames of any of its files are lost. */
bool ws_run_is_damaged(const ws_run *run);
