#include "sensors/group_file.h"

#include "support/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH_START "/dev/shm/wattspan-%u-"
#define OPEN_FLAGS (O_RDWR | O_CLOEXEC | O_NOFOLLOW)

/* All who have the file open share a lock on this byte. It is deleted under an exclusive one. */
enum { IN_USE = 1 << 30, TRIES_TO_OPEN = 20 };

static struct flock lock_of(short type, uint32_t byte) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static bool set_lock(int descriptor, short type, uint32_t byte) {
    struct flock lock = lock_of(type, byte);
    return fcntl(descriptor, F_OFD_SETLK, &lock) == 0;
}

static int open_in_use(ws_group_file *file) {
    for (int tries = 0; tries < TRIES_TO_OPEN; tries++) {
        int descriptor = open(file->path, OPEN_FLAGS | O_CREAT, 0600);
        if (descriptor < 0)
            return -1;
        bool locked = set_lock(descriptor, F_RDLCK, IN_USE);
        bool lockable = locked || errno == EAGAIN || errno == EACCES;
        struct stat status = {0};
        bool ours = fstat(descriptor, &status) == 0 && status.st_uid == geteuid();
        file->inode = status.st_ino;
        if (ours && locked && status.st_nlink > 0)
            return descriptor;
        close(descriptor);
        if (!lockable)
            unlink(file->path);
        if (!ours || !lockable)
            return -1;
        /* Another process is just deleting it. */
        struct timespec pause = ws_timespec(WS_MILLISECOND);
        nanosleep(&pause, NULL);
    }
    return -1;
}

bool ws_group_file_open(ws_group_file *file, uint64_t key, size_t size) {
    *file = (ws_group_file){.size = size, .descriptor = -1};
    snprintf(file->path, sizeof file->path, PATH_START "%zx-%016" PRIx64, geteuid(), size, key);
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
        return false; /* growing the file would raise SIGXFSZ */
    file->descriptor = open_in_use(file);
    if (file->descriptor < 0)
        return false;
    /* Without its space set aside, a store to a full /dev/shm raises SIGBUS. */
    void *content = posix_fallocate(file->descriptor, 0, (off_t)size) == 0
                        ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, 0)
                        : MAP_FAILED;
    file->content = content == MAP_FAILED ? NULL : content;
    if (file->content && madvise(content, size, MADV_DONTFORK) == 0)
        return true;
    ws_group_file_close(file);
    return false;
}

bool ws_group_file_lock(const ws_group_file *file, uint32_t byte) {
    return set_lock(file->descriptor, F_WRLCK, byte);
}

bool ws_group_file_detach(ws_group_file *file, uint32_t byte) {
    close(file->descriptor);
    file->descriptor = -1;
    return ws_group_file_is_locked(file, byte);
}

bool ws_group_file_is_locked(const ws_group_file *file, uint32_t byte) {
    int descriptor = open(file->path, OPEN_FLAGS);
    if (descriptor < 0)
        return errno != ENOENT; /* being out of descriptors says nothing of the other process */
    struct flock lock = lock_of(F_WRLCK, byte);
    struct stat status;
    bool locked = fstat(descriptor, &status) == 0 && status.st_ino == file->inode &&
                  fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(descriptor);
    return locked;
}

static void delete_if_unused(const char *path) {
    int descriptor = open(path, OPEN_FLAGS);
    if (descriptor < 0)
        return;
    struct stat status;
    if (set_lock(descriptor, F_WRLCK, IN_USE)) {
        /* If it has no name any more, the path may be a new file's by now. */
        if (fstat(descriptor, &status) == 0 && status.st_nlink > 0)
            unlink(path);
        set_lock(descriptor, F_UNLCK, IN_USE); /* a child forked meanwhile has the descriptor */
    }
    close(descriptor);
}

void ws_group_file_close(ws_group_file *file) {
    if (file->content)
        munmap(file->content, file->size);
    if (file->descriptor >= 0)
        close(file->descriptor);
    *file = (ws_group_file){.descriptor = -1};
    char pattern[sizeof file->path];
    snprintf(pattern, sizeof pattern, PATH_START "*", geteuid());
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        delete_if_unused(found.gl_pathv[i]);
    globfree(&found);
}
