/* One thing that is wrong with a run. */
#pragma once

#include "reader/stored_run.h"

#include <math.h>

/* In seconds from the run's start. */
typedef struct ws_period {
    double start;
    double end;
} ws_period;

#define WS_WHOLE_RUN ((ws_period){NAN, NAN})

/* A time on the process's clock, in seconds from the run's start. */
static inline double ws_run_time(const ws_run *run, const ws_process *process, int64_t time) {
    return fmax(((double)ws_wall_time(process, time) - (double)run->start_wall) / 1e9, 0);
}

typedef struct ws_finding {
    const char *kind; /* a constant: "slow_rank" */
    int64_t rank;     /* -1 for none */
    uint32_t node;    /* WS_ROOT_NODE for none */
    char *message;    /* to free */
    char advice[256]; /* one sentence, with no text of the user's */
    double seconds;   /* at stake */
    double joules;
    ws_period when;
} ws_finding;

typedef struct ws_findings {
    ws_finding *items;
    size_t count;
    size_t capacity;
} ws_findings;
