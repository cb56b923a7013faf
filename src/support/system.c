#include "support/system.h"

#include "support/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const char *ws_env(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool ws_env_flag(const char *name) {
    const char *value = ws_env(name);
    return value && strcmp(value, "0") != 0 && strcasecmp(value, "false") != 0 &&
           strcasecmp(value, "no") != 0 && strcasecmp(value, "off") != 0;
}

bool ws_read_small_file(const char *path, char *text, size_t size) {
    text[0] = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, size - 1);
    int cause = errno;
    close(file);
    errno = cause;
    if (length < 0)
        return false;
    while (length > 0 && (unsigned char)text[length - 1] <= ' ')
        length--;
    text[length] = 0;
    return true;
}

const char *ws_sysfs_root(void) {
    const char *root = ws_env("WATTSPAN_SYSFS");
    return root ? root : "/sys";
}

bool ws_thread_start(pthread_t *thread, const char *name, void *(*main)(void *), void *argument) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(thread, NULL, main, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause) {
        errno = cause;
        return false;
    }
    pthread_setname_np(*thread, name);
    return true;
}

void ws_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void ws_semaphore_wait_until(sem_t *semaphore, int64_t deadline) {
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 230
    struct timespec when = ws_timespec(deadline);
    sem_clockwait(semaphore, CLOCK_MONOTONIC, &when);
#else
    struct timespec when =
        ws_timespec(deadline - ws_system_time(CLOCK_MONOTONIC) + ws_system_time(CLOCK_REALTIME));
    sem_timedwait(semaphore, &when);
#endif
    while (sem_trywait(semaphore) == 0) {
    }
}
