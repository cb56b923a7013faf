/* The budget for time inside a driver, on simulated time. */
#include "helpers/testing.h"

#include "sensors/driver_budget.h"
#include "support/buffer.h"
#include "support/clock.h"

#define ROUND (37 * WS_MILLISECOND)

typedef struct outcome {
    double in_driver; /* of wall time */
    int64_t longest_pause;
} outcome;

/* A minute of readings of eight cards. Every `odd_one`th reading takes `odd_cost` instead. */
static outcome simulate(int64_t cost, int odd_one, int64_t odd_cost) {
    ws_driver_budget budget = {.part = 1};
    outcome result = {0};
    int64_t usual = 0;
    int64_t inside = 0;
    int64_t read_at = WS_SECOND;
    int64_t time = WS_SECOND;
    for (int readings = 1; time < 61 * WS_SECOND; time = (time / ROUND + 1) * ROUND) {
        ws_driver_budget_advance(&budget, time);
        for (int card = 0; card < 8 && ws_driver_budget_allows(&budget, false); card++) {
            int64_t taken = readings++ % odd_one ? cost : odd_cost;
            result.longest_pause = WS_MAX(result.longest_pause, time - read_at);
            ws_driver_budget_spend(&budget, false, taken, &usual);
            inside += taken;
            read_at = time += taken;
        }
    }
    result.in_driver = (double)inside / (double)(time - WS_SECOND);
    return result;
}

static void a_slow_driver_gets_most_of_a_tenth_and_no_more(void **state) {
    (void)state;
    for (int64_t cost = WS_MILLISECOND; cost < 300 * WS_MILLISECOND; cost *= 3) {
        double share = simulate(cost, INT32_MAX, 0).in_driver;
        assert_true(share > 0.06 && share < 0.1);
    }
}

static void a_quick_driver_is_read_in_every_round_though_a_call_is_held_up(void **state) {
    (void)state;
    assert_true(simulate(20 * WS_MICROSECOND, 4000, 300 * WS_MILLISECOND).longest_pause <= ROUND);
    assert_true(simulate(20 * WS_MICROSECOND, 1000, 3 * WS_SECOND).longest_pause <= ROUND);
}

static void calls_that_are_often_slow_are_paid_for(void **state) {
    (void)state;
    assert_true(simulate(20 * WS_MICROSECOND, 20, 50 * WS_MILLISECOND).in_driver < 0.1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_driver_gets_most_of_a_tenth_and_no_more),
        cmocka_unit_test(a_quick_driver_is_read_in_every_round_though_a_call_is_held_up),
        cmocka_unit_test(calls_that_are_often_slow_are_paid_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
