/* The C recorder at work, for bench/rows/record.py: `bench_record MODE DIR`. It prints numbers on
 * one line, and leaves a run in DIR for the caller to check. */
#include "support/buffer.h"
#include "support/clock.h"
#include "support/histogram.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static wattspan_run *run;
static wattspan_timer *timer;
static atomic_bool disk_stalls;

/* The link sends the library's write() here. */
ssize_t __real_write(int descriptor, const void *bytes, size_t size);
ssize_t __wrap_write(int descriptor, const void *bytes, size_t size);

ssize_t __wrap_write(int descriptor, const void *bytes, size_t size) {
    while (disk_stalls)
        usleep(1000);
    return __real_write(descriptor, bytes, size);
}

static double seconds_since(int64_t start) {
    return ws_seconds(ws_system_time(CLOCK_MONOTONIC) - start);
}

static double time_floor(long count) {
    int64_t start = ws_system_time(CLOCK_MONOTONIC);
    uint64_t sum = 0;
    for (long i = 0; i < count; i++) {
        uint64_t first = ws_cycle_counter();
        sum += ws_cycle_counter() - first;
    }
    __asm__ volatile("" : : "r"(sum));
    return seconds_since(start);
}

static double time_spans(long count) {
    int64_t start = ws_system_time(CLOCK_MONOTONIC);
    for (long i = 0; i < count; i++) {
        wattspan_start(timer);
        wattspan_stop(timer);
    }
    return seconds_since(start);
}

static void sustained(void) {
    for (int round = 0; round < 5; round++) {
        double floor = time_floor(20000000);
        int64_t start = ws_system_time(CLOCK_MONOTONIC);
        time_spans(20000000);
        wattspan_flush(run, NULL);
        printf("%.9f %.9f ", floor, seconds_since(start));
    }
}

static void accumulate(void) {
    timer = wattspan_get_timer(run, "sum", WATTSPAN_ACCUMULATE);
    time_spans(100000000);
}

static void spin(int64_t nanoseconds) {
    for (int64_t until = ws_now() + nanoseconds; ws_now() < until;) {
    }
}

/* Steps that hold three spans, whose lengths are spread evenly in the logarithm. */
static void sizes(void) {
    wattspan_timer *parts[] = {wattspan_get_timer(run, "data", 0),
                               wattspan_get_timer(run, "forward", 0),
                               wattspan_get_timer(run, "backward", 0)};
    double golden = 0;
    for (int step = 0; step < 1000; step++) {
        wattspan_start(timer);
        for (size_t i = 0; i < WS_COUNT(parts); i++) {
            golden = fmod(golden + 0.6180339887, 1);
            wattspan_start(parts[i]);
            spin((int64_t)(1e4 * pow(1000, golden)));
            wattspan_stop_at(parts[i], step);
        }
        wattspan_stop_at(timer, step);
    }
}

enum { TAIL_SPANS = 8000000, MOST_THREADS = 8 };

typedef struct tail {
    long spans;
    ws_histogram stops;
    ws_histogram floor;
} tail;

/* The floor is an empty stretch timed in the same way, which is interrupted about as often. */
static void *time_each_stop(void *argument) {
    tail *times = argument;
    for (long i = 0; i < times->spans; i++) {
        wattspan_start(timer);
        int64_t before = ws_now();
        wattspan_stop(timer);
        int64_t between = ws_now();
        int64_t after = ws_now();
        ws_histogram_add(&times->stops, ws_histogram_bucket((uint64_t)(between - before)), 1);
        ws_histogram_add(&times->floor, ws_histogram_bucket((uint64_t)(after - between)), 1);
    }
    return NULL;
}

static void merge(ws_histogram *all, ws_histogram *part) {
    for (unsigned bucket = 0; bucket < WS_HISTOGRAM_BUCKETS; bucket++)
        ws_histogram_add(all, bucket, ws_histogram_count(part, bucket));
    ws_histogram_free(part);
}

static void tails(int thread_count) {
    pthread_t threads[MOST_THREADS];
    tail parts[MOST_THREADS] = {{0}};
    tail all = {0};
    for (int i = 0; i < thread_count; i++) {
        parts[i].spans = TAIL_SPANS / thread_count;
        pthread_create(&threads[i], NULL, time_each_stop, &parts[i]);
    }
    for (int i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
        merge(&all.stops, &parts[i].stops);
        merge(&all.floor, &parts[i].floor);
    }
    printf("%.0f %.0f", ws_histogram_quantile(&all.stops, 0.9999),
           ws_histogram_quantile(&all.floor, 0.9999));
    ws_histogram_free(&all.stops);
    ws_histogram_free(&all.floor);
}

static void tail_alone(void) { tails(1); }

static void tail_threads(void) { tails(MOST_THREADS); }

static void tail_stalled(void) {
    disk_stalls = true;
    tails(1);
    disk_stalls = false;
}

static double resident_mib(void) {
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    const char *resident = file && fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    if (file)
        fclose(file);
    return resident ? strtod(resident, NULL) * (double)getpagesize() / (1 << 20) : NAN;
}

/* Ten timers in a 10 ms step are 1,000 spans a second. This is an hour at ten times that, with a
 * scalar for each step, recorded in under a minute. */
static void hour(void) {
    for (int tenth = 0; tenth < 10; tenth++) {
        for (int step = 0; step < 360000; step++) {
            time_spans(10);
            wattspan_add_scalar(run, "loss", step, WATTSPAN_AUTO_STEP);
            if (step % 100 == 0)
                usleep(100);
        }
        printf("%.3f ", resident_mib());
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*work)(void);
    } modes[] = {{"sustained", sustained},      {"sizes", sizes}, {"accumulate", accumulate},
                 {"tail", tail_alone},          {"hour", hour},   {"tail-threads", tail_threads},
                 {"tail-stalled", tail_stalled}};
    for (size_t i = 0; argc == 3 && i < WS_COUNT(modes); i++) {
        if (strcmp(argv[1], modes[i].name) != 0)
            continue;
        run = wattspan_open("bench", &(wattspan_options){.dir = argv[2]}, NULL);
        timer = wattspan_get_timer(run, "span", 0);
        modes[i].work();
        return !run || wattspan_finish(run, NULL);
    }
    fputs("usage: bench_record MODE DIR\n", stderr);
    return 2;
}
