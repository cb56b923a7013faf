/* Marks in a CUDA stream, whose times on the ws_now() clock become known later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct ws_gpu_mark ws_gpu_mark;

typedef struct ws_gpu_stream {
    int device;       /* CUDA's ordinal */
    uintptr_t handle; /* a CUstream; 0 is the default stream */
} ws_gpu_stream;

/* Whether the CUDA driver can be loaded. Nothing here initialises it or makes a context: the first
 * breaks the program's later forks, and the second takes hundreds of megabytes of a GPU. */
bool ws_gpu_marks_available(void);

/* The GPU that a thread's work goes to, given its current one, which is 0 until the thread sets it.
 * If the program has no context on that, it is the only GPU that has one, or else -1. */
int ws_gpu_in_use(int current);

/* Puts a mark behind the work queued so far, and waits for nothing. NULL during graph capture,
 * on a GPU with no context, on any failure, and when too many marks are pending. */
ws_gpu_mark *ws_gpu_mark_put(ws_gpu_stream stream);

/* The same, on the stream of `start`, for the end of the span that `start` began. */
ws_gpu_mark *ws_gpu_mark_put_stop(ws_gpu_mark *start);

/* Stops the thread that collects marks, as the driver may crash if it is called during exit. Marks
 * that are pending are lost, and no more can be put. exit() calls this, if nothing has before. */
void ws_gpu_marks_shut_down(void);

/* The calls below never enter the driver and never wait, and suit any thread. */

typedef enum ws_mark_state { WS_MARK_PENDING, WS_MARK_REACHED, WS_MARK_LOST } ws_mark_state;

/* Sets `time` once the GPU has reached the mark. */
ws_mark_state ws_gpu_mark_poll(const ws_gpu_mark *mark, int64_t *time);

/* For a reached stop: when its span ends, if it starts at `start`. The length is the time between
 * the span's own two events, however well either is placed on our clock. */
int64_t ws_gpu_mark_span_end(const ws_gpu_mark *stop, int64_t start);

ws_gpu_stream ws_gpu_mark_stream(const ws_gpu_mark *mark);

/* The GPU as its energy channel names it, or "". The string lasts as long as the process. */
const char *ws_gpu_mark_device(const ws_gpu_mark *mark);

/* Returns the mark, which now needs one more release. Takes NULL. */
ws_gpu_mark *ws_gpu_mark_retain(ws_gpu_mark *mark);

/* Gives the mark up, pending or not. Takes NULL. */
void ws_gpu_mark_release(ws_gpu_mark *mark);
