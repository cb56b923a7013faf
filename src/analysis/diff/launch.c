#include "analysis/diff/launch.h"

#include "analysis/open_run.h"

#include <math.h>
#include <stdlib.h>

/* The series gives the shape and the report the size, so that the two commands agree. */
static ws_level scaled_level(const ws_series *series, size_t skipped_bins, double mean) {
    ws_level level = ws_level_of(series, skipped_bins);
    double own_mean = ws_series_mean(series, 0);
    return own_mean > 0 ? ws_level_times(ws_level_over(level, own_mean), mean)
                        : ws_lone_level(mean, NAN);
}

static void find_levels(ws_calls *calls, const ws_timer_row *row, const ws_timer_table *table) {
    size_t bins = ws_warm_up_bins(&row->history->durations);
    calls->row = row;
    calls->merged = &table->merged[row->node];
    calls->warm_up = (uint64_t)bins << row->history->durations.shift;
    calls->seconds = scaled_level(&row->history->durations, bins, row->mean);
    calls->energy = scaled_level(&row->history->joules, bins, row->joules / (double)row->calls);
}

bool ws_launch_open(ws_launch *launch, const char *folder, wattspan_error *error) {
    *launch = (ws_launch){.run = ws_run_open(folder, WS_INDEXED, error)};
    if (!launch->run)
        return false;
    launch->calls = calloc(launch->run->tree.count, sizeof *launch->calls);
    if (!launch->calls || !ws_config_parse(&launch->config, launch->run->header.config_json))
        return ws_fail_memory(error);
    bool ok = ws_report_make(launch->run, WS_ALL_RANKS, &launch->report, error);
    for (size_t i = 0; ok && i < launch->report.timer_count; i++) {
        const ws_timer_row *row = &launch->report.timers[i];
        if (row->calls > 0)
            find_levels(&launch->calls[row->node], row, &launch->report.table);
    }
    return ok;
}

void ws_launch_close(ws_launch *launch) {
    free(launch->calls);
    ws_config_free(&launch->config);
    ws_report_free(&launch->report);
    if (launch->run)
        ws_run_close(launch->run);
    *launch = (ws_launch){0};
}
