/* For LD_PRELOAD. The first letter in the file $BAD_DAY says what is wrong now:
 *   f  the disk under $WATTSPAN_DIR is full, after taking half of one more write
 *   r  it is read-only
 *   s  writes to it stall
 *   b  the wall clock is an hour back
 *   h  this is another host */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static char trouble(void) {
    char letter = 0;
    int file = (int)syscall(SYS_openat, AT_FDCWD, getenv("BAD_DAY"), O_RDONLY | O_CLOEXEC);
    if (file >= 0 && read(file, &letter, 1) != 1)
        letter = 0;
    if (file >= 0)
        close(file);
    return letter;
}

static bool is_ours(const char *path) {
    const char *dir = getenv("WATTSPAN_DIR");
    return dir && strncmp(path, dir, strlen(dir)) == 0;
}

static bool is_our_file(int file) {
    char link[48];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && is_ours(path);
}

static bool refuses(void) {
    char letter = trouble();
    if (letter == 'f' || letter == 'r')
        errno = letter == 'f' ? ENOSPC : EROFS;
    return letter == 'f' || letter == 'r';
}

ssize_t write(int file, const void *bytes, size_t size) {
    static atomic_bool filled;
    if (!is_our_file(file))
        return syscall(SYS_write, file, bytes, size);
    while (trouble() == 's')
        usleep(10000);
    if (trouble() == 'f' && size > 1 && !atomic_exchange(&filled, true))
        return syscall(SYS_write, file, bytes, size / 2);
    return refuses() ? -1 : syscall(SYS_write, file, bytes, size);
}

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (strstr(path, "random/boot_id") && trouble() == 'h')
        path = "/proc/sys/kernel/random/uuid";
    if ((flags & O_CREAT) && is_ours(path) && refuses())
        return -1;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
    return is_ours(path) && refuses() ? -1 : (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && trouble() == 'b')
        now->tv_sec -= 3600;
    return result;
}
