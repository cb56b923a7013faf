/* The process's file, on a disk that may fill up, fail or lose it. One thread uses it. */
#pragma once

#include "support/buffer.h"

typedef struct ws_run_file {
    const char *path; /* NULL: bytes are thrown away */
    int descriptor;   /* -1: not open */
    bool replaced;    /* set when a new file had to be begun; the user of this clears it */
} ws_run_file;

/* Writes some of the bytes and says how many. 0 sets errno; a later call tries afresh. */
size_t ws_run_file_write(ws_run_file *file, const uint8_t *bytes, size_t size);

/* If the file was deleted, makes it again with all that it held. True if it was. */
bool ws_run_file_restore(ws_run_file *file);

/* False sets errno: on network file systems, errors may show only here. */
bool ws_run_file_close(ws_run_file *file);
