#include "support/background.h"

#include "support/system.h"

#include <assert.h>
#include <stdlib.h>

struct ws_background {
    void (*job)(void *context); /* NULL ends the thread */
    void *context;
    pthread_t thread;
    sem_t started;
    sem_t done;
    bool busy;
};

static void take(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) /* a signal */
        continue;
}

static void *serve(void *argument) {
    ws_background *background = argument;
    for (take(&background->started); background->job; take(&background->started)) {
        background->job(background->context);
        sem_post(&background->done);
    }
    return NULL;
}

ws_background *ws_background_open(void (*job)(void *context), void *context) {
    ws_background *background = malloc(sizeof *background);
    if (!background)
        return NULL;
    *background = (ws_background){.job = job, .context = context};
    sem_init(&background->started, 0, 0);
    sem_init(&background->done, 0, 0);
    if (ws_thread_start(&background->thread, "wattspan-ahead", serve, background))
        return background;
    free(background);
    return NULL;
}

void ws_background_start(ws_background *background) {
    assert(!background->busy);
    background->busy = true;
    sem_post(&background->started);
}

bool ws_background_wait(ws_background *background) {
    bool was_busy = background->busy;
    if (was_busy)
        take(&background->done);
    background->busy = false;
    return was_busy;
}

void ws_background_close(ws_background *background) {
    if (!background)
        return;
    ws_background_wait(background);
    background->job = NULL;
    sem_post(&background->started);
    pthread_join(background->thread, NULL);
    sem_destroy(&background->started);
    sem_destroy(&background->done);
    free(background);
}
