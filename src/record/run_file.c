#include "record/run_file.h"

#include "store/create.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* False if `to` would not take it all. What cannot be read is lost either way. */
static bool copy_content(int from, int to) {
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", from);
    int source = open(path, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return true;
    uint8_t bytes[1 << 15];
    bool ok = true;
    for (ssize_t size; ok && (size = read(source, bytes, sizeof bytes)) > 0;)
        ok = write_some(to, bytes, (size_t)size) == (size_t)size;
    close(source);
    return ok;
}

bool ws_run_file_restore(ws_run_file *file) {
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return false;
    /* A program that closes all its descriptors may have the number again, for a file of its own.
     */
    if (status.st_dev != file->device || status.st_ino != file->inode)
        file->descriptor = -1;
    if (file->descriptor < 0 || status.st_nlink > 0)
        return false;
    int fresh = ws_create_file(file->path);
    if (fresh < 0)
        return true;
    bool copied = copy_content(file->descriptor, fresh);
    close(copied ? file->descriptor : fresh);
    if (copied)
        adopt(file, fresh);
    else
        unlink(file->path);
    file->replaced |= copied;
    return true;
}

bool ws_run_file_close(ws_run_file *file) {
    int descriptor = file->descriptor;
    file->descriptor = -1;
    return descriptor < 0 || close(descriptor) == 0;
}
