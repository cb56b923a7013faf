#include "sensors/process_gauges.h"

#include "support/clock.h"

#include <math.h>

ws_gauge_record ws_process_gauges_read(ws_process_gauges *gauges, uint64_t run_key) {
    ws_gauge_record record = {0};
    if (!gauges->tree) {
        /* Not the estimate's key: a child that only has gauges is still in its parent's estimate.
         */
        gauges->tree = ws_process_tree_open(run_key ? ~run_key : 0);
        gauges->read_at = ws_now();
        return record;
    }
    int64_t cpu_time = ws_process_tree_cpu_time(gauges->tree);
    int64_t now = ws_now();
    double cores = (double)(cpu_time - gauges->cpu_time) / (double)(now - gauges->read_at);
    gauges->cpu_time = cpu_time;
    gauges->read_at = now;
    ws_gauge_set(&record, WS_GAUGE_CORES, (uint64_t)llround(1000 * cores));
    uint64_t bytes = ws_process_tree_memory(gauges->tree);
    if (bytes)
        ws_gauge_set(&record, WS_GAUGE_MEMORY, bytes);
    return record;
}

void ws_process_gauges_close(ws_process_gauges *gauges) {
    if (gauges->tree)
        ws_process_tree_close(gauges->tree);
    gauges->tree = NULL;
}
