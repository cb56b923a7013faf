/* The process's file, on a disk that may fill up, fail or lose it. One thread uses it. */
#pragma once

#include "support/buffer.h"

#include <sys/types.h>

typedef struct ws_run_file {
    const char *path;     /* NULL: bytes are thrown away */
    int descriptor;       /* -1: not open */
    bool replaced;        /* set when a new file had to be begun; the user of this clears it */
    int64_t path_checked; /* on CLOCK_MONOTONIC */
    dev_t device;
    ino_t inode;
} ws_run_file;

/* Takes over the descriptor. */
ws_run_file ws_run_file_of(const char *path, int descriptor);

/* Writes some of the bytes and says how many. 0 sets errno; a later call tries afresh. */
size_t ws_run_file_write(ws_run_file *file, const uint8_t *bytes, size_t size);

/* Call before each round of writes. If the file was deleted, makes it again with all that it held.
 * If a copy of it has taken its name, as rsync and editors do, completes the copy and goes on
 * there. True if the user should be told that the file was gone. */
bool ws_run_file_restore(ws_run_file *file, bool last_round);

/* False sets errno: on network file systems, errors may show only here. */
bool ws_run_file_close(ws_run_file *file);
