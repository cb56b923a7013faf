/* One run of a diff: its report, its settings, and the level of each timer's calls. */
#pragma once

#include "analysis/diff/compare.h"
#include "analysis/report.h"
#include "support/config.h"

/* Of the rank whose times the report shows. */
typedef struct ws_calls {
    const ws_timer_row *row; /* NULL if no call has ended */
    const ws_merged_timer *merged;
    uint64_t warm_up; /* calls */
    ws_level seconds; /* per call, after the warm-up */
    ws_level energy;  /* the same, of all ranks together */
} ws_calls;

/* A run less its start-up and the timers that are set aside. */
typedef struct ws_steady_part {
    ws_level seconds; /* with the warm-up calls at the pace of the later ones; NAN if unknown */
    double joules;    /* with the warm-up as it was; only found where the runs' work differs */
    double tail;      /* the seconds of it that follow the last repeated call */
} ws_steady_part;

typedef struct ws_launch {
    ws_run *run;
    ws_report report;
    ws_config config;
    ws_calls *calls; /* by node */
    double work;     /* in the diff's unit */
    ws_steady_part steady;
} ws_launch;

/* Close it even on failure. */
bool ws_launch_open(ws_launch *launch, const char *folder, wattspan_error *error);
void ws_launch_close(ws_launch *launch);
