/* The check's arithmetic, on readings of a simulated card. */
#include "helpers/testing.h"

#include "sensors/check_result.h"
#include "support/buffer.h"

#include <math.h>
#include <stdlib.h>

typedef struct card {
    double step;        /* seconds between updates */
    double swing;       /* seconds between changes from 100 W to 400 W and back; 0 for none */
    double loss;        /* seconds of energy that each read of the counter takes */
    double power_scale; /* 0: it has no power readings */
    double window;
    double range; /* joules */
    double reset_at;
} card;

static double joules_at(const card *model, double time) {
    if (model->swing == 0)
        return 100 * time;
    double cycles = floor(time / (2 * model->swing));
    return 100 * time +
           300 * (cycles * model->swing + fmax(0, time - (2 * cycles + 1) * model->swing));
}

static double watts_at(const card *model, double time) {
    double window = fmax(model->window, 1e-3);
    return (joules_at(model, time) - joules_at(model, time - window)) / window;
}

static double uniform(unsigned *seed) { return (double)rand_r(seed) / RAND_MAX; }

/* Thirteen phases of about 2.3 s, and a burst. */
static ws_check_result check(card model, unsigned seed) {
    static ws_check_reading readings[8000];
    ws_checked_sensor checked = {
        .sensor = {.window = (int64_t)(model.window * 1e9), .range = (uint64_t)(model.range * 1e6)},
        .readings = readings,
        .complete = true};
    double start = 1000 + 100 * uniform(&seed);
    double time = start;
    double lost = 0;
    double losing = 0; /* shows from the next update */
    double updated = 0;
    for (unsigned turn = 0; turn < 14; turn++) {
        ws_check_reading reading = {.phase = turn == 13 ? WS_PHASE_BURST
                                             : turn % 2 ? WS_PHASE_ALONE
                                                        : WS_PHASE_FAST,
                                    .turn = turn,
                                    .call = 3000000};
        double end = time + (turn == 13 ? 0.2 : 1.6 + 1.4 * uniform(&seed));
        for (bool stepped = false; time < end || !stepped;) {
            time += (turn == 13 ? 0.0003 : 0.02) * (1 + 0.1 * uniform(&seed));
            double update = floor(time / model.step) * model.step;
            stepped = update > updated;
            lost = stepped ? losing : lost;
            updated = update;
            double joules = joules_at(&model, update) - lost;
            if (model.reset_at > 0 && update > start + model.reset_at)
                joules -= joules_at(&model, start + model.reset_at);
            reading.time = (int64_t)(time * 1e9);
            reading.microjoules =
                (uint64_t)((model.range > 0 ? fmod(joules, model.range) : joules) * 1e6);
            reading.watts = watts_at(&model, update) * model.power_scale;
            reading.of_counter = true;
            reading.failure = NULL;
            if (reading.phase != WS_PHASE_ALONE) {
                readings[checked.count++] = reading;
                losing +=
                    turn < 13 ? model.loss * watts_at(&(card){.swing = model.swing}, time) : 0;
            }
            reading.of_counter = false;
            reading.failure = model.power_scale > 0 ? NULL : "none";
            readings[checked.count++] = reading;
            assert_true(checked.count + 2 < WS_COUNT(readings));
        }
    }
    return ws_check_result_of(&checked);
}

enum { SEEDS = 100 };

static void a_healthy_counter_is_good_under_any_load(void **state) {
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        card model = {
            .step = 0.1, .swing = seed % 4 ? 0.05 * seed : 0, .power_scale = 1, .window = seed % 2};
        ws_check_result result = check(model, seed);
        assert_in_range(result.outcome, WS_CHECK_GOOD, WS_CHECK_UNSURE);
        assert_near(result.counter_kept, 1, model.swing > 0 ? 0.25 : 0.01);
        assert_near(result.counter_over_power, 1, model.swing > 0 ? 0.07 : 0.005);
        assert_near(result.update_seconds, 0.1, 0.002);
        assert_near(result.counter_call_seconds, 0.003, 1e-9);
    }
}

static void a_counter_that_loses_at_each_read_is_disturbed(void **state) {
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        card model = {.step = 0.1,
                      .swing = seed % 4 ? 0.2 + 0.05 * seed : 0,
                      .loss = 0.01,
                      .power_scale = 1,
                      .window = seed % 2};
        ws_check_result result = check(model, seed);
        assert_int_equal(result.outcome, WS_CHECK_DISTURBED);
        assert_near(result.counter_kept, 1 - 0.01 / 0.021, model.swing > 0 ? 0.15 : 0.02);
        assert_near(result.counter_over_power, 1, model.swing > 0 ? 0.1 : 0.01);
    }
    assert_int_equal(check((card){.step = 0.1, .loss = 0.002}, 1).outcome, WS_CHECK_DISTURBED);
}

static void a_varying_load_does_not_condemn_a_counter_with_no_power(void **state) {
    (void)state;
    int condemned = 0;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        ws_check_result result = check((card){.step = 0.001, .swing = 0.1 * seed}, seed);
        condemned += result.outcome > WS_CHECK_UNSURE;
        assert_true(isnan(result.counter_over_power) && isnan(result.power_call_seconds));
        assert_near(result.update_seconds, 0.001, 1e-4);
    }
    assert_in_range(condemned, 0, 3);
}

static void a_counter_below_its_power_is_unusable(void **state) {
    (void)state;
    ws_check_result result = check((card){.step = 0.1, .power_scale = 1.25}, 1);
    assert_int_equal(result.outcome, WS_CHECK_BELOW_POWER);
    assert_near(result.counter_over_power, 0.8, 0.01);
    assert_int_equal(check((card){.step = 0.1, .power_scale = 1.05}, 1).outcome, WS_CHECK_GOOD);
}

static void wraps_and_a_reset_change_nothing(void **state) {
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        card model = {.step = 0.1, .power_scale = 1};
        *(seed % 2 ? &model.range : &model.reset_at) = seed % 2 ? 1500 : 1 + 0.25 * seed;
        ws_check_result result = check(model, seed);
        assert_int_equal(result.outcome, WS_CHECK_GOOD);
        assert_near(result.counter_kept, 1, 0.02);
        assert_near(result.counter_over_power, 1, 0.01);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_counter_is_good_under_any_load),
        cmocka_unit_test(a_counter_that_loses_at_each_read_is_disturbed),
        cmocka_unit_test(a_varying_load_does_not_condemn_a_counter_with_no_power),
        cmocka_unit_test(a_counter_below_its_power_is_unusable),
        cmocka_unit_test(wraps_and_a_reset_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
