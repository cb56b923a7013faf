/* Ranks against time: by what fraction each rank's work exceeds the median rank's. Waiting is not
 * work, so a slow rank stands out although all ranks take equally long over a step. */
#pragma once

#include "analysis/findings/lockstep.h"
#include "analysis/findings/rank_series.h"

enum { WS_LATENESS_STRETCHES = 64 };

/* Zeroed is absent, as it is for a run of one rank. */
typedef struct ws_lateness {
    size_t rank_count;
    size_t stretch_count;
    double seconds; /* from the run's start to its end, which the stretches divide equally */
    int64_t *ranks; /* ascending */
    float *values;  /* by rank's index, then by stretch; NAN if unknown */
} ws_lateness;

/* `classes` are by ws_track_class. False if out of memory. Free it either way. */
bool ws_lateness_make(ws_lateness *lateness, const ws_run *run, const ws_rank_series_list *series,
                      const ws_lockstep *classes);
void ws_lateness_free(ws_lateness *lateness);
