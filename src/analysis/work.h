/* The work that a run counted, in each unit, and its steps. It needs no replay, but an outline has
 * neither. */
#pragma once

#include "analysis/logged_steps.h"
#include "stats/unit_totals.h"

#define WS_STEPS_UNIT "steps"
#define WS_NO_UNIT SIZE_MAX

typedef struct ws_work_unit {
    const char *name;
    bool automatic; /* wattspan counted it, and the user nowhere did */
    double total;
    int64_t rank; /* the only one that it is taken from, or WS_ALL_RANKS for their sum */
} ws_work_unit;

/* It points into its run, and lasts until that is refreshed or closed. */
typedef struct ws_work {
    ws_work_unit *units; /* tokens, samples, the others by name, steps */
    size_t count;
    size_t capacity;
    ws_steps steps; /* the run's, if the rank counted none itself */
} ws_work;

/* Of one rank, or of WS_ALL_RANKS. False if out of memory; free it either way. */
bool ws_work_make(const ws_run *run, int64_t rank, ws_work *work);
void ws_work_free(ws_work *work);

/* The index in `units`, or WS_NO_UNIT. */
size_t ws_work_find(const ws_work *work, const char *name);

/* The same for a unit's id in a process. WS_NO_UNIT too if that process's counts of it are no part
 * of the total: the user's replace them, or they are another rank's steps. */
size_t ws_work_unit_of(const ws_work *work, const ws_process *process, size_t id);

/* Adds a process's amounts, which go by id and may be NULL, to `sums`, which go by index. False if
 * out of memory. */
bool ws_work_add(const ws_work *work, ws_unit_totals *sums, const ws_process *process,
                 const ws_unit_totals *amounts);
