/* Creating a run's files. */
#pragma once

#include <stdbool.h>

/* Opens a new file to append to, making the folders above it. Never opens one that exists: -1 sets
 * errno, to EEXIST in that case. */
int ws_create_file(const char *path);
