#include "sensors/sysfs.h"

#include "support/clock.h"
#include "support/system.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TRIES_AT_AN_EMPTY_FILE = 4 };

ws_path ws_path_of(const char *format, ...) {
    ws_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

/* Both glob and the shell take a character after a backslash as it stands. */
static void put_pattern(ws_buffer *out, const ws_search *search, const char *pattern) {
    for (const char *at = search->settings->sysfs; *at; at++) {
        if ((unsigned char)*at < 0x80 && !isalnum((unsigned char)*at) && !strchr("/._-", *at))
            ws_buffer_byte(out, '\\');
        ws_buffer_byte(out, (uint8_t)*at);
    }
    ws_buffer_printf(out, "/%s", pattern);
}

static int by_version(const void *first, const void *second) {
    return strverscmp(*(char *const *)first, *(char *const *)second);
}

glob_t ws_sysfs_find(const ws_search *search, const char *pattern) {
    ws_buffer whole = {0};
    put_pattern(&whole, search, pattern);
    glob_t found = {0};
    if (glob(ws_buffer_string(&whole), GLOB_NOSORT, NULL, &found) == 0)
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, by_version);
    ws_buffer_free(&whole);
    return found;
}

void ws_sysfs_text(const char *folder, const char *file, char *text, size_t size) {
    ws_read_small_file(ws_path_of("%s/%s", folder, file).text, text, size);
}

uint64_t ws_sysfs_setting(const char *folder, const char *file) {
    uint64_t value = 0;
    ws_sysfs_number(ws_path_of("%s/%s", folder, file).text, &value, &(ws_reading){0});
    return value;
}

static const char *describe_errno(int cause) {
    switch (cause) {
    case EACCES:
    case EPERM:
        return "permission denied";
    case ENOENT:
    case ENODEV:
        return "its file is gone";
    default:
        return "its driver gave an error";
    }
}

bool ws_sysfs_number(const char *path, uint64_t *value, ws_reading *reading) {
    char text[32] = "";
    /* A copy of sysfs that some daemon keeps is empty for a moment at each rewrite. */
    for (int tries = 0; !text[0] && tries < TRIES_AT_AN_EMPTY_FILE; tries++) {
        if (tries > 0)
            nanosleep(&(struct timespec){.tv_nsec = WS_MILLISECOND / 2}, NULL);
        if (!ws_read_small_file(path, text, sizeof text)) {
            reading->failure = describe_errno(errno);
            return false;
        }
    }
    char *end = NULL;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno) {
        reading->failure = "its file does not hold a whole number of 0 or more";
        return false;
    }
    *value = number;
    return true;
}

ws_kept_file *ws_kept_file_add(ws_search *search, const char *path) {
    size_t size = strlen(path) + 1;
    ws_kept_file *file = malloc(sizeof *file + size);
    if (!file)
        return NULL;
    *file = (ws_kept_file){.next = search->shared, .descriptor = -1};
    memcpy(file->path, path, size);
    return search->shared = file;
}

/* A program that closes all its descriptors may have the number again, for a file of its own. */
static bool is_still_ours(const ws_kept_file *file, struct stat *status) {
    return file->descriptor >= 0 && fstat(file->descriptor, status) == 0 &&
           status->st_dev == file->device && status->st_ino == file->inode;
}

bool ws_kept_file_number(ws_kept_file *file, uint64_t *value, ws_reading *reading) {
    struct stat status = {0};
    bool ours = is_still_ours(file, &status);
    /* A daemon that keeps a copy of sysfs may put a new file in its place each time. Closing the
     * last descriptor of a deleted file is slow, so such a file is not kept again. */
    if (ours && status.st_nlink == 0) {
        close(file->descriptor);
        file->descriptor = -1;
        file->is_replaced = true;
    }
    if (file->is_replaced)
        return ws_sysfs_number(file->path, value, reading);
    if (!ours) {
        file->descriptor = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        fstat(file->descriptor, &status);
        file->device = status.st_dev;
        file->inode = status.st_ino;
    }
    char text[32] = "";
    char *end = text;
    if (pread(file->descriptor, text, sizeof text - 1, 0) > 0 && isdigit((unsigned char)text[0]))
        *value = strtoull(text, &end, 10);
    /* Anything unusual takes the careful way, which also names the fault. */
    return (end > text && (!*end || *end == '\n') && *value < UINT64_MAX) ||
           ws_sysfs_number(file->path, value, reading);
}

void ws_kept_files_close(void *list) {
    for (ws_kept_file *file = list, *next; file; file = next) {
        next = file->next;
        if (is_still_ours(file, &(struct stat){0}))
            close(file->descriptor);
        free(file);
    }
}

bool ws_sysfs_is_forbidden(const char *path) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == EACCES || errno == EPERM;
    close(file);
    return false;
}

void ws_sysfs_tell_forbidden(ws_search *search, const char *what, const char *pattern) {
    ws_buffer fix = {0};
    ws_buffer_text(&fix, "sudo chmod a+r ");
    put_pattern(&fix, search, pattern);
    ws_search_problem(search, ws_buffer_string(&fix),
                      "Only root has permission to read %s, so that energy is missing", what);
    ws_buffer_free(&fix);
}
