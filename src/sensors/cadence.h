/* Learns how often a sensor's value really changes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { WS_CADENCE_MEMORY = 64 };

/* Zeroed knows nothing. */
typedef struct ws_cadence {
    int64_t intervals[WS_CADENCE_MEMORY];
    size_t count;
    int64_t last_change; /* 0: the next change ends no interval */
    int64_t period;      /* 0 until two changes were seen */
} ws_cadence;

void ws_cadence_changed(ws_cadence *cadence, int64_t time);

/* Changes may have gone unseen. */
static inline void ws_cadence_interrupt(ws_cadence *cadence) { cadence->last_change = 0; }
