/* The CPU time of this process and its descendants, living and dead. */
#pragma once

#include <stdint.h>

typedef struct ws_process_tree ws_process_tree;

/* A descendant that has opened a tree with the same `key` counts itself and its own descendants, so
 * this one leaves them out for that long. NULL if out of memory. */
ws_process_tree *ws_process_tree_open(uint64_t key);

/* Nanoseconds since it was opened; never less than before. */
int64_t ws_process_tree_cpu_time(ws_process_tree *tree);

void ws_process_tree_close(ws_process_tree *tree);
