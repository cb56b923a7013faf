/* A file that appears whole or not at all: it is written under a hidden name, then renamed. */
#pragma once

#include "support/buffer.h"

#include <limits.h>

typedef struct ws_staged_file {
    ws_buffer pending; /* append here, and call ws_staged_write now and then */
    int descriptor;
    const char *name; /* as the user gave it */
    char target[PATH_MAX];
    /* Empty for a pipe or a device, which is written directly. A signal handler may unlink it. */
    char hidden[PATH_MAX + 64];
} ws_staged_file;

/* "-" is standard output. With `make_folders`, those missing above `path` are made at the commit.
 * `path` must outlast the file. */
bool ws_staged_open(ws_staged_file *file, const char *path, bool make_folders,
                    wattspan_error *error);

/* Writes what is pending, if that is enough to be worth a system call. */
bool ws_staged_write(ws_staged_file *file, wattspan_error *error);

/* Each of these closes the file. A commit that fails has discarded it. */
bool ws_staged_commit(ws_staged_file *file, wattspan_error *error);
void ws_staged_discard(ws_staged_file *file);
