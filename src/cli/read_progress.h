/* Shows how far a long walk over a run has come, if standard error is a terminal. */
#pragma once

#include "replay/span_stream.h"

typedef struct ws_read_progress {
    size_t process_count;
    size_t processes_done;
    int64_t due;
    int width; /* of the line on the screen */
} ws_read_progress;

ws_span_visitor ws_read_progress_start(ws_read_progress *progress, const ws_run *run);
void ws_read_progress_stop(const ws_read_progress *progress);
