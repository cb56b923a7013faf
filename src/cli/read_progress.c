#include "cli/read_progress.h"

#include "support/clock.h"

#include <stdio.h>
#include <unistd.h>

#define DELAY WS_SECOND
#define PERIOD (200 * WS_MILLISECOND)

static void show(void *context, uint64_t bytes) {
    ws_read_progress *progress = context;
    double done =
        (double)(atomic_fetch_add(&progress->done, bytes) + bytes) / (double)progress->size;
    int64_t now = ws_system_time(CLOCK_MONOTONIC_COARSE);
    int64_t due = progress->due;
    if (now >= due && atomic_compare_exchange_strong(&progress->due, &due, now + PERIOD))
        progress->width = dprintf(STDERR_FILENO, "reading the run %3.0f%%\r", 100 * done);
}

void ws_read_progress_start(ws_read_progress *progress, ws_run *run) {
    *progress = (ws_read_progress){.due = ws_system_time(CLOCK_MONOTONIC_COARSE) + DELAY};
    for (size_t i = 0; i < run->process_count; i++)
        progress->size += run->processes[i]->file->offset;
    if (isatty(STDERR_FILENO))
        run->options.progress = (ws_progress){show, progress};
}

void ws_read_progress_stop(const ws_read_progress *progress, ws_run *run) {
    run->options.progress = (ws_progress){0};
    if (progress->width > 0)
        dprintf(STDERR_FILENO, "%*s\r", progress->width, "");
}
