#include "gpu/gpu_anchor.h"

#include "support/buffer.h"
#include "support/clock.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#define RENEW_AFTER WS_SECOND
#define LONGEST_WATCH (200 * WS_MICROSECOND)

bool ws_gpu_elapsed(const ws_cuda *cuda, ws_cuda_event start, ws_cuda_event stop,
                    int64_t *elapsed) {
    float milliseconds = 0;
    ws_cuda_result result = cuda->elapsed(&milliseconds, start, stop);
    *elapsed = llround((double)milliseconds * 1e6);
    return result == WS_CUDA_SUCCESS;
}

/* Negative for an event before the anchor. CUDA does not document its result for that order. */
static bool distance_of(const ws_cuda *cuda, const ws_gpu_anchor *anchor, ws_cuda_event event,
                        int64_t *distance) {
    if (ws_gpu_elapsed(cuda, anchor->event, event, distance) && *distance > 0)
        return true;
    bool known = ws_gpu_elapsed(cuda, event, anchor->event, distance);
    *distance = -*distance;
    return known;
}

/* The bounds of an event that lies `distance` later on the GPU's clock. */
static ws_time_bounds moved(ws_time_bounds bounds, int64_t distance) {
    int64_t drift = ws_gpu_drift(llabs(distance));
    return (ws_time_bounds){bounds.earliest + distance - drift, bounds.latest + distance + drift};
}

/* Bounds that contradict each other mean that a clock has jumped, and the newer ones hold. */
static ws_time_bounds narrowed(ws_time_bounds older, ws_time_bounds newer) {
    ws_time_bounds both = {WS_MAX(older.earliest, newer.earliest),
                           WS_MIN(older.latest, newer.latest)};
    return both.earliest <= both.latest ? both : newer;
}

bool ws_gpu_anchor_create(const ws_cuda *cuda, ws_gpu_anchor *anchor) {
    *anchor = (ws_gpu_anchor){0};
    return cuda->create_stream(&anchor->stream, WS_CU_STREAM_NON_BLOCKING) == WS_CUDA_SUCCESS &&
           cuda->create_event(&anchor->event, 0) == WS_CUDA_SUCCESS &&
           cuda->create_event(&anchor->next, 0) == WS_CUDA_SUCCESS;
}

static void move_to_next(const ws_cuda *cuda, ws_gpu_anchor *anchor) {
    ws_time_bounds reached = {anchor->next_earliest, ws_now()};
    int64_t distance = 0;
    if (anchor->reached.latest && distance_of(cuda, anchor, anchor->next, &distance))
        reached = narrowed(moved(anchor->reached, distance), reached);
    ws_cuda_event old = anchor->event;
    anchor->event = anchor->next;
    anchor->reached = reached;
    anchor->next = old;
    anchor->next_earliest = 0;
}

bool ws_gpu_anchor_tend(const ws_cuda *cuda, ws_gpu_anchor *anchor) {
    int64_t now = ws_now();
    int64_t watch_until = now;
    if (!anchor->next_earliest) {
        if (anchor->reached.latest && now - anchor->tried_at < RENEW_AFTER)
            return true;
        if (cuda->record(anchor->next, anchor->stream) != WS_CUDA_SUCCESS)
            return false;
        anchor->next_earliest = anchor->tried_at = now;
        watch_until = now + LONGEST_WATCH;
    }
    for (;; now = ws_now()) {
        ws_cuda_result result = cuda->query(anchor->next);
        if (result == WS_CUDA_SUCCESS) {
            move_to_next(cuda, anchor);
            return true;
        }
        anchor->next_earliest = now;
        if (result != WS_CUDA_ERROR_NOT_READY || now >= watch_until)
            return result == WS_CUDA_ERROR_NOT_READY;
    }
}

bool ws_gpu_anchor_time_of(const ws_cuda *cuda, ws_gpu_anchor *anchor, ws_cuda_event event,
                           ws_time_bounds reached, int64_t *time) {
    assert(anchor->reached.latest);
    int64_t distance = 0;
    if (!distance_of(cuda, anchor, event, &distance))
        return false;
    anchor->reached = narrowed(anchor->reached, moved(reached, -distance));
    int64_t middle =
        anchor->reached.earliest + (anchor->reached.latest - anchor->reached.earliest) / 2;
    *time = WS_MIN(WS_MAX(middle + distance, reached.earliest), reached.latest);
    return true;
}
