#include "gpu/gpu_anchor.h"

#include "support/clock.h"

#include <math.h>

#define RENEW_AFTER WS_SECOND
#define LONGEST_WATCH (200 * WS_MICROSECOND)
enum { ONE_DRIFT_IN = 20000 }; /* 50 parts in a million */

bool ws_gpu_anchor_create(const ws_cuda *cuda, ws_gpu_anchor *anchor) {
    *anchor = (ws_gpu_anchor){0};
    return cuda->create_stream(&anchor->stream, WS_CU_STREAM_NON_BLOCKING) == WS_CUDA_SUCCESS &&
           cuda->create_event(&anchor->event, 0) == WS_CUDA_SUCCESS &&
           cuda->create_event(&anchor->next, 0) == WS_CUDA_SUCCESS;
}

/* A change of anchor shifts all later times, so it is made only for a better one. */
static void consider_next(ws_gpu_anchor *anchor, int64_t latest) {
    int64_t uncertainty = (latest - anchor->next_earliest) / 2;
    int64_t drift = (latest - anchor->time) / ONE_DRIFT_IN;
    if (!anchor->time || uncertainty < anchor->uncertainty + drift) {
        ws_cuda_event old = anchor->event;
        anchor->event = anchor->next;
        anchor->next = old;
        anchor->time = latest - uncertainty;
        anchor->uncertainty = uncertainty;
    }
    anchor->next_earliest = 0;
}

bool ws_gpu_anchor_tend(const ws_cuda *cuda, ws_gpu_anchor *anchor) {
    int64_t now = ws_now();
    int64_t watch_until = now;
    if (!anchor->next_earliest) {
        if (anchor->time && now - anchor->tried_at < RENEW_AFTER)
            return true;
        if (cuda->record(anchor->next, anchor->stream) != WS_CUDA_SUCCESS)
            return false;
        anchor->next_earliest = anchor->tried_at = now;
        watch_until = now + LONGEST_WATCH;
    }
    for (;; now = ws_now()) {
        ws_cuda_result result = cuda->query(anchor->next);
        if (result == WS_CUDA_SUCCESS) {
            consider_next(anchor, ws_now());
            return true;
        }
        anchor->next_earliest = now;
        if (result != WS_CUDA_ERROR_NOT_READY || now >= watch_until)
            return result == WS_CUDA_ERROR_NOT_READY;
    }
}

bool ws_gpu_anchor_time_of(const ws_cuda *cuda, const ws_gpu_anchor *anchor, ws_cuda_event event,
                           int64_t *time) {
    float milliseconds = 0;
    if (cuda->elapsed(&milliseconds, anchor->event, event) || milliseconds <= 0) {
        /* CUDA does not document the result for events in reverse order. */
        if (cuda->elapsed(&milliseconds, event, anchor->event))
            return false;
        milliseconds = -milliseconds;
    }
    *time = anchor->time + llround((double)milliseconds * 1e6);
    return true;
}
