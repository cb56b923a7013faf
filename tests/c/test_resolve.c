/* Short timers' watts, on simulated runs. With a number as its argument, it prints the table of
 * docs/short-timers.md from that many runs of each kind, on seeds that the tests do not use. */
#include "helpers/power_simulator.h"
#include "helpers/testing.h"
#include "resolve/design.h"
#include "stats/statistics.h"
#include "support/buffer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEST_SEEDS = 1000000, TABLE_SEEDS = 2000000 };

typedef struct score {
    double answered; /* fractions */
    double held;
    double median;
    double high; /* the 90th percentile of the errors */
    size_t refusals[WS_REFUSAL_COUNT];
} score;

static ws_resolution resolve_one(simulation *run, bool has_gpu) {
    ws_ticked_channel channel = {WS_CHANNEL_GPU};
    ws_resolution resolution;
    assert_true(ws_find_ticks(&run->trace, &channel.ticks));
    assert_true(ws_resolve(&run->excerpts, &channel, 1, has_gpu, &resolution));
    free(channel.ticks.items);
    return resolution;
}

static score score_of(scene setting, uint64_t first_seed, size_t runs) {
    double *errors = calloc(runs * SIMULATED_TIMERS, sizeof *errors);
    assert_non_null(errors);
    score result = {0};
    size_t count = 0;
    for (uint64_t seed = first_seed; seed < first_seed + runs; seed++) {
        simulation run;
        simulate(setting, seed, &run);
        ws_resolution found = resolve_one(&run, true);
        for (const ws_resolved_timer *timer = found.timers; timer < found.timers + found.count;
             timer++) {
            ws_refusal refusal = timer->refusal ? timer->refusal : found.refusal;
            result.refusals[refusal] += timer->node != SIMULATED_STEP_NODE;
            if (refusal || timer->node == SIMULATED_STEP_NODE)
                continue;
            double truth = run.watts[timer->node];
            errors[count++] = fabs(timer->watts / truth - 1);
            result.held += fabs(timer->watts - truth) <= timer->margin;
        }
        simulation_free(&run);
    }
    result.answered = (double)count / (double)(runs * SIMULATED_TIMERS);
    result.held = count ? result.held / (double)count : 1;
    result.median = ws_quantile(errors, count, 0.5);
    result.high = ws_quantile(errors, count, 0.9);
    free(errors);
    return result;
}

static const struct {
    const char *name;
    scene setting;
    bool tested; /* for its intervals */
} kinds[] = {
    {"steps of 10 to 30 ms", {10, 30}},
    {"30 to 100 ms", {30, 100}, true},
    {"100 to 300 ms", {100, 300}},
    {"0.3 to 1 s", {300, 1000}, true},
    {"100 to 300 ms, for 20 s", {100, 300, .seconds = 20}, true},
    {"100 to 300 ms, stamped as the sampler does", {100, 300, .stamps_by_period = true}, true},
    {"a sensor with a 12 ms lag", {60, 400, SENSOR_EXPONENTIAL}, true},
    {"the same, as power read every 37 ms", {60, 400, SENSOR_EXPONENTIAL, true}, true},
    {"a sensor that sees 25 ms in 100", {60, 400, SENSOR_SHORT_BOX}, true},
    {"a smooth counter read every 37 ms", {60, 400, SENSOR_SMOOTH_COUNTER}, true},
    {"power lags the work by 20 ms", {60, 400, .rise = 20}},
    {"power lags the work by 8 ms", {60, 400, .rise = 8}},
    {"power lags the work by 4 ms", {60, 400, .rise = 4}},
    {"power rises straight over 20 ms", {60, 400, .rise = 20, .rises_straight = true}},
    {"the readings' clock is 45 ms late", {60, 400, .offset = 45}},
    {"a loop locked to the sensor", {100, 300, .locked = true}},
    {"a 1 s mean", {60, 1500, SENSOR_SECOND_MEAN, true}},
};

static void most_timers_of_a_usual_step_are_answered_well(void **state) {
    (void)state;
    score usual = score_of((scene){100, 300}, TEST_SEEDS, 40);
    assert_true(usual.answered >= 0.7);
    assert_true(usual.median <= 0.02);
    assert_true(usual.high <= 0.10);
    assert_true(usual.held >= 0.95);
}

static void intervals_hold_the_truth_for_each_kind_of_run(void **state) {
    (void)state;
    for (size_t i = 0; i < WS_COUNT(kinds); i++) {
        if (!kinds[i].tested)
            continue;
        score each = score_of(kinds[i].setting, TEST_SEEDS + 1000 * i, 10);
        if (each.answered < 0.25 || each.held < 0.9)
            fail_msg("%s: %g answered, %g held", kinds[i].name, each.answered, each.held);
    }
}

static void a_locked_loop_and_a_long_mean_get_no_answer(void **state) {
    (void)state;
    score locked = score_of((scene){100, 300, .locked = true}, TEST_SEEDS, 8);
    assert_int_equal(locked.refusals[WS_REFUSED_LOCKED], 8 * SIMULATED_TIMERS);
    score mean = score_of((scene){60, 1500, SENSOR_SECOND_MEAN, true}, TEST_SEEDS, 8);
    assert_int_equal(mean.refusals[WS_REFUSED_SLOW_SENSOR], 8 * SIMULATED_TIMERS);
}

static void slow_power_and_a_wrong_clock_are_mostly_refused(void **state) {
    (void)state;
    score slow = score_of((scene){60, 400, .rise = 20}, TEST_SEEDS, 12);
    assert_true(slow.answered * (1 - slow.held) <= 0.05);
    assert_true(slow.refusals[WS_REFUSED_GRADUAL] > 0);
    score late = score_of((scene){60, 400, .offset = 45}, TEST_SEEDS, 6);
    assert_true(late.answered == 0 && late.refusals[WS_REFUSED_DELAYED] > 0);
}

static const ws_resolved_timer *timer_at(const ws_resolution *found, uint32_t node) {
    const ws_resolved_timer *timer = found->timers;
    while (timer < found->timers + found->count - 1 && timer->node != node)
        timer++;
    assert_int_equal(timer->node, node);
    return timer;
}

static void a_parent_is_the_sum_of_its_children(void **state) {
    (void)state;
    simulation run;
    simulate((scene){200, 201}, TEST_SEEDS, &run);
    ws_resolution found = resolve_one(&run, true);
    double joules = 0;
    for (uint32_t i = 0; i < SIMULATED_TIMERS; i++)
        joules += timer_at(&found, SIMULATED_FIRST_NODE + i)->watts *
                  timer_at(&found, SIMULATED_FIRST_NODE + i)->seconds;
    const ws_resolved_timer *step = timer_at(&found, SIMULATED_STEP_NODE);
    assert_near(step->watts * step->seconds / joules, 1, 1e-9);
    assert_near(step->watts / run.watts[SIMULATED_STEP_NODE], 1, 0.005);
    simulation_free(&run);
}

static void on_a_gpu_only_synchronised_timers_and_their_parents_are_answered(void **state) {
    (void)state;
    simulation run;
    simulate((scene){200, 201}, TEST_SEEDS, &run);
    for (size_t i = 0; i < run.excerpts.count; i++)
        run.excerpts.calls[i].synchronised = run.excerpts.calls[i].node > SIMULATED_FIRST_NODE;
    ws_resolution found = resolve_one(&run, true);
    assert_int_equal(timer_at(&found, SIMULATED_FIRST_NODE)->refusal, WS_REFUSED_UNSYNCHRONISED);
    assert_int_equal(timer_at(&found, SIMULATED_FIRST_NODE + 2)->refusal, WS_NOT_REFUSED);
    assert_int_equal(timer_at(&found, SIMULATED_STEP_NODE)->refusal, WS_NOT_REFUSED);
    found = resolve_one(&run, false);
    assert_int_not_equal(timer_at(&found, SIMULATED_FIRST_NODE)->refusal,
                         WS_REFUSED_UNSYNCHRONISED);
    simulation_free(&run);
}

static double between(uint64_t *seed, double low, double high) {
    return low + (high - low) * (double)(test_random(seed) % 10000) / 10000;
}

static void rows_equal_the_integrals_that_they_stand_for(void **state) {
    (void)state;
    static ws_response_table table;
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++) {
        ws_response response = {
            between(&seed, 1, 120),
            {between(&seed, -9, 9), between(&seed, 0, 20), between(&seed, 1, 5)}};
        ws_response_tabulate(&response, WS_VARIANTS, &table);
        double start = between(&seed, -120, -5);
        double length = between(&seed, 0.5, 150);
        ws_segment segments[] = {
            {-1e15, .phase = WS_ODD}, {start}, {start + length, .phase = WS_ODD}, {1e15}};
        ws_activity activity = {segments, 3, .phase_count = 1};
        ws_design design = {&activity, .shape_columns = {2}, .column_count = 5 + WS_PARAMETERS};
        double row[5 + WS_PARAMETERS] = {0};
        ws_design_row(&design, &table, (double[5 + WS_PARAMETERS]){0}, 0, &(size_t){0}, row);
        double sums[4] = {0};
        enum { PIECES = 4000 };
        for (int i = 0; i < PIECES; i++) {
            double v = (2 * i + 1.0) / PIECES - 1;
            double weight = ws_response_weight(&table, -start - length * i / PIECES) -
                            ws_response_weight(&table, -start - length * (i + 1) / PIECES);
            sums[0] += weight;
            sums[1] += weight * sqrt(3) * v;
            sums[2] += weight * sqrt(5) * (3 * v * v - 1) / 2;
            sums[3] += weight * sqrt(7) * (5 * v * v * v - 3 * v) / 2;
        }
        assert_near(row[0], sums[0], 1e-9);
        for (size_t k = 1; k < 4; k++)
            assert_near(row[1 + k], sums[k], 1e-4);
    }
}

/* Calls that overlap anyhow, against readings that are anything. */
static void any_input_ends_in_a_refusal_or_a_finite_figure(void **state) {
    (void)state;
    for (uint64_t seed = 0, random = 7; seed < 40; seed++) {
        simulation run;
        simulate((scene){20, 2000, .seconds = 15}, seed, &run);
        for (size_t i = 0; i < run.excerpts.count; i += 1 + test_random(&random) % (1 + seed)) {
            ws_excerpt_call *call = &run.excerpts.calls[i];
            call->end = fmin(call->start + (double)test_random_bits(&random, 12) / 8, run.end);
            call->class = (ws_call_class)(test_random(&random) % 3);
            call->node = test_random(&random) % 16 ? call->node : WS_FOLD_NODE;
        }
        double joules = 0;
        for (size_t i = 0; seed % 2 && i < run.trace.count; i++) {
            run.trace.points[i].joules = joules +=
                (double)test_random_bits(&random, (unsigned)seed + 1);
            run.trace.points[i].follows &= test_random(&random) % 64 != 0;
        }
        run.trace.kind = (ws_trace_kind)(seed % 3);
        run.trace.resolution *= (double)(seed % 4 != 3);
        ws_resolution found = resolve_one(&run, false);
        for (size_t i = 0; !found.refusal && i < found.count; i++)
            assert_true(found.timers[i].refusal ||
                        (found.timers[i].watts > 0 && isfinite(found.timers[i].margin)));
        simulation_free(&run);
    }
}

static void print_table(size_t runs) {
    for (size_t i = 0; i < WS_COUNT(kinds); i++) {
        score each = score_of(kinds[i].setting, TABLE_SEEDS + 10000 * i, runs);
        printf("| %s | %.0f%% |", kinds[i].name, 100 * each.answered);
        if (each.answered > 0)
            printf(" %.1f%%, %.1f%% | %.1f%% |\n", 100 * each.median, 100 * each.high,
                   100 * each.held);
        else
            puts(" | |");
    }
}

int main(int argc, char **argv) {
    if (argc > 1) {
        print_table(strtoul(argv[1], NULL, 10));
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(most_timers_of_a_usual_step_are_answered_well),
        cmocka_unit_test(intervals_hold_the_truth_for_each_kind_of_run),
        cmocka_unit_test(a_locked_loop_and_a_long_mean_get_no_answer),
        cmocka_unit_test(slow_power_and_a_wrong_clock_are_mostly_refused),
        cmocka_unit_test(a_parent_is_the_sum_of_its_children),
        cmocka_unit_test(on_a_gpu_only_synchronised_timers_and_their_parents_are_answered),
        cmocka_unit_test(rows_equal_the_integrals_that_they_stand_for),
        cmocka_unit_test(any_input_ends_in_a_refusal_or_a_finite_figure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
