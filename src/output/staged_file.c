#include "output/staged_file.h"

#include "support/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WRITE_SIZE = 1 << 18 };

static bool fail_to_write(const ws_staged_file *file, wattspan_error *error) {
    return ws_fail_errno(error, "cannot write %s", file->name);
}

/* The length of the folder part of `path[0..length)`, with its slash. */
static size_t folder_length(const char *path, size_t length) {
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) + 1 : 0;
}

/* In the target's folder, or the nearest that exists: a rename cannot cross file systems. */
static int create_hidden(ws_staged_file *file, bool make_folders) {
    size_t length = folder_length(file->target, strlen(file->target));
    for (;;) {
        snprintf(file->hidden, sizeof file->hidden, "%.*s.wattspan-%d-%" PRIx64 ".partial",
                 (int)length, file->target, (int)getpid(), ws_system_time(CLOCK_REALTIME));
        int descriptor = open(file->hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0)
            return descriptor;
        file->hidden[0] = 0;
        if (errno != ENOENT || !make_folders || length == 0)
            return -1;
        length = folder_length(file->target, length - 1);
    }
}

static int open_descriptor(ws_staged_file *file, const char *path, bool make_folders) {
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    struct stat old;
    if (stat(path, &old) != 0) {
        if (errno != ENOENT || !*path)
            return -1;
        snprintf(file->target, sizeof file->target, "%s", path);
        return create_hidden(file, make_folders);
    }
    if (!S_ISREG(old.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC);
    /* As if written in place: a link stays one, and the permissions hold. */
    if (access(path, W_OK) != 0 || !realpath(path, file->target))
        return -1;
    int descriptor = create_hidden(file, false);
    if (descriptor >= 0)
        fchmod(descriptor, old.st_mode & 0777);
    return descriptor;
}

bool ws_staged_open(ws_staged_file *file, const char *path, bool make_folders,
                    wattspan_error *error) {
    *file = (ws_staged_file){.name = path};
    file->descriptor = open_descriptor(file, path, make_folders);
    return file->descriptor >= 0 || fail_to_write(file, error);
}

static bool write_pending(ws_staged_file *file, wattspan_error *error) {
    if (file->pending.failed)
        return ws_fail_memory(error);
    for (size_t done = 0; done < file->pending.size;) {
        ssize_t count =
            write(file->descriptor, file->pending.data + done, file->pending.size - done);
        if (count < 0 && errno != EINTR)
            return fail_to_write(file, error);
        done += (size_t)WS_MAX(count, 0);
    }
    file->pending.size = 0;
    return true;
}

bool ws_staged_write(ws_staged_file *file, wattspan_error *error) {
    return (file->pending.size < WRITE_SIZE && !file->pending.failed) || write_pending(file, error);
}

/* Moves the file to its target, making the folders from `from` on. A failure removes them again. */
static bool move_into_place(ws_staged_file *file, char *from) {
    char *slash = strchr(from, '/');
    if (!slash)
        return rename(file->hidden, file->target) == 0;
    *slash = 0;
    bool made = mkdir(file->target, 0777) == 0;
    *slash = '/';
    if ((made || errno == EEXIST) && move_into_place(file, slash + 1))
        return true;
    if (made) {
        int cause = errno;
        *slash = 0;
        rmdir(file->target);
        errno = cause;
    }
    return false;
}

/* A network file system may report a full disk only at the sync or the close. */
static bool close_and_move(ws_staged_file *file) {
    if (file->hidden[0] && fsync(file->descriptor) != 0 && errno != EINVAL)
        return false;
    int descriptor = file->descriptor;
    file->descriptor = -1;
    if (close(descriptor) != 0)
        return false;
    size_t existing = folder_length(file->hidden, strlen(file->hidden));
    return !file->hidden[0] || move_into_place(file, file->target + existing);
}

bool ws_staged_commit(ws_staged_file *file, wattspan_error *error) {
    bool done = write_pending(file, error) && (close_and_move(file) || fail_to_write(file, error));
    if (done)
        file->hidden[0] = 0;
    ws_staged_discard(file);
    return done;
}

void ws_staged_discard(ws_staged_file *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
    if (file->hidden[0])
        unlink(file->hidden);
    file->hidden[0] = 0;
    ws_buffer_free(&file->pending);
}
