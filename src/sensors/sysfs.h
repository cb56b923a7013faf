/* Reading the kernel's sensor files. Each read opens its file anew. */
#pragma once

#include "sensors/backend.h"

#include <glob.h>

typedef struct ws_path {
    char text[PATH_MAX];
} ws_path;

ws_path ws_path_of(const char *format, ...) WS_PRINTF(1, 2);

/* What `pattern` matches under the sysfs root, numbers in their order. Free it with globfree. */
glob_t ws_sysfs_find(const ws_search *search, const char *pattern);

/* "" if it cannot be read. */
void ws_sysfs_text(const char *folder, const char *file, char *text, size_t size);

/* 0 if it cannot be read. */
uint64_t ws_sysfs_setting(const char *folder, const char *file);

/* False has set the reading's failure. */
bool ws_sysfs_number(const char *path, uint64_t *value, ws_reading *reading);

bool ws_sysfs_is_forbidden(const char *path);

/* Reports files that only root may read, with the command that opens up those under `pattern`. */
void ws_sysfs_tell_forbidden(ws_search *search, const char *what, const char *pattern);
