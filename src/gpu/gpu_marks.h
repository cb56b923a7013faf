/* Marks in a CUDA stream, whose times on the ws_now() clock become known later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct ws_gpu_mark ws_gpu_mark;

typedef struct ws_gpu_stream {
    int device;       /* CUDA's ordinal */
    uintptr_t handle; /* a CUstream; 0 is the default stream */
} ws_gpu_stream;

/* Whether the CUDA driver can be loaded. */
bool ws_gpu_marks_available(void);

/* Puts a mark behind the work queued so far, and waits for nothing. NULL during graph capture,
 * on any failure, and when too many marks are pending. */
ws_gpu_mark *ws_gpu_mark_put(ws_gpu_stream stream);

/* The calls below never enter the driver and never wait, and suit any thread. */

typedef enum ws_mark_state { WS_MARK_PENDING, WS_MARK_REACHED, WS_MARK_LOST } ws_mark_state;

/* Sets `time` once the GPU has reached the mark. */
ws_mark_state ws_gpu_mark_poll(const ws_gpu_mark *mark, int64_t *time);

ws_gpu_stream ws_gpu_mark_stream(const ws_gpu_mark *mark);

/* The GPU as its energy channel names it, or "". The string lasts as long as the process. */
const char *ws_gpu_mark_device(const ws_gpu_mark *mark);

/* Gives the mark up, pending or not. Takes NULL. */
void ws_gpu_mark_release(ws_gpu_mark *mark);
