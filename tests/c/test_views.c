/* The viewer's queries. */
#include "analysis/open_run.h"
#include "analysis/views/bins.h"
#include "analysis/views/view.h"
#include "helpers/testing.h"
#include "output/views_json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static bool has_dot(const ws_dot *dots, size_t count, uint64_t number) {
    for (size_t i = 0; i < count; i++)
        if (dots[i].number == number)
            return true;
    return false;
}

static void curve_keeps_its_ends_and_spikes(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        uint64_t length = 2 + test_random_bits(&seed, 14);
        uint64_t peak = test_random(&seed) % length;
        uint64_t dip = (peak + 1 + test_random(&seed) % (length - 1)) % length;
        ws_curve curve = {0};
        for (uint64_t i = 0; i < length; i++) {
            double value = i == peak ? 1e6 : i == dip ? -1e6 : (double)(test_random(&seed) % 100);
            assert_true(ws_curve_add(&curve, (ws_dot){.number = i, .value = value}));
        }
        ws_dot dots[WS_CURVE_DOTS];
        double smooth[WS_CURVE_DOTS];
        size_t count = ws_curve_dots(&curve, 0.5, dots, smooth);
        assert_in_range(count, WS_MIN(length, WS_CURVE_BUCKETS / 2U), WS_CURVE_DOTS);
        assert_true(has_dot(dots, count, peak) && has_dot(dots, count, dip));
        assert_true(dots[0].number == 0 && dots[count - 1].number == length - 1);
        for (size_t i = 1; i < count; i++)
            assert_true(dots[i].number > dots[i - 1].number);
        ws_curve_free(&curve);
    }
}

static void curve_smooths_without_bias_and_counts_what_is_not_finite(void **state) {
    (void)state;
    const double values[] = {4, NAN, 1, INFINITY, 8};
    ws_curve curve = {0};
    for (size_t i = 0; i < WS_COUNT(values); i++)
        assert_true(ws_curve_add(&curve, (ws_dot){i, (int64_t)i * 10, 0, values[i]}));
    ws_dot dots[WS_CURVE_DOTS];
    double smooth[WS_CURVE_DOTS];
    assert_int_equal(ws_curve_dots(&curve, 0.5, dots, smooth), 3);
    assert_near(smooth[0], 4, 0);
    assert_near(smooth[1], (2 + 1) / 1.5, 1e-12);
    assert_near(smooth[2], (1 + 0.5 + 8) / 1.75, 1e-12);
    assert_int_equal(curve.not_finite, 2);
    assert_int_equal(curve.not_finite_step, 10);
    ws_curve_free(&curve);
}

static void bins_count_exactly_what_lies_between_their_edges(void **state) {
    (void)state;
    uint64_t seed = 2;
    assert_int_equal(ws_bins_of(&(ws_histogram){0}).count, 0);
    for (int round = 0; round < 500; round++) {
        uint64_t values[100];
        size_t count = 1 + test_random(&seed) % WS_COUNT(values);
        uint64_t base = test_random_bits(&seed, 40);
        unsigned spread = 1 + (unsigned)(test_random(&seed) % 60);
        ws_histogram histogram = {0};
        for (size_t i = 0; i < count; i++) {
            values[i] = base + test_random_bits(&seed, spread);
            assert_true(ws_histogram_add(&histogram, ws_histogram_bucket(values[i]), 1));
        }
        ws_bins bins = ws_bins_of(&histogram);
        assert_in_range(bins.count, 1, WS_MAX_BINS);
        uint64_t all = 0;
        for (size_t bin = 0; bin < bins.count; bin++) {
            uint64_t inside = 0;
            for (size_t i = 0; i < count; i++)
                inside += values[i] >= bins.edges[bin] && values[i] < bins.edges[bin + 1];
            assert_int_equal(bins.calls[bin], inside);
            all += inside;
        }
        assert_int_equal(all, count);
        ws_histogram_free(&histogram);
    }
}

/* Recorded runs: each epoch has some steps, and each step a forward pass. */

typedef struct job {
    wattspan_run *run;
    int64_t epochs;
} job;

static job start_job(const char *folder) {
    wattspan_options options = {.size = sizeof options,
                                .dir = folder,
                                .run_id = "run",
                                .resume = WATTSPAN_RESUME_AUTO,
                                .energy = WATTSPAN_ENERGY_OFF};
    wattspan_run *run = wattspan_open("views", &options, NULL);
    assert_non_null(run);
    return (job){.run = run};
}

static void train(job *training, int epochs, int steps) {
    wattspan_timer *epoch = wattspan_get_timer(training->run, "epoch", 0);
    wattspan_timer *step = wattspan_get_timer(training->run, "step", 0);
    wattspan_timer *forward = wattspan_get_timer(training->run, "forward", 0);
    for (int e = 0; e < epochs; e++) {
        wattspan_start_with(epoch, "{\"fold\":1}");
        for (int s = 0; s < steps; s++) {
            WATTSPAN_SCOPE(step);
            WATTSPAN_SCOPE(forward);
        }
        wattspan_add_scalar(training->run, "loss", 1, WATTSPAN_AUTO_STEP);
        wattspan_stop_at(epoch, training->epochs++);
    }
    assert_int_equal(wattspan_flush(training->run, NULL), 0);
}

static ws_view *view_of(const job *training) {
    ws_view *view =
        ws_view_of(ws_run_open(wattspan_run_path(training->run), WS_INDEXED, NULL), NULL);
    assert_non_null(view);
    return view;
}

static ws_view *finished_view(const char *folder, int epochs, int steps) {
    job training = start_job(folder);
    train(&training, epochs, steps);
    assert_int_equal(wattspan_finish(training.run, NULL), 0);
    return view_of(&training);
}

static uint32_t step_node(const ws_view *view) {
    const ws_tree *tree = &ws_view_run(view)->tree;
    return ws_tree_find(tree, ws_tree_find(tree, WS_ROOT_NODE, "epoch"), "step");
}

static ws_epoch_point all_points(ws_view *view) {
    const ws_epochs *epochs = ws_view_epochs(view, WS_ALL_RANKS, step_node(view), 0, true, NULL);
    assert_non_null(epochs);
    assert_in_range(epochs->point_count, 0, WS_EPOCH_POINTS + epochs->run->attempt_count);
    ws_epoch_point sum = {0};
    for (size_t a = 0; a < epochs->attempt_capacity; a++) {
        for (size_t i = 0; i < epochs->attempts[a].count; i++) {
            sum.epochs += epochs->attempts[a].points[i].epochs;
            sum.own_calls += epochs->attempts[a].points[i].own_calls;
            sum.own_seconds += epochs->attempts[a].points[i].own_seconds;
        }
    }
    return sum;
}

static void epochs_add_up_to_the_report_however_many(void **state) {
    ws_view_close(finished_view(*state, 7, 3));
    ws_view *view = finished_view(*state, 2500, 3);
    ws_epoch_point sum = all_points(view);
    const ws_timer_row *row =
        ws_report_row(ws_view_report(view, WS_ALL_RANKS, NULL), step_node(view));
    assert_int_equal(sum.epochs, 2507);
    assert_int_equal(sum.own_calls, 2507 * 3);
    assert_near(sum.own_seconds, row->total, 1e-9);
    ws_view_close(view);
}

/* A view stays a moment behind a live run. */
static void await_epochs(ws_view *view, uint64_t epochs) {
    for (int tries = 0; tries < 3000; tries++) {
        assert_true(ws_view_refresh(view, NULL));
        const ws_report *report = ws_view_report(view, WS_ALL_RANKS, NULL);
        assert_non_null(report);
        if (report->timer_count && report->timers[0].calls >= epochs)
            break;
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    }
    ws_epoch_point sum = all_points(view);
    assert_int_equal(sum.epochs, epochs);
    assert_int_equal(sum.own_calls, epochs * 4);
    const ws_charts *charts = ws_view_charts(view, WS_ALL_RANKS, NULL);
    assert_int_equal(ws_charts_find(charts, "loss")->points, epochs);
    assert_int_equal(ws_charts_find(charts, "timing/step")->points, epochs * 4);
    assert_null(ws_charts_find(charts, "accuracy"));
}

static void a_live_view_counts_each_span_once(void **state) {
    job training = start_job(*state);
    train(&training, 3, 4);
    ws_view *view = view_of(&training);
    await_epochs(view, 3);
    train(&training, 5, 4);
    await_epochs(view, 8);
    train(&training, 2, 4);
    assert_int_equal(wattspan_finish(training.run, NULL), 0);
    await_epochs(view, 10);
    ws_view_close(view);
}

static uint64_t calls_in(const ws_row *row) {
    uint64_t calls = 0;
    for (size_t i = 0; i < row->count; i++) {
        assert_true(i == 0 || row->blocks[i].start >= row->blocks[i - 1].start);
        calls += row->blocks[i].calls;
    }
    return calls;
}

static void a_timeline_keeps_every_call_within_its_blocks(void **state) {
    ws_view *view = finished_view(*state, 10, 500);
    const ws_run *run = ws_view_run(view);
    uint64_t seed = 3;
    for (int round = 0; round < 40; round++) {
        ws_window window = {.from_wall = run->start_wall,
                            .to_wall = run->end_wall,
                            .pixels = 1 + test_random_bits(&seed, 30),
                            .most_blocks = 20 + test_random_bits(&seed, 15)};
        ws_timeline *timeline = ws_timeline_make(run, window, NULL);
        assert_non_null(timeline);
        assert_in_range(timeline->block_count, 3, window.most_blocks);
        const ws_row *rows = timeline->lanes[0].tracks[0].rows;
        assert_int_equal(calls_in(&rows[0]), 10);
        assert_int_equal(calls_in(&rows[1]), 5000);
        assert_int_equal(calls_in(&rows[2]), 5000);
        assert_null(timeline->lanes[0].watts);
        ws_timeline_free(timeline);
    }
    wattspan_error error = {0};
    assert_null(ws_timeline_make(run, (ws_window){1, 2, 100, .first_lane = 1, 100}, &error));
    assert_int_equal(error.code, WATTSPAN_BAD_ARGUMENT);
    ws_view_close(view);
}

static void a_saved_page_has_the_timelines_of_some_epochs_of_a_long_run(void **state) {
    ws_view *view = finished_view(*state, 20, 2000);
    ws_buffer out = {0};
    wattspan_error error = {0};
    const ws_report *report = ws_view_report(view, WS_ALL_RANKS, NULL);
    assert_true(ws_json_saved_page(&(ws_json){.out = &out}, report, NULL, &error));
    size_t timelines = 0;
    for (const char *at = ws_buffer_string(&out); (at = strstr(at, "\"pixels\"")); at++)
        timelines++;
    assert_in_range(timelines, 1 + 7, 1 + 8);
    assert_non_null(strstr(ws_buffer_string(&out), "\"{\\\"fold\\\":1}\""));
    ws_buffer_free(&out);
    ws_view_close(view);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(curve_keeps_its_ends_and_spikes),
        cmocka_unit_test(curve_smooths_without_bias_and_counts_what_is_not_finite),
        cmocka_unit_test(bins_count_exactly_what_lies_between_their_edges),
        test_in_folder(epochs_add_up_to_the_report_however_many),
        test_in_folder(a_live_view_counts_each_span_once),
        test_in_folder(a_timeline_keeps_every_call_within_its_blocks),
        test_in_folder(a_saved_page_has_the_timelines_of_some_epochs_of_a_long_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
