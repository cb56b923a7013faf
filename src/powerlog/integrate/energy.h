/* The energy of one or more logs within a window of time. */
#pragma once

#include "powerlog/powerlog.h"

enum { WS_CURVE_POINTS = 60 };

typedef struct ws_channel_energy {
    const ws_log *log;
    const ws_log_channel *channel;
    uint64_t samples;
    double seconds;
    double joules;
} ws_channel_energy;

typedef struct ws_energy {
    ws_log *const *logs;
    size_t log_count;
    int64_t from; /* the window, cut to the logs */
    int64_t to;
    int64_t first; /* the earliest sample */
    double joules;
    double seconds; /* in which any counted channel was integrated */
    ws_channel_energy *channels;
    size_t channel_count;
    double curve[WS_CURVE_POINTS]; /* watts over equal parts of the window; NAN where unknown */
} ws_energy;

/* `start` and `end` are seconds from the earliest sample, or if negative from the latest; NAN is
 * open. A window needs logs that were read without `totals_only`. The logs share one rule. */
bool ws_integrate(ws_energy *energy, ws_log *const *logs, size_t count, double start, double end,
                  wattspan_error *error);
void ws_energy_free(ws_energy *energy);
