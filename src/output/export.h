/* The exports that are written in C. Each streams one rank, or WS_ALL_RANKS, into `file`. */
#pragma once

#include "output/staged_file.h"
#include "reader/stored_run.h"

typedef bool ws_exporter(const ws_run *run, int64_t rank, ws_staged_file *file,
                         wattspan_error *error);

ws_exporter ws_export_csv;

/* Chrome's trace event JSON, which Perfetto opens. */
ws_exporter ws_export_trace;
