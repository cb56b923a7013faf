/* The monotonic clock of all spans and samples, in nanoseconds: the cycle counter where the kernel
 * trusts it, else clock_gettime. Its rate is fixed once per process, so that the seconds which a
 * stop returns are the seconds on disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define WS_MICROSECOND INT64_C(1000)
#define WS_MILLISECOND INT64_C(1000000)
#define WS_SECOND INT64_C(1000000000)

typedef struct ws_clock_scale {
    uint64_t nanoseconds_per_tick; /* times 2^32; 0 where the counter is not used */
    uint64_t first_tick;
    int64_t first_time;
} ws_clock_scale;

extern __attribute__((visibility("hidden"))) ws_clock_scale ws_clock;

/* Call before the first ws_now(), any number of times. The first call takes up to 2 ms. */
void ws_clock_init(void);

int64_t ws_system_time(clockid_t clock);

static inline uint64_t ws_cycle_counter(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return 0;
#endif
}

static inline bool ws_clock_counts_cycles(void) {
    return __builtin_expect(ws_clock.nanoseconds_per_tick != 0, 1);
}

/* Only if ws_clock_counts_cycles(). For code that must call nothing. */
static inline int64_t ws_now_by_cycles(void) {
#if defined(__x86_64__) || defined(__aarch64__)
    __extension__ __int128 ticks = (int64_t)(ws_cycle_counter() - ws_clock.first_tick);
    return ws_clock.first_time + (int64_t)((ticks * (int64_t)ws_clock.nanoseconds_per_tick) >> 32);
#else
    return 0;
#endif
}

/* Always positive. */
static inline int64_t ws_now(void) {
    return ws_clock_counts_cycles() ? ws_now_by_cycles() : ws_system_time(CLOCK_MONOTONIC);
}

/* The clock as a straight function of ticks that all processes of a host share: the cycle counter,
 * or else CLOCK_MONOTONIC. */
int64_t ws_clock_tick_at(int64_t time);
double ws_clock_tick_nanoseconds(void);

/* One instant on both clocks; `wall` is Unix nanoseconds. */
typedef struct ws_clock_pair {
    int64_t time;
    int64_t wall;
} ws_clock_pair;

ws_clock_pair ws_clock_pair_now(void);

static inline double ws_seconds(int64_t nanoseconds) { return (double)nanoseconds / 1e9; }

/* Rounded once, though a wall time has more digits than a double. */
static inline double ws_unix_seconds(int64_t wall) {
    int64_t whole = wall / WS_SECOND;
    return (double)whole + ws_seconds(wall % WS_SECOND);
}

static inline int64_t ws_nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * WS_SECOND + (uint64_t)time.tv_nsec);
}

static inline struct timespec ws_timespec(int64_t nanoseconds) {
    return (struct timespec){.tv_sec = nanoseconds / WS_SECOND, .tv_nsec = nanoseconds % WS_SECOND};
}
