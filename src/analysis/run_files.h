/* The private side of a run, and the steps that turn its files into its figures. */
#pragma once

#include "analysis/file.h"
#include "analysis/run.h"
#include "store/process.h"

/* A power log's readings, kept as a run file of energy frames. docs/format.md has its header. */
#define WS_LOG_FILE_SUFFIX ".wsl"
#define WS_LOG_ADDS "add"

typedef struct ws_run_entry {
    ws_file *file;
    bool is_log;
    bool detached;       /* a log whose file is gone */
    ws_process *process; /* NULL for a log, and for a file with nothing sound in it */
} ws_run_entry;

typedef struct ws_run_files {
    ws_scan scan;
    ws_host here;
    ws_names paths; /* numbered as the entries are */
    ws_run_entry *entries;
    size_t entry_capacity;
    size_t process_capacity;
    size_t channel_capacity;
} ws_run_files;

/* Adds a log that is in a file with no name, and takes over its descriptor. */
bool ws_run_adopt_log(ws_run *run, int descriptor, wattspan_error *error);

/* Orders the processes, and sets all that follows from their headers, ends and states. */
bool ws_settle_attempts(ws_run *run);

/* The seconds in which any process was alive, or any that is a rank. NAN if out of memory. */
double ws_seconds_alive(const ws_run *run, bool ranks_only);

/* The start of a process on a clock that all hosts share and that never jumps. */
static inline int64_t ws_process_origin(const ws_process *process) {
    return process->header->start_wall - process->skew;
}
