/* One of the two runs of a diff: its report, and the level of each timer's calls. */
#pragma once

#include "analysis/diff/compare.h"
#include "analysis/report.h"

/* Of the rank whose times the report shows. */
typedef struct ws_calls {
    const ws_timer_row *row; /* NULL if no call has ended */
    uint64_t warm_up;        /* calls */
    ws_level seconds;        /* per call, after the warm-up */
    ws_level energy;         /* the same, of all ranks together */
} ws_calls;

typedef struct ws_side {
    ws_run *run;
    ws_report report;
    ws_calls *calls; /* by node */
} ws_side;

/* Close it even on failure. */
bool ws_side_open(ws_side *side, const char *folder, wattspan_error *error);
void ws_side_close(ws_side *side);
