#include "cli/file_progress.h"

#include "support/clock.h"
#include "support/system.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PERIOD (300 * WS_MILLISECOND)

static void *watch(void *argument) {
    ws_file_progress *progress = argument;
    int width = 0;
    for (;;) {
        struct timespec due = ws_timespec(ws_system_time(CLOCK_REALTIME) + PERIOD);
        if (sem_timedwait(&progress->stop, &due) == 0)
            break;
        struct stat status;
        /* The cursor goes back, so that an error message covers this line. */
        if (fstat(progress->descriptor, &status) == 0 && S_ISREG(status.st_mode))
            width = dprintf(STDERR_FILENO, "writing %.1f MB\r", (double)status.st_size / 1e6);
    }
    if (width > 0)
        dprintf(STDERR_FILENO, "%*s\r", width, "");
    return NULL;
}

void ws_file_progress_start(ws_file_progress *progress, int descriptor) {
    progress->descriptor = descriptor;
    progress->started = isatty(STDERR_FILENO) && sem_init(&progress->stop, 0, 0) == 0 &&
                        ws_thread_start(&progress->thread, "progress", watch, progress);
}

void ws_file_progress_stop(ws_file_progress *progress) {
    if (!progress->started)
        return;
    sem_post(&progress->stop);
    pthread_join(progress->thread, NULL);
    sem_destroy(&progress->stop);
}
