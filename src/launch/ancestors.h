/* This process and those above it, from /proc. A launcher shows as the first ancestor that was not
 * itself started with the variables that it sets, whatever scripts stand between. */
#pragma once

#include "store/process.h"

enum { WS_MAX_ANCESTORS = 32 };

typedef struct ws_ancestor {
    pid_t pid;
    uint64_t started; /* clock ticks since boot; 0 without /proc */
} ws_ancestor;

typedef struct ws_ancestry {
    ws_ancestor at[WS_MAX_ANCESTORS]; /* this process, its parent, and so on */
    size_t count;                     /* at least 2 */
} ws_ancestry;

void ws_ancestry_read(ws_ancestry *ancestry);

/* The depth of the process that set the variables `names` (ended by NULL): the nearest ancestor
 * that was started without our present value of one of them. 0 if this process set one itself. */
size_t ws_ancestry_setter(const ws_ancestry *ancestry, const char *const *names);

/* The word after `option` on a process's command line, or false if the option is not there. */
bool ws_process_option(pid_t pid, const char *option, char *value, size_t size);

/* Whether this process was forked without exec, or was started by Python's multiprocessing. */
bool ws_is_worker_process(void);

/* Whether the parent of the ancestor at `depth` has another child that was started at or after
 * that tick. True where the kernel does not say. */
bool ws_has_sibling(const ws_ancestry *ancestry, size_t depth, uint64_t since);

/* Unix nanoseconds, early by up to a tick. */
int64_t ws_ancestor_start_wall(ws_ancestor ancestor);
