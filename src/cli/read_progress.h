/* Shows how far the replay of a large run has come, if standard error is a terminal. */
#pragma once

#include "reader/stored_run.h"

#include <stdatomic.h>

typedef struct ws_read_progress {
    uint64_t size; /* of the run's files */
    _Atomic uint64_t done;
    _Atomic int64_t due;
    _Atomic int width; /* of the line on the screen */
} ws_read_progress;

void ws_read_progress_start(ws_read_progress *progress, ws_run *run);
void ws_read_progress_stop(const ws_read_progress *progress, ws_run *run);
