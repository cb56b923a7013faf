/* One thing that is wrong with a run. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

/* In seconds from the run's start. */
typedef struct ws_period {
    double start;
    double end;
} ws_period;

#define WS_WHOLE_RUN ((ws_period){NAN, NAN})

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
