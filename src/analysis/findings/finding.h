/* One thing that is wrong with a run. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct ws_finding {
    const char *kind; /* a constant: "slow_rank" */
    int64_t rank;     /* -1 for none */
    uint32_t node;    /* WS_ROOT_NODE for none */
    char *message;    /* to free */
    double seconds;   /* at stake */
    double joules;
} ws_finding;

typedef struct ws_findings {
    ws_finding *items;
    size_t count;
    size_t capacity;
} ws_findings;
