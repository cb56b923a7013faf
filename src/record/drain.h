/* Encodes all that was recorded and queues it for the writer, ten times a second. Each of these
 * passes is a tick, and the writer's thread normally runs it. The drain's own thread, which never
 * waits for the disk, takes over when chunks pile up or a tick is late. */
#pragma once

#include "format/records.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

typedef struct ws_drain {
    pthread_t thread;
    sem_t wake;
    atomic_bool stopping;
    /* Held for a pass, which a caller's thread may also make. Guards all below. */
    pthread_mutex_t lock;
    _Atomic int64_t due; /* the next tick, on CLOCK_MONOTONIC; may be read without the lock */
    uint32_t places_named;
    ws_pulse_record pulse;   /* the latest */
    uint64_t bytes_at_tick;  /* queued for the writer, by the end of the last tick */
    uint64_t checkpoint_due; /* at this many bytes */
} ws_drain;

bool ws_drain_start(wattspan_run *run);

static inline void ws_drain_wake(ws_drain *drain) { sem_post(&drain->wake); }

/* Hands all that is recorded to the writer. */
void ws_drain_flush(wattspan_run *run);

/* With the drain's lock, before a stop: encodes all that is recorded, and writes nothing. */
void ws_drain_catch_up(wattspan_run *run);

/* The three steps of a finish, for a run that is no longer open. The first ends the thread, waits
 * a bounded time for the GPU, and returns the run's end, since its start. */
int64_t ws_drain_stop(wattspan_run *run);
void ws_drain_end_streams(wattspan_run *run, ws_process_state state, int64_t end);
void ws_drain_end_file(wattspan_run *run, ws_process_state state, int64_t end);
