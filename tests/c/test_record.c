#include "format/limits.h"
#include "helpers/recorded.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void null_is_accepted_everywhere(void **state) {
    (void)state;
    assert_null(wattspan_get_timer(NULL, "a", 0));
    wattspan_start(NULL);
    wattspan_start_with(NULL, NULL);
    wattspan_add_scalar(NULL, NULL, 0, 0);
    { WATTSPAN_SCOPE(NULL); }
    assert_true(wattspan_stop(NULL) == 0 && wattspan_leave(NULL) == 0);
    assert_true(wattspan_flush_timer(NULL, 0) == 0);
    assert_null(wattspan_run_id(NULL));
    assert_int_equal(wattspan_flush(NULL, NULL) | wattspan_finish(NULL, NULL), WATTSPAN_OK);
}

static void handles_are_inert_after_the_finish(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    wattspan_timer *timer = wattspan_get_timer(recording.run, "a", 0);
    assert_ptr_equal(wattspan_get_timer(recording.run, "a", WATTSPAN_ACCUMULATE), timer);
    wattspan_start(timer);
    test_finish_and_read(&recording);
    assert_non_null(strstr(recording.last_warning, "'a' was still running"));
    wattspan_start(timer);
    assert_true(wattspan_stop(timer) == 0);
    assert_int_equal(wattspan_finish(recording.run, NULL), WATTSPAN_OK);
    assert_int_equal(recording.warning_count, 1);
    assert_int_equal(test_calls(&recording, "a") + recording.report.open_count, 0);
    test_recording_free(&recording);
}

/* Random starts and stops, nested or not, of timers that are folded and timers that are not. */
static void totals_are_those_that_the_stops_returned(void **state) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        test_recording recording;
        test_record(&recording, *state);
        static const char *const names[] = {"a", "b", "c", "d"};
        struct {
            wattspan_timer *timer;
            bool running;
            uint64_t calls;
            double total;
        } timers[WS_COUNT(names)] = {{0}};
        for (size_t i = 0; i < WS_COUNT(names); i++)
            timers[i].timer =
                wattspan_get_timer(recording.run, names[i], i < 2 ? WATTSPAN_ACCUMULATE : 0);
        uint64_t random = seed;
        for (int turn = 0; turn < 200000; turn++) {
            size_t i = test_random(&random) % (test_random(&random) % (1U << 2 * seed) ? 2 : 4);
            if (timers[i].running) {
                timers[i].total += wattspan_stop_at(timers[i].timer, turn / 1000);
                timers[i].calls++;
            } else {
                wattspan_start(timers[i].timer);
            }
            timers[i].running = !timers[i].running;
        }
        test_finish_and_read(&recording);
        double self = recording.report.untimed_seconds;
        for (size_t r = 0; r < recording.report.timer_count; r++) {
            const ws_timer_row *row = &recording.report.timers[r];
            timers[recording.read->tree.nodes[row->node].name[0] - 'a'].total -= row->total;
            self += row->self;
        }
        for (size_t i = 0; i < WS_COUNT(names); i++) {
            assert_int_equal(test_calls(&recording, names[i]), timers[i].calls);
            assert_near(timers[i].total, 0, 1e-9);
        }
        assert_near(self, recording.read->seconds, 1e-6);
        assert_int_equal(recording.report.dropped, 0);
        test_recording_free(&recording);
    }
}

static void recurse(wattspan_timer *timer, int levels) {
    WATTSPAN_SCOPE(timer);
    if (levels > 1)
        recurse(timer, levels - 1);
}

static void limits_are_told_once_and_lose_no_call(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    wattspan_timer *deep = wattspan_get_timer(recording.run, "deep", 0);
    recurse(deep, WS_MAX_DEPTH + 50);
    wattspan_flush(recording.run, NULL);
    assert_non_null(strstr(recording.last_warning, "depth limit"));
    static wattspan_scope scopes[WS_MAX_OPEN_SPANS + 10];
    for (size_t i = 0; i < WS_COUNT(scopes); i++)
        scopes[i] = wattspan_enter(deep);
    for (size_t i = WS_COUNT(scopes); i-- > 0;)
        wattspan_leave(&scopes[i]);
    test_finish_and_read(&recording);
    assert_int_equal(test_calls(&recording, "deep"), WS_MAX_DEPTH + 50 + WS_COUNT(scopes));
    assert_int_equal(recording.report.timer_count, WS_MAX_DEPTH);
    assert_int_equal(recording.report.dropped, 10);
    assert_int_equal(recording.warning_count, 2);
    test_recording_free(&recording);
}

typedef struct job {
    wattspan_timer *timer;
    long count;
    double total;
} job;

static void *record_spans(void *argument) {
    job *work = argument;
    for (long i = 0; i < work->count; i++) {
        wattspan_start(work->timer);
        work->total += wattspan_stop(work->timer);
    }
    return NULL;
}

static void *only_start(void *timer) {
    wattspan_start(timer);
    return NULL;
}

static void *only_stop(void *argument) {
    job *work = argument;
    work->total += wattspan_stop(work->timer);
    return NULL;
}

static void on_another_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work, argument), 0);
    pthread_join(thread, NULL);
}

static void busy_threads_lose_nothing(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    pthread_t threads[8];
    job jobs[8];
    for (size_t i = 0; i < 8; i++) {
        jobs[i] = (job){wattspan_get_timer(recording.run, "work", 0), 100000, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, record_spans, &jobs[i]), 0);
    }
    double total = 0;
    for (size_t i = 0; i < 8; i++) {
        wattspan_flush(recording.run, NULL);
        pthread_join(threads[i], NULL);
        total += jobs[i].total;
    }
    job brief = {jobs[0].timer, 2, 0};
    for (int i = 0; i < 600; i++)
        on_another_thread(record_spans, &brief);
    test_finish_and_read(&recording);
    assert_int_equal(test_row(&recording, "work")->calls, 801200);
    assert_near(test_row(&recording, "work")->total, total + brief.total, 1e-7);
    test_recording_free(&recording);
}

static void another_thread_may_stop_a_span(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    job handed = {wattspan_get_timer(recording.run, "handed", 0), 0, 0};
    job after = {wattspan_get_timer(recording.run, "after", 0), 1, 0};
    for (int i = 0; i < 100; i++) {
        wattspan_start(handed.timer);
        on_another_thread(only_stop, &handed);
        record_spans(&after);
        on_another_thread(only_start, handed.timer);
        if (i % 10 == 0)
            wattspan_flush(recording.run, NULL);
        only_stop(&handed);
    }
    test_finish_and_read(&recording);
    assert_int_equal(test_row(&recording, "handed")->calls, 200);
    assert_near(test_row(&recording, "handed")->total, handed.total, 1e-9);
    assert_int_equal(test_row(&recording, "after")->calls, 100);
    assert_int_equal(recording.warning_count + (int)recording.report.dropped, 0);
    test_recording_free(&recording);
}

static pthread_barrier_t all_ready;

static void *stop_with_the_others(void *timer) {
    pthread_barrier_wait(&all_ready);
    wattspan_stop(timer);
    return NULL;
}

static void threads_may_be_warned_at_once(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    pthread_t threads[8];
    assert_int_equal(pthread_barrier_init(&all_ready, NULL, WS_COUNT(threads)), 0);
    for (int round = 0; round < 50; round++) {
        for (size_t i = 0; i < WS_COUNT(threads); i++) {
            /* Two threads share each timer, and only one of them is told. */
            char name[32];
            snprintf(name, sizeof name, "idle-%d-%zu", round, i / 2);
            wattspan_timer *timer = wattspan_get_timer(recording.run, name, 0);
            assert_int_equal(pthread_create(&threads[i], NULL, stop_with_the_others, timer), 0);
        }
        for (size_t i = 0; i < WS_COUNT(threads); i++)
            pthread_join(threads[i], NULL);
    }
    pthread_barrier_destroy(&all_ready);
    test_finish_and_read(&recording);
    assert_int_equal(recording.warning_count, 50 * WS_COUNT(threads) / 2);
    assert_non_null(strstr(recording.last_warning, "stopped without being started"));
    test_recording_free(&recording);
}

static void a_finish_may_race_with_spans(void **state) {
    for (int round = 0; round < 10; round++) {
        test_recording recording;
        test_record(&recording, *state);
        job work = {wattspan_get_timer(recording.run, "work", 0), 1, 0};
        record_spans(&work);
        work.count = 200000;
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, record_spans, &work), 0);
        usleep(200U * (unsigned)round);
        assert_int_equal(wattspan_finish(recording.run, NULL), WATTSPAN_OK);
        pthread_join(thread, NULL);
        test_finish_and_read(&recording);
        assert_in_range(test_calls(&recording, "work"), 1, 200001);
        test_recording_free(&recording);
    }
}

static void stop_during_the_warning(const char *message, void *argument) {
    job *work = argument;
    work->count++;
    if (strstr(message, "still running"))
        on_another_thread(only_stop, work);
}

static void a_stop_that_a_finish_overtook_is_no_mistake(void **state) {
    job work = {0};
    wattspan_options options = {.size = sizeof options,
                                .dir = *state,
                                .energy = WATTSPAN_ENERGY_OFF,
                                .warn = stop_during_the_warning,
                                .warn_context = &work};
    wattspan_run *run = wattspan_open("test", &options, NULL);
    work.timer = wattspan_get_timer(run, "work", 0);
    wattspan_start(work.timer);
    assert_int_equal(wattspan_finish(run, NULL), WATTSPAN_OK);
    assert_int_equal(work.count, 1);
}

static void two_open_runs_keep_apart(void **state) {
    test_recording recordings[2];
    job jobs[2];
    for (int i = 0; i < 2; i++) {
        test_record(&recordings[i], *state);
        jobs[i] = (job){wattspan_get_timer(recordings[i].run, "work", 0), i + 1, 0};
    }
    for (int turn = 0; turn < 2000; turn++)
        record_spans(&jobs[turn % 2]);
    for (int i = 0; i < 2; i++) {
        test_finish_and_read(&recordings[i]);
        assert_int_equal(test_row(&recordings[i], "work")->calls, 1000 * (i + 1));
        test_recording_free(&recordings[i]);
    }
}

static void a_live_run_shows_what_is_open(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    wattspan_start_with(wattspan_get_timer(recording.run, "stuck", 0), "{\"why\": 1}");
    assert_int_equal(wattspan_flush(recording.run, NULL), WATTSPAN_OK);
    test_read(&recording);
    assert_int_equal(recording.read->status, WS_STATUS_RUNNING);
    assert_int_equal(recording.report.open_count, 1);
    assert_int_equal(wattspan_fail(recording.run, NULL), WATTSPAN_OK);
    test_read(&recording);
    assert_int_equal(recording.read->status, WS_STATUS_FAILED);
    test_recording_free(&recording);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_accepted_everywhere),
        test_in_folder(handles_are_inert_after_the_finish),
        test_in_folder(totals_are_those_that_the_stops_returned),
        test_in_folder(limits_are_told_once_and_lose_no_call),
        test_in_folder(busy_threads_lose_nothing),
        test_in_folder(another_thread_may_stop_a_span),
        test_in_folder(threads_may_be_warned_at_once),
        test_in_folder(a_finish_may_race_with_spans),
        test_in_folder(a_stop_that_a_finish_overtook_is_no_mistake),
        test_in_folder(two_open_runs_keep_apart),
        test_in_folder(a_live_run_shows_what_is_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
