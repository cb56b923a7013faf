/* How a process's wall clock drifted and jumped against its steady clock. */
#pragma once

#include "support/buffer.h"

/* Nine years. A file that claims more is damaged, and below it no sum of times overflows. */
#define WS_LONGEST_RUN (INT64_C(1) << 58)

typedef struct ws_drift {
    int64_t time;
    int64_t drift; /* from `time` on */
} ws_drift;

/* Zeroed has no drift. It keeps a bounded number of changes: the largest. */
typedef struct ws_wall_clock {
    ws_drift *changes;
    size_t count;
    size_t capacity;
    int64_t tolerance;
} ws_wall_clock;

bool ws_wall_clock_note(ws_wall_clock *clock, int64_t time, int64_t drift);

/* The drift at `time`. It holds until `*until`, if that is given. */
int64_t ws_wall_clock_drift(const ws_wall_clock *clock, int64_t time, int64_t *until);

/* The first time at which time plus drift reaches `shown`. */
int64_t ws_wall_clock_time(const ws_wall_clock *clock, int64_t shown);
