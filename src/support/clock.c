#include "support/clock.h"

#include "support/cpu.h"
#include "support/system.h"

#include <string.h>

ws_clock_scale ws_clock;

/* Each end is known to a few nanoseconds, which gives the rate to a few parts in a million. */
#define CALIBRATION_TIME (2 * WS_MILLISECOND)

int64_t ws_system_time(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * WS_SECOND + now.tv_nsec;
}

static bool kernel_trusts_counter(void) {
    char source[32];
    ws_read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                       sizeof source);
    return ws_cycle_counter() != 0 &&
           (strcmp(source, "tsc") == 0 || strcmp(source, "arch_sys_counter") == 0);
}

/* The tightest of several tries, as any one may be interrupted. */
static ws_clock_scale read_both_clocks(void) {
    ws_clock_scale best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int attempt = 0; attempt < 64; attempt++) {
        uint64_t before = ws_cycle_counter();
        int64_t time = ws_system_time(CLOCK_MONOTONIC);
        uint64_t width = ws_cycle_counter() - before;
        if (width < tightest) {
            tightest = width;
            best = (ws_clock_scale){.first_tick = before + width / 2, .first_time = time};
        }
    }
    return best;
}

static void calibrate(void) {
    if (ws_cpu_portable_only() || !kernel_trusts_counter())
        return;
    ws_clock_scale first = read_both_clocks();
    ws_clock_scale last = first;
    while (last.first_time - first.first_time < CALIBRATION_TIME) {
        struct timespec rest = ws_timespec(CALIBRATION_TIME - (last.first_time - first.first_time));
        nanosleep(&rest, NULL);
        last = read_both_clocks();
    }
    if (last.first_tick <= first.first_tick)
        return;
    double rate =
        (double)(last.first_time - first.first_time) / (double)(last.first_tick - first.first_tick);
    last.nanoseconds_per_tick = (uint64_t)(rate * 0x1p32);
    ws_clock = last;
}

void ws_clock_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, calibrate);
}

double ws_clock_tick_nanoseconds(void) {
    return ws_clock_counts_cycles() ? (double)ws_clock.nanoseconds_per_tick * 0x1p-32 : 1;
}

int64_t ws_clock_tick_at(int64_t time) {
    return (int64_t)ws_clock.first_tick +
           (int64_t)((double)(time - ws_clock.first_time) / ws_clock_tick_nanoseconds());
}

ws_clock_pair ws_clock_pair_now(void) {
    ws_clock_pair best = {0};
    int64_t tightest = INT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        int64_t before = ws_now();
        int64_t wall = ws_system_time(CLOCK_REALTIME);
        int64_t width = ws_now() - before;
        if (width < tightest) {
            tightest = width;
            best = (ws_clock_pair){.time = before + width / 2, .wall = wall};
        }
    }
    return best;
}
