#include "record/run_file.h"

#include "store/create.h"
#include "support/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COMPARED_BYTES = 4096 };

static size_t write_some(int descriptor, const uint8_t *bytes, size_t size) {
    ssize_t written;
    do
        written = write(descriptor, bytes, size);
    while (written < 0 && errno == EINTR);
    if (written == 0)
        errno = ENOSPC;
    return written < 0 ? 0 : (size_t)written;
}

static void adopt(ws_run_file *file, int descriptor) {
    struct stat status = {0};
    if (descriptor >= 0)
        fstat(descriptor, &status);
    file->descriptor = descriptor;
    file->device = status.st_dev;
    file->inode = status.st_ino;
}

ws_run_file ws_run_file_of(const char *path, int descriptor) {
    ws_run_file file = {.path = path};
    adopt(&file, descriptor);
    return file;
}

static bool reopen(ws_run_file *file) {
    adopt(file, open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC));
    if (file->descriptor < 0 && errno == ENOENT) {
        adopt(file, ws_create_file(file->path));
        file->replaced |= file->descriptor >= 0;
    }
    return file->descriptor >= 0;
}

size_t ws_run_file_write(ws_run_file *file, const uint8_t *bytes, size_t size) {
    if (!file->path)
        return size;
    if (file->descriptor < 0 && !reopen(file))
        return 0;
    size_t written = write_some(file->descriptor, bytes, size);
    int cause = errno;
    /* A descriptor from before a remount stays dead, where the path works again. */
    if (written == 0 && cause != ENOSPC && cause != EDQUOT && cause != EFBIG) {
        if (cause != EBADF)
            close(file->descriptor);
        file->descriptor = -1;
        errno = cause;
    }
    return written;
}

/* Our file, to read, even if it has lost its name. */
static int open_own_content(const ws_run_file *file) {
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file->descriptor);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Appends what `source` holds from `offset` on. False if `to` would not take it all; what cannot
 * be read is lost either way. */
static bool copy_rest(int source, off_t offset, int to) {
    uint8_t bytes[1 << 15];
    bool ok = true;
    for (ssize_t size; ok && source >= 0 && (size = pread(source, bytes, sizeof bytes, offset)) > 0;
         offset += size)
        ok = write_some(to, bytes, (size_t)size) == (size_t)size;
    return ok;
}

static bool same_bytes_at(int source, int copy, off_t offset, size_t size) {
    uint8_t ours[COMPARED_BYTES];
    uint8_t theirs[COMPARED_BYTES];
    return pread(source, ours, size, offset) == (ssize_t)size &&
           pread(copy, theirs, size, offset) == (ssize_t)size && memcmp(ours, theirs, size) == 0;
}

/* The first bytes name the process, so another's file is never taken for a copy of ours. */
static bool is_earlier_copy(int source, int copy, off_t size) {
    size_t compared = (size_t)WS_MIN(size, COMPARED_BYTES);
    return same_bytes_at(source, copy, 0, compared) &&
           same_bytes_at(source, copy, size - (off_t)compared, compared);
}

/* Keeps whichever of the two descriptors is to be written from now on. */
static bool move_to(ws_run_file *file, int other, bool complete) {
    close(complete ? file->descriptor : other);
    if (complete)
        adopt(file, other);
    return complete;
}

static bool move_to_copy(ws_run_file *file, int source) {
    int copy = open(file->path, O_RDWR | O_APPEND | O_CLOEXEC);
    if (copy < 0)
        return false;
    off_t size = lseek(copy, 0, SEEK_END);
    return move_to(file, copy,
                   size >= 0 && is_earlier_copy(source, copy, size) &&
                       copy_rest(source, size, copy));
}

static void make_again(ws_run_file *file, int source) {
    int fresh = ws_create_file(file->path);
    if (fresh < 0)
        return;
    if (move_to(file, fresh, copy_rest(source, 0, fresh)))
        file->replaced = true;
    else
        unlink(file->path);
}

static bool is_ours(const ws_run_file *file, const struct stat *status) {
    return status->st_dev == file->device && status->st_ino == file->inode;
}

/* A file that still has a name may have been moved aside for a copy. Looking up a path is dear on
 * network file systems, so that is asked only once a second. */
static bool path_is_due(ws_run_file *file) {
    int64_t now = ws_system_time(CLOCK_MONOTONIC);
    bool due = now - file->path_checked >= WS_SECOND;
    if (due)
        file->path_checked = now;
    return due;
}

bool ws_run_file_restore(ws_run_file *file, bool last_round) {
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return false;
    /* A program that closes all its descriptors may have reused the number for a file of its own.
     */
    if (!is_ours(file, &status)) {
        file->descriptor = -1;
        return false;
    }
    bool nameless = status.st_nlink == 0;
    if (!nameless && !last_round && !path_is_due(file))
        return false;
    bool name_is_taken = stat(file->path, &status) == 0;
    if (name_is_taken ? is_ours(file, &status) : !nameless)
        return false;
    int source = open_own_content(file);
    bool followed = name_is_taken && move_to_copy(file, source);
    if (!name_is_taken)
        make_again(file, source);
    if (source >= 0)
        close(source);
    return nameless && !followed;
}

bool ws_run_file_close(ws_run_file *file) {
    int descriptor = file->descriptor;
    file->descriptor = -1;
    return descriptor < 0 || close(descriptor) == 0;
}
