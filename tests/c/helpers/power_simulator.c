#include "helpers/power_simulator.h"

#include "helpers/testing.h"
#include "support/buffer.h"

#include <math.h>
#include <stdlib.h>

enum { KERNELS = 5, LEARNED_STEPS = 64 };
#define GRID 0.5 /* milliseconds */
#define POLL 37.0

static const uint32_t parents[] = {0, 0, 1, 1, 1, 1};

static double uniform(uint64_t *seed, double low, double high) {
    return low + (high - low) * (double)(test_random(seed) >> 11) * 0x1p-53;
}

static double normal(uint64_t *seed) {
    double radius = sqrt(-2 * log(1 - uniform(seed, 0, 1)));
    return radius * cos(uniform(seed, 0, 2 * M_PI));
}

/* A call runs a few kernels in turn, each with its own power. */
typedef struct workload {
    double length;
    double spread;
    double watts;
    double ends[KERNELS];
    double levels[KERNELS];
    double idling; /* the part of a slow call's extra time in which it idles */
} workload;

typedef struct world {
    uint64_t seed;
    double idle;
    double *power; /* by grid point */
    size_t count;
    simulation *result;
} world;

static void draw_workloads(world *state, double step, workload *loads) {
    static const double shares[][2] = {{0.3, 1.5}, {1.5, 3}, {3, 6}, {0.4, 1.5}};
    static const double watts[][2] = {{60, 110}, {230, 340}, {270, 400}, {130, 240}};
    double total = 0;
    for (size_t i = 0; i < SIMULATED_TIMERS; i++) {
        workload *load = &loads[i];
        total += load->length = uniform(&state->seed, shares[i][0], shares[i][1]);
        load->spread = i ? uniform(&state->seed, 0.01, 0.06) : uniform(&state->seed, 0.05, 0.35);
        load->watts = uniform(&state->seed, watts[i][0], watts[i][1]);
        load->idling = uniform(&state->seed, 0, 1);
        double unevenness = uniform(&state->seed, 0.02, 0.14);
        for (size_t k = 0; k < KERNELS; k++) {
            load->ends[k] = ((double)k + 1 + uniform(&state->seed, -0.4, 0.4)) / KERNELS;
            load->levels[k] = 1 + unevenness * normal(&state->seed);
        }
        load->ends[KERNELS - 1] = 1;
    }
    for (size_t i = 0; i < SIMULATED_TIMERS; i++)
        loads[i].length *= step / total;
}

static void add_call(world *state, uint32_t node, size_t from, size_t to) {
    ws_excerpts *excerpts = &state->result->excerpts;
    assert_true(WS_RESERVE(excerpts->calls, excerpts->capacity, excerpts->count + 1));
    excerpts->calls[excerpts->count++] = (ws_excerpt_call){.start = (double)from * GRID,
                                                           .end = (double)to * GRID,
                                                           .node = node,
                                                           .class = WS_CALL_ON_MAIN,
                                                           .synchronised = true};
}

static size_t run_call(world *state, const workload *load, size_t from, bool stalls) {
    double length = load->length * exp(load->spread * normal(&state->seed));
    size_t points = WS_MAX((size_t)(length / GRID + uniform(&state->seed, 0, 1)), 1);
    double busy = 1 + load->idling * (load->length / length - 1);
    double watts = state->idle + (load->watts - state->idle) * busy;
    watts *= 1 + 0.02 * normal(&state->seed);
    for (size_t i = 0, k = 0; i < points; i++) {
        while (((double)i + 0.5) / (double)points > load->ends[k])
            k++;
        state->power[from + i] = watts * load->levels[k];
    }
    return from + points + (stalls ? (size_t)(uniform(&state->seed, 100, 600) / GRID) : 0);
}

static void run_loop(world *state, scene setting, double step, double period) {
    workload loads[SIMULATED_TIMERS];
    draw_workloads(state, setting.locked ? 0.85 * step : step, loads);
    double stall_chance = setting.locked ? 0 : uniform(&state->seed, -0.01, 0.01);
    double gap = fmax(0, uniform(&state->seed, -0.03, 0.04)) * step;
    size_t now = (size_t)(uniform(&state->seed, 300, 400) / GRID);
    double first = (double)now;
    while ((double)now + (3 * step + 1000) / GRID < (double)state->count) {
        size_t start = now;
        for (uint32_t i = 0; i < SIMULATED_TIMERS; i++) {
            bool stalls = i == 0 && uniform(&state->seed, 0, 1) < stall_chance;
            size_t end = run_call(state, &loads[i], now, stalls);
            add_call(state, SIMULATED_FIRST_NODE + i, now, end);
            now = end;
        }
        add_call(state, SIMULATED_STEP_NODE, start, now);
        double pace = round(step / 100) * period / GRID;
        now = setting.locked ? (size_t)(first + ceil(((double)now - first) / pace) * pace) + 1
                             : now + (size_t)(gap * uniform(&state->seed, 0.8, 1.2) / GRID);
    }
}

static void lag(double *values, size_t count, double milliseconds) {
    double taken = GRID / (GRID / 2 + milliseconds);
    for (size_t i = 1; i < count; i++)
        values[i] = values[i - 1] + taken * (values[i] - values[i - 1]);
}

/* Turns watts into their running sum. */
static void accumulate(double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double watts = values[i];
        values[i] = sum;
        sum += watts;
    }
}

static double mean_before(const double *sums, double time, double width) {
    size_t to = (size_t)(time / GRID + 0.5);
    size_t from = to - WS_MIN(to, (size_t)(width / GRID + 0.5));
    return (sums[to] - sums[from]) / (double)(to - from);
}

static void warm_and_rise(world *state, scene setting) {
    double warming = uniform(&state->seed, 0, 0.08);
    double cold = 1;
    for (size_t i = 0; i < state->count; i++) {
        cold *= 1 - GRID / 40e3;
        state->power[i] *= 1 - warming * cold;
    }
    if (!setting.rises_straight) {
        lag(state->power, state->count,
            setting.rise > 0 ? setting.rise : uniform(&state->seed, 0.3, 1));
        return;
    }
    accumulate(state->power, state->count);
    for (size_t i = state->count - 1; i > 0; i--)
        state->power[i] = mean_before(state->power, (double)i * GRID, setting.rise);
    state->power[0] = state->idle;
}

static void find_truth(const world *state) {
    simulation *result = state->result;
    double points[WS_COUNT(parents)] = {0};
    for (size_t i = 0; i < result->excerpts.count; i++) {
        const ws_excerpt_call *call = &result->excerpts.calls[i];
        for (size_t at = (size_t)(call->start / GRID); at < (size_t)(call->end / GRID); at++)
            result->watts[call->node] += state->power[at];
        points[call->node] += (call->end - call->start) / GRID;
    }
    for (size_t node = 1; node < WS_COUNT(parents); node++)
        result->watts[node] /= points[node];
}

static void add_point(ws_energy_trace *trace, double time, double joules) {
    assert_true(WS_RESERVE(trace->points, trace->capacity, trace->count + 1));
    trace->points[trace->count] =
        (ws_energy_point){time, round(joules * 1e6) / 1e6, 1, trace->count > 0};
    trace->count++;
}

typedef struct poll_history {
    size_t count;
    double first; /* of the last few polls that saw a step */
    double period;
} poll_history;

/* As the sampler stamps a step: one learned period after the last, but between the two polls. */
static double next_stamp(poll_history *polls, double last, double poll) {
    if (polls->count++ % LEARNED_STEPS == 0) {
        polls->period = polls->count > 1 ? (poll - polls->first) / LEARNED_STEPS : 100;
        polls->first = poll;
    }
    return fmin(fmax(last + polls->period, poll - POLL), poll);
}

static void read_sensor(world *state, scene setting, double period) {
    static const double widths[] = {100, GRID, 25, 1000, POLL};
    ws_energy_trace *trace = &state->result->trace;
    bool smooth = setting.sensor == SENSOR_SMOOTH_COUNTER;
    double width = setting.sensor == SENSOR_FULL ? period : widths[setting.sensor];
    if (setting.sensor == SENSOR_EXPONENTIAL)
        lag(state->power, state->count, uniform(&state->seed, 10, 14));
    accumulate(state->power, state->count);
    double delay = smooth ? 0.5 : uniform(&state->seed, 0, 12);
    double noise = uniform(&state->seed, 0.003, 0.015);
    double wander = setting.locked || smooth ? 0 : uniform(&state->seed, 0, 7);
    double wander_period = uniform(&state->seed, 40e3, 120e3);
    double poll = uniform(&state->seed, 0, POLL);
    double joules = 0;
    double stamp = 0;
    poll_history polls = {0};
    double watts = state->idle;
    *trace = (ws_energy_trace){.kind = setting.polled_power ? WS_TRACE_HELD : WS_TRACE_COUNTER,
                               .resolution = smooth ? POLL : period};
    double steady = uniform(&state->seed, 100, 200);
    while ((steady += smooth ? POLL : period) < state->result->end - 100) {
        double tick = steady + wander * sin(2 * M_PI * steady / wander_period);
        while (poll < tick) {
            if (setting.polled_power)
                add_point(trace, poll + setting.offset, joules += watts * POLL / 1e3);
            poll += POLL;
        }
        watts = mean_before(state->power, tick - delay, width) * (1 + noise * normal(&state->seed));
        if (setting.polled_power)
            continue;
        joules += watts * (smooth ? POLL : period) / 1e3;
        stamp = setting.stamps_by_period ? next_stamp(&polls, stamp, poll) : poll - POLL / 2;
        add_point(trace, (smooth ? tick : stamp) + setting.offset, joules);
    }
}

void simulate(scene setting, uint64_t seed, simulation *result) {
    *result = (simulation){.end = 1e3 * (setting.seconds > 0 ? setting.seconds : 120)};
    result->excerpts = (ws_excerpts){
        .ends = &result->end, .end_count = 1, .parents = parents, .node_count = WS_COUNT(parents)};
    world state = {.seed = seed, .count = (size_t)(result->end / GRID), .result = result};
    state.idle = uniform(&state.seed, 50, 70);
    assert_non_null(state.power = malloc(state.count * sizeof *state.power));
    for (size_t i = 0; i < state.count; i++)
        state.power[i] = state.idle;
    double step = exp(uniform(&state.seed, log(setting.shortest_step), log(setting.longest_step)));
    double period = uniform(&state.seed, 99.5, 101.5);
    run_loop(&state, setting, step, period);
    warm_and_rise(&state, setting);
    find_truth(&state);
    read_sensor(&state, setting, period);
    free(state.power);
}

void simulation_free(simulation *result) {
    free(result->excerpts.calls);
    free(result->trace.points);
}
