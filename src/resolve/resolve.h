/* The watts of timers that are shorter than the sensor's period. docs/short-timers.md explains the
 * method. It works on excerpts of one process, which the caller reads, and knows no files. */
#pragma once

#include "format/records.h"
#include "resolve/activity.h"
#include "resolve/ticks.h"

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
