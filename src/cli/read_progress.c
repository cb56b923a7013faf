#include "cli/read_progress.h"

#include "support/clock.h"

#include <stdio.h>
#include <unistd.h>

#define DELAY WS_SECOND
#define PERIOD (200 * WS_MILLISECOND)

static bool show(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    (void)error;
    ws_read_progress *progress = context;
    int64_t now = ws_system_time(CLOCK_MONOTONIC_COARSE);
    if (now < progress->due)
        return true;
    const ws_span *last = &spans[count - 1];
    double part =
        (double)last->start / (double)(WS_MAX(last->track->process->end, last->start) + 1);
    double done = ((double)progress->processes_done + part) / (double)progress->process_count;
    progress->width = dprintf(STDERR_FILENO, "reading the run %3.0f%%\r", 100 * done);
    progress->due = now + PERIOD;
    return true;
}

static bool count_process(void *context, const ws_process *process, const ws_totals *totals,
                          wattspan_error *error) {
    (void)process, (void)totals, (void)error;
    ((ws_read_progress *)context)->processes_done++;
    return true;
}

static void take_anything(void *context, uint32_t node, ws_terms *terms) {
    (void)context, (void)node, (void)terms;
}

ws_span_visitor ws_read_progress_start(ws_read_progress *progress, const ws_run *run) {
    *progress = (ws_read_progress){.process_count = run->process_count,
                                   .due = ws_system_time(CLOCK_MONOTONIC_COARSE) + DELAY};
    return (ws_span_visitor){.context = progress,
                             .spans = isatty(STDERR_FILENO) ? show : NULL,
                             .end = count_process,
                             .terms = take_anything};
}

void ws_read_progress_stop(const ws_read_progress *progress) {
    if (progress->width > 0)
        dprintf(STDERR_FILENO, "%*s\r", progress->width, "");
}
