#include "analysis/diff/side.h"

#include "analysis/open_run.h"

#include <math.h>
#include <stdlib.h>

static bool add_span(ws_calls *calls, const ws_span *span) {
    double duration = (double)span->duration;
    /* A stretch with no readings must not cost the rest its margin. */
    double joules = isnan(span->joules) ? 0 : span->joules;
    if (span->kind == WS_SPAN_CALL)
        return ws_series_add(&calls->durations, duration, (ws_call){0}) &&
               ws_series_add(&calls->joules, joules, (ws_call){0});
    return ws_series_add_many(&calls->durations, duration, span->calls) &&
           ws_series_add_many(&calls->joules, joules, span->calls);
}

/* Ranks come in order, so the first to call a timer is the one that the report shows. */
static bool take_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    ws_side *side = context;
    for (const ws_span *span = spans; span < spans + count; span++) {
        ws_calls *calls = &side->calls[span->node];
        if (calls->durations.calls == 0)
            calls->rank = span->track->process->rank;
        if (span->kind != WS_SPAN_OPEN && calls->rank == span->track->process->rank &&
            !add_span(calls, span))
            return ws_fail_memory(error);
    }
    return true;
}

/* The series gives the shape and the report the size, so that the two commands agree. */
static ws_level scaled_level(const ws_series *series, size_t skipped_bins, double mean) {
    ws_level level = ws_level_of(series, skipped_bins);
    double own_mean = ws_series_mean(series, 0);
    if (!(own_mean > 0))
        return (ws_level){mean, NAN, mean, NAN};
    return (ws_level){level.mean / own_mean * mean, level.margin / own_mean * mean,
                      level.calm_mean / own_mean * mean, level.calm_margin / own_mean * mean};
}

static void summarise(ws_calls *calls, const ws_timer_row *row) {
    size_t bins = ws_warm_up_bins(&calls->durations);
    calls->row = row;
    calls->warm_up = (uint64_t)bins << calls->durations.shift;
    calls->seconds = scaled_level(&calls->durations, bins, row->mean);
    calls->energy = scaled_level(&calls->joules, bins, row->joules / (double)row->calls);
}

static void free_series(ws_side *side) {
    for (size_t node = 0; side->calls && node < side->run->tree.count; node++) {
        ws_series_free(&side->calls[node].durations);
        ws_series_free(&side->calls[node].joules);
    }
}

bool ws_side_open(ws_side *side, const char *folder, wattspan_error *error) {
    *side = (ws_side){.run = ws_run_open(folder, WS_INDEXED, error)};
    if (!side->run)
        return false;
    side->calls = calloc(side->run->tree.count, sizeof *side->calls);
    if (!side->calls)
        return ws_fail_memory(error);
    ws_span_visitor visitor = {.context = side, .spans = take_spans};
    bool ok = ws_report_make(side->run, WS_ALL_RANKS, &visitor, 1, &side->report, error);
    for (size_t i = 0; ok && i < side->report.timer_count; i++) {
        const ws_timer_row *row = &side->report.timers[i];
        if (row->calls > 0)
            summarise(&side->calls[row->node], row);
    }
    free_series(side);
    return ok;
}

void ws_side_close(ws_side *side) {
    free(side->calls);
    ws_report_free(&side->report);
    if (side->run)
        ws_run_close(side->run);
    *side = (ws_side){0};
}
