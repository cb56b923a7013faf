/* The integrator on simulated time, so that hours of readings take a moment. */
#include "helpers/testing.h"

#include "sensors/integrator.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

#define PERIOD 0.037
#define START 1000.0
#define SWING_WATTS 300.0

typedef struct curve {
    ws_integrator integrator;
    ws_integrator_point *points;
    size_t count;
    size_t capacity;
} curve;

static int64_t nanoseconds(double seconds) { return llround(seconds * 1e9); }

static double uniform(uint64_t *seed) { return (double)(test_random(seed) >> 11) * 0x1p-53; }

static void keep_point(void *context, ws_integrator_point point) {
    curve *kept = context;
    if (kept->count > 0) {
        ws_integrator_point before = kept->points[kept->count - 1];
        assert_true(point.time > before.time);
        assert_true(point.microjoules >= before.microjoules);
        assert_in_range(point.missed - before.missed, 0, point.time - before.time);
    }
    if (!WS_RESERVE(kept->points, kept->capacity, kept->count + 1))
        abort();
    kept->points[kept->count++] = point;
}

static void begin(curve *kept) {
    *kept =
        (curve){.integrator = {.period = nanoseconds(PERIOD), .emit = keep_point, .context = kept}};
}

static double joules_at(const curve *kept, double time) {
    int64_t at = nanoseconds(time);
    size_t i = 1;
    while (i + 1 < kept->count && kept->points[i].time < at)
        i++;
    ws_integrator_point a = kept->points[i - 1];
    ws_integrator_point b = kept->points[i];
    double part = fmin(1, (double)(at - a.time) / (double)(b.time - a.time));
    return (a.microjoules + part * (b.microjoules - a.microjoules)) * 1e-6;
}

typedef struct outcome {
    double joules;
    double missed;
    ws_channel_record channel;
} outcome;

static outcome end(curve *kept, double time) {
    ws_integrator_finish(&kept->integrator, nanoseconds(time));
    outcome result = {kept->integrator.last.microjoules * 1e-6,
                      ws_seconds(kept->integrator.last.missed)};
    ws_integrator_describe(&kept->integrator, &result.channel);
    free(kept->points);
    return result;
}

/* 100 W and 400 W in turn, for `call` seconds each. */
typedef struct load {
    double call;
    double step;
    double step_phase;
    bool counter;
    bool power;
    double window;
} load;

static double true_joules(const load *wave, double time) {
    double since = time - START;
    double cycles = floor(since / (2 * wave->call));
    double high = cycles * wave->call + fmax(0, since - (2 * cycles + 1) * wave->call);
    return 1e6 + 100 * since + SWING_WATTS * high;
}

static ws_reading reading_of(const load *wave, double time) {
    double updated = floor((time - wave->step_phase) / wave->step) * wave->step + wave->step_phase;
    double window = fmax(wave->window, 1e-6);
    double joules = true_joules(wave, updated);
    return (ws_reading){wave->counter, wave->power, (uint64_t)(joules * 1e6),
                        round((joules - true_joules(wave, updated - window)) / window)};
}

typedef struct errors {
    double joules;
    double fraction;
    double resolution;
} errors;

/* The worst of the calls from `first` on, over many phases, with readings up to 2 ms late. */
static errors worst_errors(load wave, int first, int calls) {
    errors worst = {0};
    double call = wave.call;
    for (uint64_t trial = 0; trial < 50; trial++) {
        uint64_t seed = trial;
        wave.step_phase = uniform(&seed) * wave.step;
        wave.call = call + uniform(&seed) * wave.step;
        curve kept;
        begin(&kept);
        kept.integrator.window = nanoseconds(wave.window);
        double finish = START + calls * wave.call;
        double time = START;
        for (int round = 1; time < finish; round++) {
            ws_reading reading = reading_of(&wave, time);
            ws_integrator_take(&kept.integrator, nanoseconds(time), &reading);
            time = START + round * PERIOD + 0.002 * uniform(&seed);
        }
        ws_reading last = reading_of(&wave, finish);
        ws_integrator_take(&kept.integrator, nanoseconds(finish), &last);
        ws_integrator_finish(&kept.integrator, nanoseconds(finish));
        for (int i = first; i < calls - first; i++) {
            double from = START + i * wave.call;
            double truth = true_joules(&wave, from + wave.call) - true_joules(&wave, from);
            double error =
                fabs(joules_at(&kept, from + wave.call) - joules_at(&kept, from) - truth);
            worst.joules = fmax(worst.joules, error);
            worst.fraction = fmax(worst.fraction, error / truth);
        }
        outcome result = end(&kept, finish);
        assert_near(result.missed, 0, 0);
        worst.resolution = ws_seconds((int64_t)result.channel.resolution);
    }
    print_message("%.2f s calls: off by at most %.1f J, %.2f%%\n", call, worst.joules,
                  100 * worst.fraction);
    return worst;
}

static void a_stepping_counter_is_within_one_swing_of_a_period(void **state) {
    (void)state;
    const double steps[] = {0.1, 0.25, 1};
    for (size_t i = 0; i < WS_COUNT(steps); i++) {
        load wave = {.call = 5 * steps[i], .step = steps[i], .counter = true};
        errors alone = worst_errors(wave, 1, 12);
        assert_true(alone.joules <= SWING_WATTS * steps[i]);
        assert_near(alone.resolution, steps[i], 0.05 * steps[i]);
        wave.call = 100 * steps[i];
        assert_true(worst_errors(wave, 1, 6).fraction < 0.02);
    }
}

static void power_fills_in_the_first_and_last_step(void **state) {
    (void)state;
    load wave = {.call = 0.5, .step = 0.1, .counter = true, .power = true};
    assert_true(worst_errors(wave, 0, 12).joules <= SWING_WATTS * wave.step);
    wave.window = 1;
    assert_true(worst_errors(wave, 0, 12).joules <= SWING_WATTS * wave.step);
    wave.call = 100 * wave.step;
    assert_true(worst_errors(wave, 1, 6).fraction < 0.02);
}

static void a_mean_is_within_one_swing_of_its_window(void **state) {
    (void)state;
    load wave = {.call = 2, .step = 0.1, .power = true, .window = 1};
    errors short_calls = worst_errors(wave, 0, 8);
    assert_true(short_calls.joules <= SWING_WATTS * wave.window);
    assert_near(short_calls.resolution, 1, 0);
    wave.call = 100;
    assert_true(worst_errors(wave, 0, 4).fraction < 0.01);
}

static void instant_power_is_within_one_swing_of_both_periods(void **state) {
    (void)state;
    load wave = {.call = 0.8, .step = 0.1, .power = true};
    errors worst = worst_errors(wave, 0, 12);
    assert_true(worst.joules <= SWING_WATTS * (wave.step + PERIOD));
    assert_true(worst.resolution <= wave.step); /* and not the load's own 0.8 s */
}

/* Reads `source`, a function of the seconds since the start, at every period for `seconds`. */
static outcome watch(ws_reading (*source)(double), double seconds, uint64_t range, curve *kept) {
    begin(kept);
    kept->integrator.range = range;
    int rounds = (int)ceil(seconds / PERIOD);
    for (int round = 0; round <= rounds; round++) {
        double time = fmin(round * PERIOD, seconds);
        ws_reading reading = source(time);
        if (reading.has_counter || reading.has_power)
            ws_integrator_take(&kept->integrator, nanoseconds(START + time), &reading);
    }
    return end(kept, START + seconds);
}

static ws_reading counter_at(double joules) {
    return (ws_reading){.has_counter = true, .microjoules = (uint64_t)llround(joules * 1e6)};
}

static ws_reading with_power(ws_reading reading, double watts) {
    reading.has_power = true;
    reading.watts = watts;
    return reading;
}

static ws_reading wrapping(double time) { return counter_at(fmod(300 * time, 1000)); }

static ws_reading wrapping_unseen(double time) {
    return time > 5 && time < 15 ? (ws_reading){0} : wrapping(time);
}

static void wraps_lose_nothing_unless_they_go_unseen(void **state) {
    (void)state;
    curve kept;
    outcome hour = watch(wrapping, 3600, 1000000000, &kept);
    assert_near(hour.joules, 300 * 3600, 1e-3);
    assert_near(hour.missed, 0, 0);
    assert_false(kept.integrator.has_reset);
    outcome unseen = watch(wrapping_unseen, 20, 1000000000, &kept);
    assert_near(unseen.missed, 10, 2 * PERIOD);
    assert_near(unseen.joules, 300 * (20 - unseen.missed), 1e-3);
}

static ws_reading resetting(double time) {
    return counter_at(time < 5 ? 90000 + 100 * time : 100 * (time - 5));
}

static ws_reading resetting_with_power(double time) { return with_power(resetting(time), 100); }

static void a_reset_is_no_wrap(void **state) {
    (void)state;
    const uint64_t ranges[] = {0, 262143328850};
    curve kept;
    for (size_t i = 0; i < WS_COUNT(ranges); i++) {
        outcome result = watch(resetting, 10, ranges[i], &kept);
        assert_true(kept.integrator.has_reset);
        assert_near(result.missed, PERIOD, 1e-6);
        assert_near(result.joules, 100 * (10 - PERIOD), 1e-3);
    }
    outcome filled = watch(resetting_with_power, 10, 0, &kept);
    assert_near(filled.missed, 0, 0);
    assert_near(filled.joules, 1000, 1e-3);
}

static ws_reading glitching(double time) {
    if (time > 3 && time <= 3 + PERIOD)
        return counter_at(0);
    if (time > 6 && time <= 6 + PERIOD)
        return (ws_reading){.has_counter = true, .microjoules = UINT64_MAX};
    return time > 8 && time < 9.5 ? (ws_reading){0} : counter_at(500 + 100 * time);
}

static void a_counter_bridges_glitches_and_failures(void **state) {
    (void)state;
    curve kept;
    outcome result = watch(glitching, 10, 0, &kept);
    assert_false(kept.integrator.has_reset);
    assert_near(result.missed, 0, 0);
    assert_near(result.joules, 1000, 1e-3);
}

static ws_reading frozen(double time) { return counter_at(100 * fmin(time, 4)); }
static ws_reading frozen_with_power(double time) { return with_power(frozen(time), 100); }
static ws_reading pausing(double time) {
    return counter_at(100 * (fmin(time, 4) + fmax(0, time - 8)));
}

static void a_frozen_counter_is_no_zero(void **state) {
    (void)state;
    curve kept;
    outcome alone = watch(frozen, 10, 0, &kept);
    assert_true(kept.integrator.has_frozen);
    assert_near(alone.missed, 6, PERIOD);
    assert_near(watch(pausing, 10, 0, &kept).missed, 4, 2 * PERIOD);
    outcome filled = watch(frozen_with_power, 10, 0, &kept);
    assert_near(filled.missed, 0, 0);
    assert_near(filled.joules, 1000, 100 * PERIOD);
    assert_false(filled.channel.flags & WS_CHANNEL_COUNTER);
}

static ws_reading failing_power(double time) {
    return (time > 2 && time < 5) || time > 8 ? (ws_reading){0} : with_power((ws_reading){0}, 100);
}

static void gaps_in_power_are_missing_time(void **state) {
    (void)state;
    curve kept;
    outcome result = watch(failing_power, 10, 0, &kept);
    assert_near(result.missed, 5, 3 * PERIOD);
    assert_near(result.joules, 100 * (10 - result.missed), 1e-3);
}

static ws_reading disagreeing(double time) { return with_power(counter_at(100 * time), 130); }

static void the_counter_is_used_and_both_are_recorded(void **state) {
    (void)state;
    curve kept;
    outcome result = watch(disagreeing, 10, 0, &kept);
    assert_near(result.joules, 1000, 1e-3);
    assert_true(result.channel.flags & WS_CHANNEL_COUNTER);
    assert_near(result.channel.power_joules / result.channel.counter_joules, 1.3, 1e-6);
}

static ws_reading lagging(double time) {
    return with_power(counter_at(100 * time + 300 * fmax(0, time - 1.2)),
                      100 + 300 * fmin(1, fmax(0, time - 1.2)));
}

static void a_lagging_mean_is_no_disagreement(void **state) {
    (void)state;
    curve kept;
    begin(&kept);
    kept.integrator.window = WS_SECOND;
    for (int round = 0; round <= 60; round++) {
        ws_reading reading = lagging(round * PERIOD);
        ws_integrator_take(&kept.integrator, nanoseconds(START + round * PERIOD), &reading);
    }
    assert_true(kept.integrator.compared.counter_microjoules >
                1.2 * kept.integrator.compared.power_microjoules);
    assert_near(end(&kept, START + 60 * PERIOD).channel.counter_joules, 0, 0);
}

/* keep_point holds the properties. */
static void any_readings_give_a_total_that_never_falls(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 500; trial++) {
        uint64_t seed = trial;
        curve kept;
        begin(&kept);
        kept.integrator.range = test_random_bits(&seed, 64);
        kept.integrator.window = (int64_t)test_random_bits(&seed, 31);
        int64_t time = WS_SECOND;
        ws_reading reading = {0};
        for (int i = 0; i < 200; i++) {
            uint64_t choice = test_random(&seed);
            time += (int64_t)test_random_bits(&seed, choice % 16 ? 27 : 33);
            reading.has_counter = (choice >> 4) % 4 != 0 && trial % 3 != 0;
            reading.has_power = !reading.has_counter || (choice >> 6) % 2;
            reading.watts = 1000 * uniform(&seed);
            reading.microjoules += test_random_bits(&seed, (choice >> 8) % 16 ? 24 : 64);
            ws_integrator_take(&kept.integrator, time, &reading);
        }
        assert_true(isfinite(end(&kept, ws_seconds(time)).joules));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stepping_counter_is_within_one_swing_of_a_period),
        cmocka_unit_test(power_fills_in_the_first_and_last_step),
        cmocka_unit_test(a_mean_is_within_one_swing_of_its_window),
        cmocka_unit_test(instant_power_is_within_one_swing_of_both_periods),
        cmocka_unit_test(wraps_lose_nothing_unless_they_go_unseen),
        cmocka_unit_test(a_reset_is_no_wrap),
        cmocka_unit_test(a_counter_bridges_glitches_and_failures),
        cmocka_unit_test(a_frozen_counter_is_no_zero),
        cmocka_unit_test(gaps_in_power_are_missing_time),
        cmocka_unit_test(the_counter_is_used_and_both_are_recorded),
        cmocka_unit_test(a_lagging_mean_is_no_disagreement),
        cmocka_unit_test(any_readings_give_a_total_that_never_falls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
