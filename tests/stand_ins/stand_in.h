/* Stand-ins for NVIDIA's libraries, and the controls that tests work them by. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))

/* Python's time.monotonic(). */
static inline double stand_in_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline const char *stand_in_text(const char *variable, const char *otherwise) {
    const char *text = getenv(variable);
    return text ? text : otherwise;
}

/* Inits less shutdowns. */
EXPORTED int stand_in_nvml_users(void);

/* Queues work on a stream of GPU 0, and returns when it will begin. */
EXPORTED double stand_in_cuda_launch(uintptr_t stream, double seconds);
EXPORTED void stand_in_cuda_begin_capture(uintptr_t stream);
/* False if any call has broken the capture. */
EXPORTED bool stand_in_cuda_end_capture(void);
/* Makes every later call fail, or work again. */
EXPORTED void stand_in_cuda_break(bool broken);
EXPORTED int stand_in_cuda_events(void);
EXPORTED int stand_in_cuda_queries(void);
EXPORTED bool stand_in_cuda_is_initialised(void);
