/* Reading the kernel's sensor files. */
#pragma once

#include "sensors/backend.h"

#include <glob.h>
#include <sys/stat.h>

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

/* A number that is read often. Its file is kept open, as finding it costs more than reading it. */
typedef struct ws_kept_file {
    struct ws_kept_file *next;
    int descriptor;
    dev_t device;
    ino_t inode;
    bool is_replaced;
    char path[];
} ws_kept_file;

/* Adds to the list that `search->shared` holds. NULL if out of memory. */
ws_kept_file *ws_kept_file_add(ws_search *search, const char *path);
bool ws_kept_file_number(ws_kept_file *file, uint64_t *value, ws_reading *reading);
void ws_kept_files_close(void *list);

bool ws_sysfs_is_forbidden(const char *path);

/* Reports files that only root may read, with the command that opens up those under `pattern`. */
void ws_sysfs_tell_forbidden(ws_search *search, const char *what, const char *pattern);
