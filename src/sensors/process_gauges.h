/* The busy cores and the memory of this process and its workers. */
#pragma once

#include "format/gauges.h"
#include "sensors/process_tree.h"

/* Zeroed is closed. */
typedef struct ws_process_gauges {
    ws_process_tree *tree;
    int64_t read_at;
    int64_t cpu_time;
} ws_process_gauges;

/* The first reading only begins the count, and knows no gauge. Descendants that sample for the same
 * `run_key` are left out. */
ws_gauge_record ws_process_gauges_read(ws_process_gauges *gauges, uint64_t run_key);
void ws_process_gauges_close(ws_process_gauges *gauges);
