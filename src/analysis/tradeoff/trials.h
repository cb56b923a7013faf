/* The trials of a trade-off, from runs and from the rows of files. */
#pragma once

#include "analysis/sweep/run_table.h"
#include "analysis/tradeoff/tradeoff.h"

#define WS_BATCH_SIZE_KEY "batch_size"
#define WS_POWER_LIMIT_KEY "power_limit"

/* A row of a file. */
typedef struct ws_given_trial {
    ws_trial trial;
    const char *place;       /* "sweep.csv, line 3" */
    const char *config_json; /* its cells, by their titles */
} ws_given_trial;

typedef struct ws_left_out {
    const char *input;
    const char *reason;
} ws_left_out;

typedef struct ws_trials {
    ws_trial *items;
    size_t count;
    ws_names by;        /* the keys of their settings; empty for batch size and power limit */
    ws_names differing; /* the keys whose values differ among the runs */
    ws_left_out *left_out;
    size_t left_out_count;
    ws_names warnings;

    ws_run_table table;
    struct ws_candidate *candidates; /* the table's rows, then the given trials */
    size_t candidate_count;
    ws_value *values;
    ws_names texts;
} ws_trials;

/* What is unusable is left out, and is no failure. With no keys in `by`, runs that have no batch
 * size go by the keys that differ. Free the trials even on failure. */
bool ws_trials_gather(ws_trials *trials, const ws_paths *folders, const ws_given_trial *given,
                      size_t given_count, const ws_names *by, wattspan_error *error);
void ws_trials_free(ws_trials *trials);
