/* The check for a disturbed counter, against a simulated card under loads of many shapes. */
#include "helpers/testing.h"

#include "sensors/counter_check.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

/* Times are in milliseconds. The load begins before the run, as a mean needs a past. */
enum { PERIOD = 37, STEP = 100, START = 2000, MOST_TIME = 100000, TRIALS = 20 };

typedef enum load_shape { STEADY, STARTS_WORK, ENDS_WORK, SQUARE, BURSTS, SHAPES } load_shape;

typedef struct card {
    load_shape shape;
    bool mean;            /* its power is a 1 s mean */
    bool taken_for_other; /* and we believe the opposite */
    double power_scale;
    double loss;       /* milliseconds of energy at each read of the counter */
    int outsider_from; /* another program reads it every 30 ms from then on; 0 for none */
    int length;
} card;

typedef struct outcome {
    double error; /* of the total, as a fraction */
    ws_check_stage stage;
    int last_fast_read; /* since the start */
    int slow_time;      /* in which the counter was not read fast */
    int mends;
    double late_loss; /* the fraction that our reads took from the counter after 10 s */
} outcome;

typedef struct recording {
    ws_integrator_point *points;
    size_t count;
    size_t capacity;
    double base;
    int mends;
} recording;

static double millijoules[MOST_TIME]; /* the true total at each millisecond */

static double uniform(uint64_t *seed) { return (double)(test_random(seed) >> 11) * 0x1p-53; }

static void make_load(load_shape shape, int end, uint64_t *seed) {
    int edge = START - 1000 + (int)(5000 * uniform(seed));
    int half_period = 200 + (int)(2500 * uniform(seed));
    double watts = 400;
    for (int time = 1, until = 0; time <= end; time++) {
        if (shape == STARTS_WORK || shape == ENDS_WORK)
            watts = (time < edge) == (shape == STARTS_WORK) ? 60 : 400;
        if (shape == SQUARE)
            watts = (time + edge) / half_period % 2 ? 100 : 400;
        if (shape == BURSTS && time > until) {
            until = time + 5 + (int)(80 * uniform(seed));
            watts = 100 + 300 * uniform(seed);
        }
        millijoules[time] = millijoules[time - 1] + watts;
    }
}

static void keep_point(void *context, ws_integrator_point point) {
    recording *kept = context;
    point.microjoules += kept->base;
    assert_int_equal(point.missed, 0);
    if (kept->count > 0) {
        assert_true(point.time > kept->points[kept->count - 1].time);
        assert_true(point.microjoules >= kept->points[kept->count - 1].microjoules);
    }
    if (!WS_RESERVE(kept->points, kept->capacity, kept->count + 1))
        abort();
    kept->points[kept->count++] = point;
}

static void rewind_to(void *context, int64_t time) {
    recording *kept = context;
    size_t at = 0;
    while (kept->points[at].time < time)
        at++;
    assert_true(at < kept->count);
    ws_integrator_point after = kept->points[at];
    ws_integrator_point before = kept->points[at ? at - 1 : 0];
    double part = at ? (double)(time - before.time) / (double)(after.time - before.time) : 0;
    kept->base = before.microjoules + part * (after.microjoules - before.microjoules);
    kept->count = at;
    kept->mends++;
}

static outcome simulate(card model, uint64_t seed) {
    int end = START + model.length;
    make_load(model.shape, end, &seed);
    int phase = (int)(STEP * uniform(&seed));
    recording kept = {0};
    ws_integrator integrator = {.period = PERIOD * WS_MILLISECOND,
                                .window = model.mean != model.taken_for_other ? WS_SECOND : 0,
                                .emit = keep_point,
                                .context = &kept};
    ws_counter_check check = {.integrator = &integrator, .rewind = rewind_to, .may_mend = true};
    outcome result = {0};
    double lost = 0;
    double losing = 0;
    int updated = START - (START + phase) % STEP;
    for (int time = START, due = START; time <= end; time++) {
        if ((time + phase) % STEP == 0) {
            updated = time;
            lost += fmin(losing, 0.9 * (millijoules[time] - millijoules[time - STEP]));
            losing = 0;
        }
        double loss = model.loss * (millijoules[time] - millijoules[time - 1]);
        if (model.outsider_from && time - START >= model.outsider_from && time % 30 == 0)
            losing += 10 * (millijoules[time] - millijoules[time - 1]);
        if (time < due && time < end)
            continue;
        due = time + PERIOD - 1 + (int)(3 * uniform(&seed));
        int window = model.mean ? 1000 : 1;
        double watts = (millijoules[updated] - millijoules[updated - window]) / window;
        ws_reading reading = {.has_power = true, .watts = watts * model.power_scale};
        if (ws_counter_check_wants(&check, time * WS_MILLISECOND) & WS_READ_COUNTER) {
            reading.has_counter = true;
            reading.microjoules = (uint64_t)(1e3 * (millijoules[updated] - lost));
            losing += loss;
            if (time - START > 10000)
                result.late_loss += loss / (millijoules[end] - millijoules[START + 10000]);
        }
        bool fast = check.verdict.stage <= WS_CHECK_SOUND;
        result.last_fast_read = fast ? time - START : result.last_fast_read;
        result.slow_time += fast ? 0 : PERIOD;
        ws_counter_check_take(&check, time * WS_MILLISECOND, &reading);
    }
    ws_counter_check_conclude(&check);
    ws_integrator_finish(&integrator, end * WS_MILLISECOND);
    double truth = millijoules[end] - millijoules[START];
    result.error = kept.points[kept.count - 1].microjoules / 1e3 / truth - 1;
    result.stage = check.verdict.stage;
    result.mends = kept.mends;
    free(kept.points);
    return result;
}

/* Runs `model` with every shape of load and kind of power. The total must be within `error`,
 * or `burst_error` for the loads that readings of an instant sample badly. */
static void sweep(card model, double error, double burst_error, void (*check)(card, outcome)) {
    for (int kind = 0; kind < 2 * SHAPES; kind++) {
        model.shape = (load_shape)(kind / 2);
        model.mean = kind % 2;
        double worst = 0;
        for (uint64_t seed = 0; seed < TRIALS; seed++) {
            outcome result = simulate(model, seed);
            worst = fmax(worst, fabs(result.error));
            check(model, result);
        }
        print_message("shape %d, %s: off by at most %.2f%%\n", model.shape,
                      model.mean ? "mean" : "instant", 100 * worst);
        assert_true(worst < (model.shape >= SQUARE && !model.mean ? burst_error : error));
    }
}

static void is_always_read_fast(card model, outcome result) {
    (void)model;
    assert_int_equal(result.slow_time, 0);
    assert_int_equal(result.mends, 0);
}

static void a_sound_counter_keeps_its_steps_whatever_the_load_does(void **state) {
    (void)state;
    sweep((card){.power_scale = 1, .length = 45000}, 0.01, 0.01, is_always_read_fast);
    sweep((card){.power_scale = 1, .length = 2500}, 0.2, 0.2, is_always_read_fast);
    sweep((card){.power_scale = 1, .length = 20000, .taken_for_other = true}, 0.02, 0.02,
          is_always_read_fast);
}

static void ends_read_fast(card model, outcome result) {
    /* Swings that a mean hides can make so small a difference seem to come from the reading. */
    if (model.shape == SQUARE && model.mean && result.stage == WS_CHECK_DISTURBED)
        return;
    assert_int_equal(result.stage, WS_CHECK_SOUND);
    assert_int_equal(result.mends, 0);
    assert_true(result.slow_time < 13000);
}

static void a_counter_a_little_under_the_power_is_tested_and_kept(void **state) {
    (void)state;
    sweep((card){.power_scale = 1.04, .length = 60000}, 0.015, 0.015, ends_read_fast);
}

static void is_left_alone_in_time(card model, outcome result) {
    (void)model;
    assert_true(result.stage >= WS_CHECK_DISTURBED);
    assert_true(result.late_loss < 0.02);
    assert_in_range(result.mends, 1, 2);
}

static void a_counter_that_reading_lowers_is_left_alone_and_mended(void **state) {
    (void)state;
    sweep((card){.power_scale = 1, .loss = 10, .length = 20000}, 0.035, 0.035,
          is_left_alone_in_time);
}

static void is_found_disturbed(card model, outcome result) {
    (void)model;
    assert_int_equal(result.stage, WS_CHECK_DISTURBED);
}

static void the_total_is_then_the_counters_and_not_the_powers(void **state) {
    (void)state;
    sweep((card){.power_scale = 0.93, .loss = 10, .length = 60000}, 0.025, 0.035,
          is_found_disturbed);
}

static void a_small_loss_is_found_too(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        outcome result = simulate((card){.power_scale = 1, .loss = 2, .length = 20000}, seed);
        assert_int_equal(result.stage, WS_CHECK_DISTURBED);
        assert_near(result.error, 0, 0.015);
    }
}

static void is_not_used(card model, outcome result) {
    (void)model;
    assert_int_equal(result.stage, WS_CHECK_LOW);
}

static void a_counter_that_another_program_lowers_is_not_used(void **state) {
    (void)state;
    sweep((card){.power_scale = 1, .outsider_from = 1, .length = 20000}, 0.035, 0.035, is_not_used);
    sweep((card){.power_scale = 1, .outsider_from = 50000, .length = 90000}, 0.01, 0.025,
          is_not_used);
}

static void a_run_that_ends_before_the_check_is_mended_too(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < TRIALS; seed++)
        assert_near(simulate((card){.power_scale = 1, .loss = 10, .length = 900}, seed).error, 0,
                    0.001);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_counter_keeps_its_steps_whatever_the_load_does),
        cmocka_unit_test(a_counter_a_little_under_the_power_is_tested_and_kept),
        cmocka_unit_test(a_counter_that_reading_lowers_is_left_alone_and_mended),
        cmocka_unit_test(the_total_is_then_the_counters_and_not_the_powers),
        cmocka_unit_test(a_small_loss_is_found_too),
        cmocka_unit_test(a_counter_that_another_program_lowers_is_not_used),
        cmocka_unit_test(a_run_that_ends_before_the_check_is_mended_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
