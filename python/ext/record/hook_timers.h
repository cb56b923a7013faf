/* _record.HookTimers(run): the automatic timers and counts of one run. */
#pragma once

#include "ext/record/objects.h"
#include "record/batches.h"
#include "record/count.h"

typedef enum ws_hooked {
    WS_HOOKED_NOTHING,
    WS_HOOKED_WAIT,
    WS_HOOKED_FORWARD,
    WS_HOOKED_EVALUATION,
    WS_HOOKED_BACKWARD,
    WS_HOOKED_STEP,
    WS_HOOKED_SAVE,
    WS_HOOKED_KINDS
} ws_hooked;

typedef struct ws_hook_timers {
    PyObject ob_base;
    ws_py_recorder *recorder;
    bool uses_events;
    ws_py_timer *timers[WS_HOOKED_KINDS];
    size_t open[WS_HOOKED_KINDS]; /* spans of ours, on all threads */
    ws_unit *units[3];
    int64_t steps;
    int64_t point_due;
    int64_t evaluation_wait_told;
    const ws_loader_pass *described;           /* the pass whose settings are in the run */
    PyObject *settings[WS_MOST_LOADER_PASSES]; /* by pass: a tuple of (key, value), or NULL */
    PyObject *measures[WS_MOST_LOADER_PASSES]; /* by pass: what sizes its batches, or NULL */
    ws_batches batches;
} ws_hook_timers;

/* 1 if it started, 0 if the script is timing the same thing itself, and -1 with an exception. */
int ws_hook_timers_start(ws_hook_timers *timers, ws_hooked kind, int64_t head_start);

/* Ends what was started, as a call or as none. False with an exception. */
bool ws_hook_timers_stop(ws_hook_timers *timers, ws_hooked kind, bool is_call);

void ws_hook_timers_count_step(ws_hook_timers *timers);

/* Stores the part of data/wait that was for evaluation, if it has grown. */
void ws_hook_timers_tell_evaluation_wait(ws_hook_timers *timers);

/* At a backward pass. Without `counts`, it only notes which loader the script trains from. */
void ws_hook_timers_count_batches(ws_hook_timers *timers, bool counts);

bool ws_py_add_hook_timers_type(PyObject *module);
