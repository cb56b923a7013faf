#include "helpers/testing.h"

#include "output/tradeoff.h"

#include <math.h>
#include <string.h>

static bool beats(const ws_tradeoff_point *a, const ws_tradeoff_point *b) {
    return a->reached && a->seconds <= b->seconds && a->joules <= b->joules &&
           (a->seconds < b->seconds || a->joules < b->joules);
}

static void check_choices(const ws_tradeoff *found, size_t trials) {
    for (size_t i = 0; i < found->count; i++) {
        const ws_tradeoff_point *point = &found->points[i];
        bool beaten = !point->reached;
        for (size_t j = 0; j < found->count; j++)
            beaten |= beats(&found->points[j], point);
        assert_int_equal(point->on_front, !beaten);
        assert_true(!point->reached || (point->seconds >= found->fastest->seconds &&
                                        point->joules >= found->least_energy->joules &&
                                        point->cost >= found->best->cost));
        trials -= point->trials;
    }
    assert_int_equal(trials, 0);
    assert_true(found->best->on_front);
}

static void random_sweeps_give_their_front_at_any_width(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        ws_trial trials[64];
        size_t count = 1 + test_random(&seed) % WS_COUNT(trials);
        unsigned bits = round % 2 ? 3 : 50;
        for (size_t i = 0; i < count; i++)
            trials[i] = (ws_trial){.setting = {(int64_t)(test_random(&seed) % 9),
                                               test_random(&seed) % 2 || i == 0 ? 100 : NAN},
                                   .joules = (double)test_random_bits(&seed, bits),
                                   .seconds = (double)test_random_bits(&seed, bits),
                                   .gpus = 2,
                                   .reached = i == 0 || test_random(&seed) % 4};
        const char batch_size[] = {(char)('0' + trials[0].setting.batch_size), 0};
        const char *const baseline[] = {batch_size, "100"};
        ws_tradeoff_options options = {(round % 5) / 4.0, NAN, NULL, baseline, 2};
        ws_tradeoff found;
        assert_true(ws_tradeoff_find(&found, trials, count, &options, NULL));
        assert_near(found.max_watts, 200, 0);
        check_choices(&found, count);

        ws_buffer text = {0};
        ws_tradeoff_print(&(ws_terminal){.out = &text, .width = (size_t)round % 100}, &found);
        assert_non_null(strstr(ws_buffer_string(&text), "least energy"));
        ws_buffer_free(&text);
        ws_tradeoff_free(&found);
    }
}

static void nothing_reached_is_an_error(void **state) {
    (void)state;
    ws_trial trial = {.setting = {8, 100}, .joules = 1, .seconds = 1, .gpus = 1};
    for (size_t count = 0; count < 2; count++) {
        ws_tradeoff found;
        wattspan_error error;
        assert_false(
            ws_tradeoff_find(&found, &trial, count, &(ws_tradeoff_options){0.5, NAN}, &error));
        assert_int_equal(error.code, WATTSPAN_BAD_INPUT);
        ws_tradeoff_free(&found);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_sweeps_give_their_front_at_any_width),
        cmocka_unit_test(nothing_reached_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
