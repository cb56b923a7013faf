/* Ties a GPU's clock to ours. CUDA gives only the time between two events, so one event, the
 * anchor, is kept with the earliest and the latest time at which the GPU can have reached it.
 *
 * Every event is reached after it is recorded and before it is seen to be done. Its distance from
 * the anchor carries those bounds over to the anchor, and so narrows them. That matters where all
 * streams share one hardware queue: the anchor then waits behind the program's work, and its own
 * bounds are milliseconds apart.
 *
 * The distance is a float that grows coarse, and the clocks drift, so the anchor is renewed. */
#pragma once

#include "sensors/cuda_api.h"

#include <stdint.h>

/* On the ws_now() clock. */
typedef struct ws_time_bounds {
    int64_t earliest;
    int64_t latest;
} ws_time_bounds;

/* For one thread, with the device's context current. */
typedef struct ws_gpu_anchor {
    ws_cuda_stream stream;
    ws_cuda_event event;
    ws_time_bounds reached; /* zero until there is an anchor */
    ws_cuda_event next;
    int64_t next_earliest; /* while `next` is in flight: it was not reached before this */
    int64_t tried_at;
} ws_gpu_anchor;

/* The most that the two clocks can part in `nanoseconds`: 100 parts in a million. */
static inline int64_t ws_gpu_drift(int64_t nanoseconds) { return nanoseconds / 10000; }

/* The nanoseconds from one reached event to a later one, on the GPU's clock. */
bool ws_gpu_elapsed(const ws_cuda *cuda, ws_cuda_event start, ws_cuda_event stop, int64_t *elapsed);

bool ws_gpu_anchor_create(const ws_cuda *cuda, ws_gpu_anchor *anchor);

/* Renews it if that is due. False if the driver fails. */
bool ws_gpu_anchor_tend(const ws_cuda *cuda, ws_gpu_anchor *anchor);

/* The time of an event that was reached within `reached`. Needs an anchor. */
bool ws_gpu_anchor_time_of(const ws_cuda *cuda, ws_gpu_anchor *anchor, ws_cuda_event event,
                           ws_time_bounds reached, int64_t *time);
