/* Shows on a terminal how far a file has grown, whichever process writes it. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

typedef struct ws_file_progress {
    int descriptor;
    bool started;
    pthread_t thread;
    sem_t stop;
} ws_file_progress;

/* Shows nothing for quick work, for a pipe, or where standard error is no terminal. */
void ws_file_progress_start(ws_file_progress *progress, int descriptor);

/* Clears the line. Call it before closing the descriptor. */
void ws_file_progress_stop(ws_file_progress *progress);
