#include "helpers/testing.h"

#include "analysis/diff/spread.h"
#include "stats/statistics.h"

#include <math.h>

static double uniform(uint64_t *seed) { return (double)(test_random(seed) >> 11) / 0x1p53; }

static void quantiles_and_middle_means(void **state) {
    (void)state;
    double values[] = {8, 1e9, 3, 5, -1e9, 4, 6, 2};
    assert_near(ws_quantile(values, 8, 0.5), 4.5, 0);
    assert_near(ws_quantile(values, 8, 1), 1e9, 0);
    assert_true(isnan(ws_quantile(values, 0, 0.5)));
    ws_estimate middle = ws_middle_mean(values, 8);
    assert_near(middle.value, 4.5, 0);
    assert_near(middle.error, sqrt(14.0 / 12), 1e-12);
}

static void the_margin_covers_the_mean_of_correlated_noise(void **state) {
    (void)state;
    uint64_t seed = 1;
    unsigned covered = 0;
    for (int round = 0; round < 1000; round++) {
        double values[100];
        double level = 0;
        double sum = 0;
        for (size_t i = 0; i < WS_COUNT(values); i++)
            sum += values[i] = level = level / 2 + uniform(&seed) - 0.5;
        covered += fabs(sum / 100) < ws_margin_of_mean(values, WS_COUNT(values));
    }
    assert_in_range(covered, 850, 930);
}

static void a_series_keeps_its_mean_and_its_peak(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 200; round++) {
        ws_series series = {0};
        double sum = 0;
        ws_peak highest = {0};
        for (uint64_t left = 2 + test_random_bits(&seed, 12); left > 0; left--) {
            double value = uniform(&seed);
            uint64_t calls = test_random(&seed) % 50 ? 1 : test_random_bits(&seed, 16);
            if (calls == 1 && series.calls > 0 && value > highest.value)
                highest = (ws_peak){.value = value, .call = series.calls};
            assert_true(calls == 1 ? ws_series_add(&series, value, &(ws_call){0})
                                   : ws_series_add_many(&series, value * (double)calls, calls));
            sum += value * (double)calls;
        }
        assert_near(ws_series_mean(&series, 0), sum / (double)series.calls, 1e-9);
        assert_int_equal(series.count, series.calls >> series.shift);
        assert_in_range(series.count, WS_MIN(series.calls, 64), WS_SERIES_BINS - 1);
        size_t group = highest.call >> series.shift;
        const ws_call_bin *kept = group < series.count ? &series.bins[group] : &series.open;
        assert_int_equal(kept->peak.call, highest.call);
        ws_series_free(&series);
    }
}

static ws_level level_of(double first, double later, size_t calls, uint64_t *seed) {
    ws_series series = {0};
    for (size_t call = 0; call < calls; call++)
        assert_true(ws_series_add(&series, (call ? later : first) * (0.95 + uniform(seed) / 10),
                                  &(ws_call){0}));
    ws_level level = ws_level_of(&series, ws_warm_up_bins(&series));
    ws_series_free(&series);
    return level;
}

static void swapping_the_runs_swaps_the_verdict(void **state) {
    (void)state;
    uint64_t seed = 3;
    for (int round = 0; round < 500; round++) {
        double ratio = 1 + uniform(&seed) / 5;
        ws_level a = level_of(500, 1, 20 + test_random_bits(&seed, 10), &seed);
        ws_level b = level_of(ratio, ratio, 20 + test_random_bits(&seed, 10), &seed);
        ws_change there = ws_compare_levels(a, b, 0);
        ws_change back = ws_compare_levels(b, a, 0);
        assert_near(there.change, ratio - 1, 0.04);
        assert_int_equal(there.proven > 0, back.proven < 0);
        assert_true(ratio < 1.12 || there.proven > 0);
        assert_true(ratio > 1.01 || there.proven == 0);
    }
    ws_change few = ws_compare_levels(level_of(1, 1, 4, &seed), level_of(9, 9, 99, &seed), 0);
    assert_true(isnan(few.noise) && few.proven == 0);
}

static void students_points_are_those_of_the_tables(void **state) {
    (void)state;
    assert_near(ws_student_point(1, 0.025), 12.706, 1e-3);
    assert_near(ws_student_point(4, 0.025), 2.776, 1e-3);
    assert_near(ws_student_point(9, 0.05), 1.833, 1e-3);
    assert_near(ws_student_point(120, 0.005), 2.617, 1e-3);
}

static double normal(uint64_t *seed) {
    double radius = sqrt(-2 * log(1 - uniform(seed)));
    return radius * cos(2 * M_PI * uniform(seed));
}

typedef struct machine {
    double drift;  /* the standard deviation of its speed, which neighbouring launches share */
    double jitter; /* the same, of each launch's own */
    double spoilt; /* the chance that a launch takes 10% to 50% longer */
} machine;

static bool five_launches_trip(machine host, double ratio, uint64_t *seed) {
    ws_level levels[2][5];
    double speed = normal(seed);
    for (size_t i = 0; i < 10; i++) {
        speed = 0.95 * speed + sqrt(1 - 0.95 * 0.95) * normal(seed);
        double seconds = exp(host.drift * speed + host.jitter * normal(seed));
        seconds *= uniform(seed) < host.spoilt ? 1.1 + 0.4 * uniform(seed) : 1;
        levels[i % 2][i / 2] = ws_lone_level(i % 2 ? ratio * seconds : seconds, NAN);
    }
    return ws_compare_launches(levels[0], 5, levels[1], 5, 1, 0).proven > 0.05;
}

static void five_launches_catch_90_of_100_and_trip_on_at_most_3(void **state) {
    (void)state;
    const machine hosts[] = {{0, 0.045, 0}, {0.15, 0.02, 0}, {0.05, 0.02, 0.12}};
    uint64_t seed = 1;
    for (size_t i = 0; i < WS_COUNT(hosts); i++) {
        unsigned caught = 0;
        unsigned tripped = 0;
        for (int trial = 0; trial < 2000; trial++) {
            caught += five_launches_trip(hosts[i], 1.15, &seed);
            tripped += five_launches_trip(hosts[i], 1, &seed);
        }
        assert_in_range(caught, 1800, 2000);
        assert_in_range(tripped, 0, 60);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_and_middle_means),
        cmocka_unit_test(the_margin_covers_the_mean_of_correlated_noise),
        cmocka_unit_test(a_series_keeps_its_mean_and_its_peak),
        cmocka_unit_test(swapping_the_runs_swaps_the_verdict),
        cmocka_unit_test(students_points_are_those_of_the_tables),
        cmocka_unit_test(five_launches_catch_90_of_100_and_trip_on_at_most_3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
