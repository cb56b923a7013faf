/* The run of a process that was given no id. An id is LABEL-TAG, then LABEL-TAG-2 and so on for
 * further runs with the same keys. Every rank works out the same tag from its launch: half from the
 * job, which lasts over restarts, and half from the attempt's keys. */
#pragma once

#include "launch/run_membership.h"

typedef struct ws_choice {
    char id[256];
    ws_membership_result result;
    bool is_new;
    uint64_t memo; /* for ws_remember_choice */
} ws_choice;

/* `dir` is the folder of runs, or NULL to look at no file. */
void ws_choose_run(const ws_run_candidate *candidate, const char *dir, ws_choice *choice);

/* Makes this process's next run take a later serial number, even if nothing reached the disk. */
void ws_remember_choice(const ws_choice *choice);
