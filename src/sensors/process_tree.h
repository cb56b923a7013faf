/* The CPU time and the memory of this process and its descendants, living and dead. */
#pragma once

#include <stdint.h>

typedef struct ws_process_tree ws_process_tree;

/* A descendant that has opened a tree with the same `key` counts itself and its own descendants, so
 * this one leaves them out for that long. NULL if out of memory. */
ws_process_tree *ws_process_tree_open(uint64_t key);

/* Nanoseconds since it was opened; never less than before. */
int64_t ws_process_tree_cpu_time(ws_process_tree *tree);

/* Resident bytes of the processes that the last ws_process_tree_cpu_time counted; 0 if unknown.
 * Pages that a descendant shares with another process, as a forked worker does, are left out. */
uint64_t ws_process_tree_memory(ws_process_tree *tree);

void ws_process_tree_close(ws_process_tree *tree);
