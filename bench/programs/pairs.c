/* A start and a stop through the shared library, as a user's program makes them, for
 * bench/rows/record.py: `bench_pairs DIR`. It prints the floor's seconds and ours, for each round.
 */
#include "support/clock.h"
#include "wattspan.h"

#include <stdio.h>

enum { ROUNDS = 200, SPANS = 5000 };

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ws_seconds(now.tv_nsec);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: bench_pairs DIR\n", stderr);
        return 2;
    }
    wattspan_run *run = wattspan_open("bench", &(wattspan_options){.dir = argv[1]}, NULL);
    wattspan_timer *timer = wattspan_get_timer(run, "span", 0);
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds_now();
        uint64_t sum = 0;
        for (int i = 0; i < SPANS; i++) {
            uint64_t first = ws_cycle_counter();
            sum += ws_cycle_counter() - first;
        }
        __asm__ volatile("" : : "r"(sum));
        double between = seconds_now();
        for (int i = 0; i < SPANS; i++) {
            wattspan_start(timer);
            wattspan_stop(timer);
        }
        double end = seconds_now();
        printf("%.9f %.9f ", between - start, end - between);
    }
    return !run || wattspan_finish(run, NULL);
}
