/* For one key: the latest attempt that has a point at each step. */
#pragma once

#include "support/buffer.h"

typedef struct ws_step_range {
    int64_t first;
    int64_t last;
    uint32_t attempt;
} ws_step_range;

/* Zeroed is empty. Add every point, then settle, then ask. */
typedef struct ws_later_steps {
    ws_step_range *ranges; /* once settled: in order, and apart */
    size_t count;
    size_t capacity;
} ws_later_steps;

/* These two return false if out of memory. */
bool ws_later_steps_add(ws_later_steps *steps, int64_t step, uint32_t attempt);
bool ws_later_steps_settle(ws_later_steps *steps);

/* 0 if no attempt has a point there. */
uint32_t ws_later_steps_attempt(const ws_later_steps *steps, int64_t step);
