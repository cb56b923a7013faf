/* Fails each allocation and each write of a recording in turn. The link sends the library's calls
 * here. A recorder that waited would hang the test. */
#include "helpers/recorded.h"
#include "record/span.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct fault {
    atomic_long calls;
    atomic_long first; /* calls from this one, counted from 1, to `last` fail */
    atomic_long last;
} fault;

static fault memory;
static fault disk;
static atomic_int disk_errno;
static atomic_bool disk_stalls;

static void arm(fault *kind, long first, long last) {
    kind->last = 0;
    kind->calls = 0;
    kind->first = first;
    kind->last = last;
}

static bool strikes(fault *kind, int cause) {
    long call = ++kind->calls;
    if (call < kind->first || call > kind->last)
        return false;
    errno = cause;
    return true;
}

#define WRAP(type, name, parameters, arguments, failure) \
    type __real_##name parameters; \
    type __wrap_##name parameters; \
    type __wrap_##name parameters { \
        return strikes(&memory, ENOMEM) ? (failure) : __real_##name arguments; \
    }

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(char *, strdup, (const char *text), (text), NULL)
WRAP(void *, mmap64, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), MAP_FAILED)
WRAP(int, pthread_create, (pthread_t *thread, const pthread_attr_t *how, void *(*main)(void *),
     void *argument), (thread, how, main, argument), EAGAIN)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

ssize_t __real_write(int descriptor, const void *bytes, size_t size);
ssize_t __wrap_write(int descriptor, const void *bytes, size_t size);

/* Writes are also short, so that a failure comes in the middle of a frame. */
ssize_t __wrap_write(int descriptor, const void *bytes, size_t size) {
    while (disk_stalls)
        usleep(1000);
    if (strikes(&disk, disk_errno))
        return -1;
    return __real_write(descriptor, bytes, disk.last && size > 900 ? size / 2 : size);
}

static void *stop_here(void *timer) {
    wattspan_stop(timer);
    return NULL;
}

enum { PLAIN_CALLS = 1500, FOLDED_CALLS = 10300 };

static void use_every_feature(wattspan_run *run) {
    wattspan_timer *outer = wattspan_get_timer(run, "outer", 0);
    wattspan_timer *plain = wattspan_get_timer(run, "plain", 0);
    wattspan_timer *folded = wattspan_get_timer(run, "folded", WATTSPAN_ACCUMULATE);
    wattspan_start_with(outer, "{\"a\": 1}");
    for (int i = 0; i < PLAIN_CALLS; i++) {
        WATTSPAN_SCOPE(plain);
        wattspan_count(run, "tokens", 1);
    }
    wattspan_add_scalar(run, "loss", 1, WATTSPAN_AUTO_STEP);
    wattspan_flush(run, NULL);
    for (int i = 0; i < FOLDED_CALLS; i++) {
        WATTSPAN_SCOPE(folded);
        wattspan_count(run, "samples", 1);
    }
    wattspan_flush_timer(folded, 3);
    if (outer) {
        ws_begun_span on_task;
        ws_span_begin_with(outer, &on_task, &(ws_span_extras){.task_slot = 2});
        ws_span_annotate(outer, &on_task, "{}");
        ws_span_end(outer, &on_task, 4);
    }
    pthread_t thread;
    if (__real_pthread_create(&thread, NULL, stop_here, outer) == 0)
        pthread_join(thread, NULL);
}

static void any_allocation_may_fail(void **state) {
    long sites = 0;
    for (bool reached = true; reached; sites++) {
        reached = false;
        for (int for_good = 0; for_good < 2; for_good++) {
            char folder[512];
            snprintf(folder, sizeof folder, "%s/%ld-%d", (char *)*state, sites, for_good);
            test_recording recording;
            arm(&memory, sites + 1, for_good ? INT32_MAX : sites + 1);
            test_record(&recording, folder);
            use_every_feature(recording.run);
            wattspan_finish(recording.run, NULL);
            reached |= memory.calls > sites;
            arm(&memory, 0, 0);
            if (!recording.run || for_good)
                continue;
            test_read(&recording);
            uint64_t calls = test_calls(&recording, "plain") + test_calls(&recording, "folded");
            assert_true(calls <= PLAIN_CALLS + FOLDED_CALLS);
            assert_true(calls == PLAIN_CALLS + FOLDED_CALLS || recording.warning_count > 0);
            test_recording_free(&recording);
        }
    }
    assert_true(sites > 50);
}

static void any_write_may_fail(void **state) {
    static const int causes[] = {ENOSPC, EIO, EROFS};
    long sites = 0;
    for (bool reached = true; reached; sites++) {
        test_recording recording;
        disk_errno = causes[sites % 3];
        arm(&disk, sites + 1, sites + 1);
        test_record(&recording, *state);
        use_every_feature(recording.run);
        wattspan_flush(recording.run, NULL);
        reached = disk.calls > sites;
        arm(&disk, 0, 0);
        test_finish_and_read(&recording);
        assert_int_equal(test_row(&recording, "outer plain")->calls, PLAIN_CALLS);
        assert_int_equal(test_row(&recording, "outer folded")->calls, FOLDED_CALLS);
        assert_int_equal(recording.warning_count, reached);
        test_recording_free(&recording);
    }
    assert_true(sites > 5);
}

static void a_dead_disk_is_an_error_at_the_finish(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    disk_errno = ENOSPC;
    arm(&disk, 1, INT32_MAX);
    use_every_feature(recording.run);
    wattspan_error error;
    assert_int_equal(wattspan_finish(recording.run, &error), WATTSPAN_SYSTEM);
    arm(&disk, 0, 0);
    assert_int_equal(error.system_errno, ENOSPC);
    assert_int_equal(recording.warning_count, 1);
}

static void *a_few_spans(void *timer) {
    for (int i = 0; i < 5; i++) {
        WATTSPAN_SCOPE(timer);
    }
    return NULL;
}

static void a_stalled_disk_costs_only_detail(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    wattspan_timer *outer = wattspan_get_timer(recording.run, "outer", 0);
    wattspan_timer *inner = wattspan_get_timer(recording.run, "inner", 0);
    char metadata[2000];
    snprintf(metadata, sizeof metadata, "[%1900d]", 0);
    disk_stalls = true;
    double total = 0;
    uint64_t calls = 0;
    for (int after_warning = 0; after_warning < 20000; after_warning += recording.warning_count) {
        /* At this rate, a drain that is held up for 10 ms would cost metadata too. */
        while (recording.run->metadata_bytes > 16 << 20)
            usleep(100);
        wattspan_start_with(outer, metadata);
        wattspan_start(inner);
        total += wattspan_stop(inner);
        wattspan_stop(outer);
        calls++;
    }
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, a_few_spans, inner), 0);
        pthread_join(thread, NULL);
    }
    usleep(300000);
    assert_in_range(ws_writer_bytes_queued_ever(recording.run->tracks.writer), 8 << 20, 9 << 20);
    disk_stalls = false;
    test_finish_and_read(&recording);
    assert_int_equal(test_row(&recording, "outer inner")->calls, calls);
    assert_near(test_row(&recording, "outer inner")->total, total, 1e-9);
    assert_int_equal(test_row(&recording, "inner")->calls, 500);
    assert_true(recording.report.dropped >= 40000);
    assert_int_equal(recording.warning_count, 1);
    test_recording_free(&recording);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_folder(any_allocation_may_fail),
        test_in_folder(any_write_may_fail),
        test_in_folder(a_dead_disk_is_an_error_at_the_finish),
        test_in_folder(a_stalled_disk_costs_only_detail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
