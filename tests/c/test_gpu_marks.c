#include "helpers/testing.h"

#include "gpu/gpu_marks.h"
#include "stand_in.h"
#include "support/clock.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

/* Where marks fall to within a millisecond is checked in tests/python, on a virtual clock. */
#define SLACK_SECONDS 0.25

int cuInit(unsigned flags);
int cuCtxGetCurrent(void **current);
int cuDevicePrimaryCtxRetain(void **primary, int device);
unsigned stand_in_cuda_contexts(void);
double stand_in_cuda_last_recorded(void);

static ws_gpu_mark *put_on(uintptr_t stream) { return ws_gpu_mark_put((ws_gpu_stream){0, stream}); }

static ws_mark_state outcome_of(const ws_gpu_mark *mark, int64_t *time) {
    for (int waited = 0; ws_gpu_mark_poll(mark, time) == WS_MARK_PENDING && waited < 20000;
         waited++)
        usleep(1000);
    return ws_gpu_mark_poll(mark, time);
}

static double seconds_of(ws_gpu_mark *mark) {
    int64_t time = 0;
    assert_non_null(mark);
    assert_int_equal(outcome_of(mark, &time), WS_MARK_REACHED);
    ws_gpu_mark_release(mark);
    return ws_seconds(time);
}

static void only_the_program_starts_cuda_and_makes_contexts(void **state) {
    (void)state;
    assert_null(put_on(0));
    assert_int_equal(ws_gpu_in_use(0), 0);
    assert_false(stand_in_cuda_is_initialised());

    cuInit(0);
    assert_null(put_on(0));
    assert_int_equal(ws_gpu_in_use(0), -1);
    assert_int_equal(stand_in_cuda_contexts(), 0);

    cuDevicePrimaryCtxRetain(&(void *){NULL}, 1);
    assert_null(put_on(0));
    assert_int_equal(ws_gpu_in_use(0), 1);
    assert_int_equal(stand_in_cuda_contexts(), 2);

    cuDevicePrimaryCtxRetain(&(void *){NULL}, 0);
    assert_int_equal(ws_gpu_in_use(0), 0);
    assert_int_equal(ws_gpu_in_use(2), 2); /* no such GPU: torch will say so */
}

/* Before any mark is put, so that the GPU is opened during the capture too. */
static void marks_leave_a_capture_whole(void **state) {
    (void)state;
    stand_in_cuda_begin_capture(1);
    assert_null(put_on(1));
    assert_null(put_on(0));
    seconds_of(put_on(2));
    assert_true(stand_in_cuda_end_capture());

    stand_in_cuda_launch(1, 0.1);
    ws_gpu_mark *earlier = put_on(1);
    stand_in_cuda_begin_capture(1);
    seconds_of(earlier);
    assert_true(stand_in_cuda_end_capture());
}

static void marks_hold_the_gpus_times(void **state) {
    (void)state;
    stand_in_cuda_launch(0, 0.7);
    ws_gpu_mark *start = put_on(0);
    double began = stand_in_cuda_launch(0, 0.8); /* across a renewal of the anchor */
    ws_gpu_mark *stop = put_on(0);
    int64_t time = 0;
    seconds_of(put_on(3)); /* a busy stream holds up no other */
    assert_int_equal(ws_gpu_mark_poll(stop, &time), WS_MARK_PENDING);
    assert_string_equal(ws_gpu_mark_device(stop), "GPU-a1000000-0000-0000-0000-0000000000ff");
    assert_near(seconds_of(start), began, SLACK_SECONDS);
    assert_near(seconds_of(stop), began + 0.8, SLACK_SECONDS);
}

static void a_span_lasts_from_its_own_start_to_its_own_stop(void **state) {
    (void)state;
    ws_gpu_mark *start = put_on(9);
    double began = stand_in_cuda_last_recorded();
    stand_in_cuda_launch(9, 0.002);
    ws_gpu_mark *stop = ws_gpu_mark_put_stop(start);
    double length = stand_in_cuda_last_recorded() - began;
    ws_gpu_mark_release(start);
    int64_t time = 0;
    assert_int_equal(outcome_of(stop, &time), WS_MARK_REACHED);
    for (int64_t placed = time - WS_SECOND; placed < time + WS_SECOND; placed += WS_SECOND / 4)
        assert_near(ws_seconds(ws_gpu_mark_span_end(stop, placed) - placed), length, 2e-4 * length);
    ws_gpu_mark_release(stop);
}

/* Its first anchor is made after the mark has been reached. */
static void each_gpu_is_entered_and_left(void **state) {
    (void)state;
    ws_gpu_mark *mark = ws_gpu_mark_put((ws_gpu_stream){1, 4});
    double put_by = stand_in_now();
    assert_non_null(mark);
    assert_string_equal(ws_gpu_mark_device(mark), "GPU-a0000000-0000-0000-0000-0000000000ff");
    assert_int_equal(ws_gpu_mark_stream(mark).handle, 4);
    assert_true(seconds_of(mark) < put_by + SLACK_SECONDS);
    void *current = NULL;
    cuCtxGetCurrent(&current);
    assert_null(current);
    assert_null(ws_gpu_mark_put((ws_gpu_stream){2, 0}));
    assert_null(ws_gpu_mark_put((ws_gpu_stream){-1, 0}));
}

static void *put_many(void *stream) {
    for (int batch = 0; batch < 20; batch++) {
        for (int i = 0; i < 50; i++)
            ws_gpu_mark_release(put_on((uintptr_t)stream));
        ws_gpu_mark *last = put_on((uintptr_t)stream);
        if (!last || outcome_of(last, &(int64_t){0}) != WS_MARK_REACHED)
            return NULL;
        ws_gpu_mark_release(last);
    }
    return stream;
}

static void threads_share_and_reuse_events(void **state) {
    (void)state;
    int before = stand_in_cuda_events();
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, put_many, (void *)(5 + i));
    for (size_t i = 0; i < 4; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    assert_in_range(stand_in_cuda_events() - before, 1, 4 * 52);
}

static void the_collector_rests_with_nothing_pending(void **state) {
    (void)state;
    seconds_of(put_on(0));
    int queries = stand_in_cuda_queries();
    usleep(100000);
    assert_int_equal(stand_in_cuda_queries(), queries);
}

static void a_failing_gpu_loses_its_marks(void **state) {
    (void)state;
    stand_in_cuda_launch(10, 1000);
    ws_gpu_mark *mark = put_on(10);
    stand_in_cuda_break(true);
    assert_int_equal(outcome_of(mark, &(int64_t){0}), WS_MARK_LOST);
    assert_null(put_on(10));
    stand_in_cuda_break(false);
    ws_gpu_mark_release(mark);
}

static void a_forked_child_gets_no_marks(void **state) {
    (void)state;
    stand_in_cuda_launch(11, 1000);
    ws_gpu_mark *mark = put_on(11);
    pid_t child = fork();
    if (child == 0)
        _exit(put_on(0) || ws_gpu_mark_poll(mark, &(int64_t){0}) != WS_MARK_LOST);
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    ws_gpu_mark_release(mark);
}

static void a_stuck_gpu_holds_a_bounded_number_of_marks(void **state) {
    (void)state;
    stand_in_cuda_launch(12, 1000);
    int count = 0;
    for (ws_gpu_mark *mark; count < 100000 && (mark = put_on(12)); count++)
        ws_gpu_mark_release(mark);
    assert_in_range(count, 65000, 65536);
}

static void after_the_shutdown_the_driver_is_left_alone(void **state) {
    (void)state;
    ws_gpu_marks_shut_down(); /* with the stuck GPU's marks pending */
    int queries = stand_in_cuda_queries();
    assert_null(put_on(0));
    usleep(50000);
    assert_int_equal(stand_in_cuda_queries(), queries);
}

int main(void) {
    setenv("STAND_IN_CUDA_ORDER", "10", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_program_starts_cuda_and_makes_contexts),
        cmocka_unit_test(marks_leave_a_capture_whole),
        cmocka_unit_test(marks_hold_the_gpus_times),
        cmocka_unit_test(a_span_lasts_from_its_own_start_to_its_own_stop),
        cmocka_unit_test(each_gpu_is_entered_and_left),
        cmocka_unit_test(threads_share_and_reuse_events),
        cmocka_unit_test(the_collector_rests_with_nothing_pending),
        cmocka_unit_test(a_failing_gpu_loses_its_marks),
        cmocka_unit_test(a_forked_child_gets_no_marks),
        cmocka_unit_test(a_stuck_gpu_holds_a_bounded_number_of_marks),
        cmocka_unit_test(after_the_shutdown_the_driver_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
