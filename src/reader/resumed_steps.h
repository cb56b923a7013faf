/* The step of what a resumed process records before its first scalar.
 *
 * Until then its step counter stands where the attempt before left it. If the job went back to a
 * checkpoint, that is too far on: the true step is the one before the first that it logs. */
#pragma once

#include "reader/stored_run.h"

/* Zeroed corrects nothing. */
typedef struct ws_rewind {
    bool went_back;  /* to the inherited step or further */
    int64_t until;   /* the time of the first scalar, on the process's clock */
    int64_t wrong;   /* the inherited step */
    int64_t correct; /* what stands for it until then */
} ws_rewind;

static inline bool ws_logs_scalars(const ws_process *process) {
    return process->file->key_capacity > 0;
}

/* Sets each process's `inherited_step`. The processes are in the run's order. */
void ws_find_inherited_steps(ws_run *run);

/* An outline has no scalars to tell it by. */
ws_rewind ws_rewind_of(const ws_process *process);

static inline int64_t ws_true_step(const ws_rewind *rewind, int64_t step, int64_t time) {
    return rewind->went_back && time < rewind->until && step == rewind->wrong ? rewind->correct
                                                                              : step;
}
