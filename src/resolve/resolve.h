/* The watts of timers that are shorter than the sensor's period. docs/short-timers.md explains the
 * method. It works on excerpts of one process, which the caller reads, and knows no files. */
#pragma once

#include "format/records.h"
#include "resolve/activity.h"
#include "resolve/ticks.h"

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
    ws_resolved_timer timers[WS_MOST_RESOLVED];
} ws_resolution;

/* A process's counted channel. */
typedef struct ws_ticked_channel {
    ws_channel_kind kind;
    ws_ticks ticks;
} ws_ticked_channel;

/* Why no timers at all could be resolved on these channels, as far as their ticks tell. */
ws_refusal ws_refuse_channels(const ws_ticked_channel *channels, size_t count);

/* With `has_gpu`, only synchronised timers and their parents are answered. False if out of memory.
 */
bool ws_resolve(ws_excerpts *excerpts, const ws_ticked_channel *channels, size_t count,
                bool has_gpu, ws_resolution *resolution);
