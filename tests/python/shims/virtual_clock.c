/* For LD_PRELOAD. The processes that name one file in $VIRTUAL_CLOCK share a clock that a test
 * moves, by the clock_* functions at the end. Their sleeps and timed waits end by that clock, and
 * computing takes next to no time on it. CPU times stay real. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND INT64_C(1000000000)
#define EACH_READING 100 /* so that no two readings are equal */
#define POLL_EVERY (SECOND / 1000)
enum { MOST_WAITERS = 1024 };

typedef struct waiter {
    _Atomic int process; /* 0 for a free entry */
    _Atomic int waiting; /* the futex */
    _Atomic(const void *) object;
    _Atomic int64_t deadline;
} waiter;

typedef struct timeline {
    _Atomic int64_t now;
    int64_t wall_lead;
    _Atomic int most_used;
    waiter waiters[MOST_WAITERS];
} timeline;

static timeline *shared;
static int (*real_signal)(pthread_cond_t *);
static int (*real_broadcast)(pthread_cond_t *);
static int (*real_post)(sem_t *);

static int64_t nanoseconds(const struct timespec *time) {
    return time->tv_sec < INT32_MAX * INT64_C(2) ? time->tv_sec * SECOND + time->tv_nsec
                                                 : INT64_MAX / 2;
}

static timeline *map(const char *path) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, sizeof(timeline)))
        abort();
    timeline *mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(file);
    return mapped;
}

/* On x86-64, a plain look-up may find the condition variables of glibc 2.2. */
static void find_real(void *function, const char *name) {
    void *found = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    found = found ? found : dlsym(RTLD_NEXT, name);
    memcpy(function, &found, sizeof found);
}

/* Another library's constructor may call us before ours has run. */
__attribute__((constructor)) static void attach(void) {
    const char *path = shared ? NULL : getenv("VIRTUAL_CLOCK");
    if (!path)
        return;
    find_real(&real_signal, "pthread_cond_signal");
    find_real(&real_broadcast, "pthread_cond_broadcast");
    find_real(&real_post, "sem_post");
    shared = map(path);
}

static int64_t now(void) {
    attach();
    return atomic_fetch_add(&shared->now, EACH_READING);
}

/* A time of either clock: only the wall clock is past a billion seconds. */
static int64_t deadline_of(const struct timespec *time) {
    attach();
    return nanoseconds(time) - (time->tv_sec > 1000000000 ? shared->wall_lead : 0);
}

static waiter *enlist(const void *object, int64_t deadline) {
    for (int index = 0; index < MOST_WAITERS; index++) {
        waiter *entry = &shared->waiters[index];
        if (!atomic_compare_exchange_strong(&entry->process, &(int){0}, getpid()))
            continue;
        int used = shared->most_used;
        while (used <= index && !atomic_compare_exchange_weak(&shared->most_used, &used, index + 1))
            continue;
        entry->object = object;
        entry->deadline = deadline;
        entry->waiting = 1;
        return entry;
    }
    abort();
}

static void leave(waiter *entry) {
    entry->waiting = 0;
    entry->process = 0;
}

/* 0 if it was woken early, or else ETIMEDOUT or EINTR. */
static int await(waiter *entry) {
    int64_t deadline = entry->deadline;
    bool interrupted = deadline > shared->now &&
                       syscall(SYS_futex, &entry->waiting, FUTEX_WAIT, 1, NULL) && errno == EINTR;
    leave(entry);
    return deadline <= shared->now ? ETIMEDOUT : interrupted ? EINTR : 0;
}

static void wake(waiter *entry) {
    entry->waiting = 0;
    syscall(SYS_futex, &entry->waiting, FUTEX_WAKE, 1);
}

static void wake_waiters_of(const void *object) {
    attach();
    for (waiter *entry = shared->waiters; entry < shared->waiters + shared->most_used; entry++)
        if (entry->waiting && entry->object == object && entry->process == getpid())
            wake(entry);
}

static int sleep_until(int64_t deadline) {
    int outcome = 0;
    while (!outcome)
        outcome = await(enlist(NULL, deadline));
    return outcome == EINTR ? EINTR : 0;
}

static int with_errno(int error) {
    if (error)
        errno = error;
    return error ? -1 : 0;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    bool wall = clock == CLOCK_REALTIME;
    if (!wall && clock != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, clock, time);
    int64_t value = now();
    value += wall ? shared->wall_lead : 0;
    *time = (struct timespec){value / SECOND, value % SECOND};
    return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                    struct timespec *left) {
    (void)clock;
    if (left)
        *left = *time;
    return sleep_until(flags & TIMER_ABSTIME ? deadline_of(time) : now() + nanoseconds(time));
}

int nanosleep(const struct timespec *time, struct timespec *left) {
    return with_errno(clock_nanosleep(CLOCK_MONOTONIC, 0, time, left));
}

int usleep(useconds_t time) { return with_errno(sleep_until(now() + time * INT64_C(1000))); }

/* This is how Python 3.10 sleeps. A wait for files stays real. */
int select(int count, fd_set *reads, fd_set *writes, fd_set *faults, struct timeval *time) {
    struct timespec limit = {time ? time->tv_sec : 0, time ? time->tv_usec * 1000 : 0};
    if (count == 0 && time)
        return nanosleep(&limit, NULL);
    return pselect(count, reads, writes, faults, time ? &limit : NULL, NULL);
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *lock,
                           const struct timespec *time) {
    waiter *entry = enlist(condition, deadline_of(time));
    pthread_mutex_unlock(lock);
    int outcome = await(entry);
    pthread_mutex_lock(lock);
    return outcome == ETIMEDOUT ? ETIMEDOUT : 0;
}

int pthread_cond_signal(pthread_cond_t *condition) {
    wake_waiters_of(condition);
    return real_signal(condition);
}

int pthread_cond_broadcast(pthread_cond_t *condition) {
    wake_waiters_of(condition);
    return real_broadcast(condition);
}

int sem_timedwait(sem_t *semaphore, const struct timespec *time) {
    int outcome = 0;
    while (!outcome) {
        waiter *entry = enlist(semaphore, deadline_of(time));
        if (sem_trywait(semaphore) == 0) {
            leave(entry);
            return 0;
        }
        outcome = await(entry);
    }
    return with_errno(outcome);
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time) {
    (void)clock;
    return sem_timedwait(semaphore, time);
}

int sem_post(sem_t *semaphore) {
    attach();
    int result = real_post(semaphore);
    wake_waiters_of(semaphore);
    return result;
}

int pthread_mutex_timedlock(pthread_mutex_t *lock, const struct timespec *time) {
    while (pthread_mutex_trylock(lock) != 0) {
        if (now() >= deadline_of(time))
            return ETIMEDOUT;
        sleep_until(now() + POLL_EVERY);
    }
    return 0;
}

int sigtimedwait(const sigset_t *signals, siginfo_t *about, const struct timespec *time) {
    for (int64_t deadline = now() + nanoseconds(time);; sleep_until(now() + POLL_EVERY)) {
        long number =
            syscall(SYS_rt_sigtimedwait, signals, about, &(struct timespec){0}, _NSIG / 8);
        if (number > 0 || now() >= deadline)
            return (int)number;
    }
}

/* The rest is for the test's own process, which is not on the clock. */

timeline *clock_open(const char *path, int64_t start, int64_t wall);
void clock_close(timeline *line);
int64_t clock_now(const timeline *line);
int64_t clock_next_deadline(const timeline *line);
void clock_move(timeline *line, int64_t time);

timeline *clock_open(const char *path, int64_t start, int64_t wall) {
    timeline *line = map(path);
    line->now = start;
    line->wall_lead = wall - start;
    return line;
}

void clock_close(timeline *line) { munmap(line, sizeof *line); }

int64_t clock_now(const timeline *line) { return line->now; }

int64_t clock_next_deadline(const timeline *line) {
    int64_t next = INT64_MAX;
    for (const waiter *entry = line->waiters; entry < line->waiters + line->most_used; entry++)
        if (entry->waiting && entry->deadline < next)
            next = entry->deadline;
    return next;
}

void clock_move(timeline *line, int64_t time) {
    int64_t before = line->now;
    while (before < time && !atomic_compare_exchange_weak(&line->now, &before, time))
        continue;
    for (waiter *entry = line->waiters; entry < line->waiters + line->most_used; entry++)
        if (entry->waiting && entry->deadline <= line->now)
            wake(entry);
}
