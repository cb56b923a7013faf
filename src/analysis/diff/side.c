#include "analysis/diff/side.h"

#include "analysis/open_run.h"

#include <math.h>
#include <stdlib.h>

/* The series gives the shape and the report the size, so that the two commands agree. */
static ws_level scaled_level(const ws_series *series, size_t skipped_bins, double mean) {
    ws_level level = ws_level_of(series, skipped_bins);
    double own_mean = ws_series_mean(series, 0);
    if (!(own_mean > 0))
        return (ws_level){mean, NAN, mean, NAN};
    return (ws_level){level.mean / own_mean * mean, level.margin / own_mean * mean,
                      level.calm_mean / own_mean * mean, level.calm_margin / own_mean * mean};
}

static void find_levels(ws_calls *calls, const ws_timer_row *row) {
    size_t bins = ws_warm_up_bins(&row->history->durations);
    calls->row = row;
    calls->warm_up = (uint64_t)bins << row->history->durations.shift;
    calls->seconds = scaled_level(&row->history->durations, bins, row->mean);
    calls->energy = scaled_level(&row->history->joules, bins, row->joules / (double)row->calls);
}

bool ws_side_open(ws_side *side, const char *folder, wattspan_error *error) {
    *side = (ws_side){.run = ws_run_open(folder, WS_INDEXED, error)};
    if (!side->run)
        return false;
    side->calls = calloc(side->run->tree.count, sizeof *side->calls);
    if (!side->calls)
        return ws_fail_memory(error);
    bool ok = ws_report_make(side->run, WS_ALL_RANKS, &side->report, error);
    for (size_t i = 0; ok && i < side->report.timer_count; i++) {
        const ws_timer_row *row = &side->report.timers[i];
        if (row->calls > 0)
            find_levels(&side->calls[row->node], row);
    }
    return ok;
}

void ws_side_close(ws_side *side) {
    free(side->calls);
    ws_report_free(&side->report);
    if (side->run)
        ws_run_close(side->run);
    *side = (ws_side){0};
}
