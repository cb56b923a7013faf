/* A run being recorded. Its struct and its timers last as long as the process, so that a handle
 * is never left dangling; a finish frees the rest. */
#pragma once

#include "launch/claim.h"
#include "record/drain.h"
#include "record/journal.h"
#include "record/metrics.h"
#include "record/stream.h"
#include "sensors/sampler.h"
#include "support/names.h"

typedef enum ws_run_state { WS_RUN_ENDED, WS_RUN_OPEN, WS_RUN_FORKED } ws_run_state;

struct wattspan_run {
    /* Read by every stop. */
    _Atomic int64_t latest_step;
    _Atomic ws_run_state state;
    bool nvtx;
    ws_claim claim;
    struct wattspan_run *older;

    _Atomic int64_t next_step;
    _Atomic uint64_t steps;

    /* Under ws_names_lock. */
    ws_names timer_names;
    wattspan_timer **timers;
    size_t timer_capacity;
    ws_names keys;
    ws_units units;
    _Atomic(wattspan_timer *) newest_timer;
    atomic_bool timers_have_tallies;
    /* The tag of the start-up timer, plus 1, until a thread's first event ends its span; else 0. */
    _Atomic uint64_t startup;

    pthread_mutex_t streams_lock;
    ws_stream *streams;
    atomic_uint chunks_taken;
    _Atomic int64_t metadata_bytes; /* in chunks */

    ws_notices notices;
    ws_track_context tracks;
    ws_journal journal;
    ws_drain drain;
    _Atomic(ws_sampler *) sampler; /* taken away under the drain's lock */
    uint64_t channel_count;        /* ids that its samplers have given out */
    ws_metrics metrics;
    pthread_mutex_t ending_lock; /* held through a flush or a finish */
    uint64_t next_sequence;      /* once ended */
    atomic_bool follows_exit_status;
    atomic_bool finishing; /* the finish takes the open spans, so a stop may find none */
};

/* Guards every run's names, and the list of runs. Held across a fork. */
extern __attribute__((visibility("hidden"))) pthread_mutex_t ws_names_lock;

wattspan_run *ws_record_open(const char *project, const wattspan_options *options, ws_role role,
                             wattspan_error *error);

/* As wattspan_open, for a run that begins when the process did, with a span of WS_STARTUP_TIMER. */
wattspan_run *ws_record_open_with_startup(const char *project, const wattspan_options *options,
                                          wattspan_error *error);

/* Samples as `options` say from now on. */
void ws_run_restart_sampler(wattspan_run *run, const wattspan_options *options);

static inline bool ws_run_is_open(const wattspan_run *run) { return run->state == WS_RUN_OPEN; }

/* For a run that is finished by an exit hook, before the exit status is known: a status other
 * than 0 will then mark it as failed. */
void ws_run_follow_exit_status(wattspan_run *run);

/* `name`, or if it is too long its start, which is put in `cut`. */
const char *ws_run_fit_name(wattspan_run *run, const char *name, char cut[WS_MAX_NAME_BYTES + 1]);

/* Does nothing unless the run is open. */
void ws_run_put(wattspan_run *run, const ws_record *record);
