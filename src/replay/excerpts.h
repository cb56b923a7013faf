/* Reads what src/resolve needs of a process: its calls and energy samples in a few stretches. A
 * short process is read whole, and a long one in a fixed number of excerpts spread over it, so
 * neither time nor memory grows with its length. */
#pragma once

#include "reader/stored_run.h"
#include "resolve/resolution.h"

/* All that a resolution depends on, but for the spans. */
typedef struct ws_excerpt_plan {
    int64_t from;
    int64_t to;
    uint64_t fingerprint; /* of the energy in that range, its sensors, and the timers */
    ws_refusal refusal;   /* if there is nothing to read */
    bool has_gpu;
} ws_excerpt_plan;

/* Plain data. Zeroed is not yet made. */
typedef struct ws_process_resolution {
    bool made;
    ws_excerpt_plan plan;
    uint64_t offset; /* it holds for the spans that the file has before this */
    ws_resolution result;
} ws_process_resolution;

/* Makes it `anew` only if the plan has changed, or spans of its range came late. The plan of a
 * running or long process changes whenever the process has grown by about a tenth. */
bool ws_process_resolution_update(const ws_run *run, const ws_process *process,
                                  ws_process_resolution *resolution, bool *anew,
                                  wattspan_error *error);
