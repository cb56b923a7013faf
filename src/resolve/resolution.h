/* What resolving one process gives, and the limits within which it answers. */
#pragma once

#include "resolve/refusal.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    WS_MOST_RESOLVED = 30, /* timers; those with the most time are taken */
    WS_FEWEST_FITTED = 8,  /* calls */
};
#define WS_SHORTEST_MEAN_CALL 2.0 /* milliseconds */

#define WS_MARGIN_FLOOR 0.025 /* as a part of the process's mean watts */

/* Whether a figure is worth giving. False for NAN. */
static inline bool ws_is_narrow(double watts, double margin, double mean_watts) {
    return margin <= 0.15 * mean_watts && margin < 0.35 * watts;
}

/* Of the timer's calls in the excerpts. */
typedef struct ws_resolved_timer {
    uint32_t node;
    ws_refusal refusal;
    double calls;
    double seconds;
    double shared_joules; /* as shared by time */
    double watts;
    double margin; /* half of the 95% interval */
} ws_resolved_timer;

/* Plain data of a fixed size. */
typedef struct ws_resolution {
    ws_refusal refusal; /* of all timers; there are then none here */
    uint32_t count;
    double mean_watts;
    double period;  /* seconds that the strongest channel really resolves; 0 if unknown */
    bool has_folds; /* in which joules are shared more coarsely than elsewhere */
    ws_resolved_timer timers[WS_MOST_RESOLVED];
} ws_resolution;
