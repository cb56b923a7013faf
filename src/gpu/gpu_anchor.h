/* Ties a GPU's clock to ours, by an event whose time is known on both. CUDA gives only the time
 * between two events, as a float that grows coarse, and the clocks drift: so anchors are renewed.
 */
#pragma once

#include "sensors/cuda_api.h"

#include <stdint.h>

/* For one thread, with the device's context current. */
typedef struct ws_gpu_anchor {
    ws_cuda_stream stream; /* of its own, so that it queues behind no work */
    ws_cuda_event event;
    int64_t time;        /* 0 until there is an anchor */
    int64_t uncertainty; /* of that time */
    ws_cuda_event next;
    int64_t next_earliest; /* while `next` is in flight: it was not reached before this */
    int64_t tried_at;
} ws_gpu_anchor;

bool ws_gpu_anchor_create(const ws_cuda *cuda, ws_gpu_anchor *anchor);

/* Renews it if that is due. False if the driver fails. */
bool ws_gpu_anchor_tend(const ws_cuda *cuda, ws_gpu_anchor *anchor);

/* Needs an anchor, and an event that has been reached. */
bool ws_gpu_anchor_time_of(const ws_cuda *cuda, const ws_gpu_anchor *anchor, ws_cuda_event event,
                           int64_t *time);
