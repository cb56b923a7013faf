/* Numbered tasks on several threads, with their results taken in order. */
#pragma once

#include "support/error.h"

#include <stddef.h>

/* False stops all tasks, and has set `error`. */
typedef bool ws_task_function(void *context, size_t task, wattspan_error *error);

typedef struct ws_tasks {
    size_t count;
    void *context;
    ws_task_function *work; /* runs on any thread, beside other tasks */
    /* Runs after a task's work, for one task at a time, in order. May be NULL. Work gets only a few
     * tasks ahead of it, so the results that wait for it take bounded memory. */
    ws_task_function *collect;
} ws_tasks;

/* Uses up to `threads` threads, the caller's among them. The error is that of the first task, in
 * order, that failed. */
bool ws_run_tasks(const ws_tasks *tasks, unsigned threads, wattspan_error *error);

/* The CPUs that this process may run on, up to the most threads that ws_run_tasks uses. */
unsigned ws_usable_threads(void);
