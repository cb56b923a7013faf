/* Shows how far a long walk over a run has come, if standard error is a terminal. */
#pragma once

#include "analysis/walk.h"

typedef struct ws_walk_progress {
    size_t process_count;
    size_t processes_done;
    int64_t due;
    int width; /* of the line on the screen */
} ws_walk_progress;

ws_subscriber ws_walk_progress_start(ws_walk_progress *progress, const ws_run *run);
void ws_walk_progress_stop(const ws_walk_progress *progress);
