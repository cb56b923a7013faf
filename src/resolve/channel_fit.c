#include "resolve/channel_fit.h"

#include "support/buffer.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum { SEARCH_TICKS = 640, SCAN_TICKS = 320, DELAYS = 12, MOST_STEPS = 5, LOCK_HARMONICS = 4 };
/* Milliseconds. */
#define FIRST_DELAY (-10.0)
#define LAST_DELAY 21.0
#define DELAY_STEP 3.0
#define UNSEEN_LAG 4.0  /* noise alone gives as much */
#define STAMPS_BLUR 3.5 /* and so may the stamps */
#define EDGE_ERROR 0.5
#define SETTLED 0.3

#define MOST_SHAPE_SPREAD 0.12 /* as a part of the mean watts */
#define LEAST_EXPLAINED 0.6
#define RIVAL_COST 10.0 /* in -2 log likelihood */

/* In a locked loop, a phase starts at the same few points of the sensor's period every time. */
static bool is_locked(const ws_design *design) {
    const ws_activity *activity = design->activity;
    double sums[LOCK_HARMONICS][2] = {0};
    double count = 0;
    size_t tick = 0;
    for (const ws_segment *each = activity->segments;
         each != WS_END(activity->segments, activity->count); each++) {
        while (tick < design->regular_count && design->regular[tick].time < each->start)
            tick++;
        double turns = tick < design->regular_count
                           ? (design->regular[tick].time - each->start) / design->period
                           : INFINITY;
        if (each->phase != 0 || turns > 2)
            continue;
        double x = cos(2 * M_PI * turns);
        double y = sin(2 * M_PI * turns);
        double power[2] = {1, 0};
        for (size_t k = 0; k < LOCK_HARMONICS; k++) {
            double real = power[0] * x - power[1] * y;
            sums[k][1] += power[1] = power[0] * y + power[1] * x;
            sums[k][0] += power[0] = real;
        }
        count++;
    }
    for (size_t k = 0; k < LOCK_HARMONICS; k++)
        if (hypot(sums[k][0], sums[k][1]) > fmax(0.5 * count, 2.5 * sqrt(count)))
            return true;
    return false;
}

static size_t stride_for(const ws_design *design, size_t ticks) {
    return WS_MAX((design->regular_count + ticks / 2) / ticks, 1);
}

static ws_response delayed(ws_response response, double delay) {
    response.parameters[WS_DELAY] = delay;
    return response;
}

static ws_response family(double width, double lag, double lag_spread) {
    return (ws_response){width, {[WS_LAG] = lag, [WS_BLUR] = 1.5}, lag, lag_spread};
}

/* Adds the family's best delay, and its second best if that is a separate minimum. */
static void scan_delays(ws_regression *work, ws_response response, ws_responses *found) {
    ws_fit fits[DELAYS];
    size_t best = 0;
    for (size_t i = 0; i < DELAYS; i++) {
        fits[i] = ws_fit_roughly(work, delayed(response, FIRST_DELAY + DELAY_STEP * (double)i),
                                 stride_for(work->design, SCAN_TICKS));
        best = fits[i].squares < fits[best].squares ? i : best;
    }
    found->fits[found->count++] = fits[best];
    size_t second = DELAYS;
    for (size_t i = 0; i < DELAYS; i++)
        if ((i + 3 <= best || i >= best + 3) &&
            (second == DELAYS || fits[i].squares < fits[second].squares))
            second = i;
    found->fits[found->count++] = fits[second];
}

/* A 1 s mean of a regular loop can pass for a fast sensor that sees a tenth of the contrast. */
static bool is_long_mean(ws_regression *work, const ws_fit *best) {
    ws_fit mean = {.squares = INFINITY};
    for (int step = -1; step < 3; step++) {
        ws_fit fit = ws_fit_roughly(work, delayed(family(1000, 1, 1), 10.0 * step),
                                    stride_for(work->design, SCAN_TICKS));
        mean = fit.squares < mean.squares ? fit : mean;
    }
    bool plausible = ws_watts_range(work->design->activity, &mean) < 2 * work->design->mean_watts;
    return mean.explained > 0.3 && mean.squares < (plausible ? 1.05 : 0.7) * best->squares;
}

/* The best fit at a delay that no sensor is known to have: a log's clock may be off. */
static ws_fit scan_far_delays(ws_regression *work, ws_response response) {
    ws_fit best = {.squares = INFINITY};
    for (int delay = -100; delay <= 150; delay += 10) {
        if (delay >= FIRST_DELAY && delay <= LAST_DELAY)
            continue;
        ws_fit fit =
            ws_fit_roughly(work, delayed(response, delay), stride_for(work->design, SCAN_TICKS));
        best = fit.squares < best.squares ? fit : best;
    }
    return best;
}

/* Gives up on a fit whose squares stay over `hopeless`. */
static void converge(ws_regression *work, ws_fit *fit, size_t stride, double hopeless) {
    for (int step = 0; step < MOST_STEPS; step++) {
        double move = ws_fit_refine(work, fit, stride);
        if (step > 0 ? move < SETTLED || fit->squares > hopeless : fit->squares > 3 * hopeless)
            return;
    }
}

static int by_squares(const void *left, const void *right) {
    const ws_fit *a = left;
    const ws_fit *b = right;
    return (a->squares > b->squares) - (a->squares < b->squares);
}

static bool has_usual_delay(const ws_fit *fit) {
    double delay = fit->response.parameters[WS_DELAY];
    return delay >= FIRST_DELAY - 2 && delay <= LAST_DELAY + 2;
}

static bool are_alike(const ws_response *a, const ws_response *b) {
    return a->width == b->width && a->usual_lag == b->usual_lag &&
           fabs(a->parameters[WS_DELAY] - b->parameters[WS_DELAY]) < 1.5;
}

/* Refines the candidates, and keeps the best and its rivals. Returns false if they are all at an
 * unusual delay. */
static bool keep_best(ws_regression *work, ws_responses *found) {
    assert(found->count > 0);
    const ws_fit *closest = found->fits;
    for (ws_fit *fit = found->fits; fit != WS_END(found->fits, found->count); fit++) {
        converge(work, fit, stride_for(work->design, SEARCH_TICKS),
                 fit == closest ? INFINITY : 2 * closest->squares);
        closest = fit->squares < closest->squares ? fit : closest;
    }
    double independent = closest->freedom / closest->redundancy;
    double costs[WS_MOST_RESPONSES] = {0};
    double limit = INFINITY;
    for (size_t i = 0; i < found->count; i++) {
        costs[i] = independent * log(found->fits[i].squares) + found->fits[i].penalty;
        limit = fmin(limit, costs[i] + RIVAL_COST);
    }
    ws_responses all = *found;
    for (found->count = 0;;) {
        size_t best = 0;
        for (size_t i = 1; i < all.count; i++)
            best = costs[i] < costs[best] ? i : best;
        if (!(costs[best] <= limit))
            break;
        costs[best] = INFINITY;
        bool wanted = has_usual_delay(&all.fits[best]);
        for (size_t i = 0; i < found->count; i++)
            wanted &= !are_alike(&found->fits[i].response, &all.fits[best].response);
        if (wanted)
            found->fits[found->count++] = all.fits[best];
    }
    return found->count > 0;
}

/* Power that takes time to follow the work looks much like a sensor that is late, and its energy
 * is then put too early. Only the shape tells them apart: a lag beyond what this kind of sensor
 * has is taken to be the power's. Returns the milliseconds by which energy may be misplaced. */
static double measure_rise(ws_regression *work, ws_fit fit) {
    double *parameters = fit.response.parameters;
    double most_lag = fit.response.usual_lag + fit.response.lag_spread;
    fit.response.lag_spread = 10;
    parameters[WS_LAG] = fmin(parameters[WS_LAG] + 4, WS_LONGEST_LAG);
    parameters[WS_DELAY] -= 3;
    converge(work, &fit, stride_for(work->design, 2 * SEARCH_TICKS), INFINITY);
    double lag = pow(parameters[WS_LAG], 2) - pow(most_lag, 2) - pow(UNSEEN_LAG, 2);
    double blur = pow(parameters[WS_BLUR], 2) - pow(STAMPS_BLUR, 2);
    return 2 * sqrt(fmax(lag, 0) + fmax(blur, 0));
}

static ws_refusal search(ws_regression *work, ws_responses *found) {
    double period = work->design->period;
    const ws_response families[] = {family(period, 1, 1), family(1, 12, 2),
                                    family(fmin(25, period / 2), 1, 1)};
    *found = (ws_responses){.period = period};
    for (size_t i = 0; i < WS_COUNT(families); i++)
        scan_delays(work, families[i], found);
    qsort(found->fits, found->count, sizeof *found->fits, by_squares);
    ws_fit best = found->fits[0];
    if (is_long_mean(work, &best))
        return WS_REFUSED_SLOW_SENSOR;
    ws_fit far = scan_far_delays(work, best.response);
    if (far.squares < 1.5 * best.squares)
        found->fits[found->count++] = far;
    if (fmax(far.explained, best.explained) < LEAST_EXPLAINED / 4) {
        found->count = 1;
        return WS_REFUSED_POOR_FIT;
    }
    if (!keep_best(work, found))
        return WS_REFUSED_DELAYED;
    found->rise = measure_rise(work, found->fits[0]);
    return WS_NOT_REFUSED;
}

static ws_refusal judge(const ws_fit *fit) {
    return !(fit->explained >= LEAST_EXPLAINED)    ? WS_REFUSED_POOR_FIT
           : !has_usual_delay(fit)                 ? WS_REFUSED_DELAYED
           : fit->shape_spread > MOST_SHAPE_SPREAD ? WS_REFUSED_UNEVEN
                                                   : WS_NOT_REFUSED;
}

static bool fit_all_ticks(ws_regression *work, ws_fit *fit, ws_watts *watts) {
    for (int step = 0; step < MOST_STEPS; step++)
        if (ws_fit_refine(work, fit, 1) < 1)
            break;
    return ws_timer_watts(work, fit, watts);
}

/* Adds what no fit can see: that a call's edges are not quite where the work starts and ends. */
static void widen(const ws_design *design, const ws_responses *found, ws_channel_fit *result) {
    const ws_activity *activity = design->activity;
    double range = ws_watts_range(activity, &found->fits[0]);
    for (size_t i = 0; i < activity->timer_count; i++) {
        const ws_active_timer *timer = &activity->timers[i];
        double per_millisecond = range * (double)timer->calls / timer->milliseconds;
        double edges = 1.96 * EDGE_ERROR * per_millisecond;
        double rise = found->rise * per_millisecond;
        double fitted = result->watts[i].margin;
        result->watts[i].margin =
            hypot(hypot(fitted, WS_MARGIN_FLOOR * design->mean_watts), hypot(edges, rise));
        result->doubts[i] = rise > 2 * fmax(fitted, edges) ? WS_REFUSED_GRADUAL
                            : edges > fitted               ? WS_REFUSED_SHORT_CALLS
                                                           : WS_REFUSED_UNCERTAIN;
    }
}

/* The best response gives the watts, and each rival may widen their margins. */
static bool fit_responses(ws_regression *work, ws_responses *found, ws_channel_fit *result) {
    if (!fit_all_ticks(work, &found->fits[0], result->watts))
        return false;
    result->refusal = judge(&found->fits[0]);
    for (size_t k = 1; !result->refusal && k < found->count; k++) {
        ws_watts rival[WS_MOST_RESOLVED];
        if (!fit_all_ticks(work, &found->fits[k], rival))
            return false;
        for (size_t i = 0; i < work->design->activity->timer_count; i++) {
            ws_watts *watts = &result->watts[i];
            watts->margin =
                fmax(watts->margin, fabs(rival[i].value - watts->value) + rival[i].margin / 2);
        }
    }
    widen(work->design, found, result);
    return true;
}

static bool fit_design(ws_regression *work, ws_responses *known, ws_channel_fit *result) {
    ws_responses found = *known;
    if (known->count && fabs(known->period / work->design->period - 1) < 0.05) {
        if (!fit_responses(work, &found, result))
            return false;
        if (!result->refusal)
            return true;
    }
    result->refusal = search(work, &found);
    if (result->refusal && result->refusal != WS_REFUSED_POOR_FIT)
        return true;
    if (!fit_responses(work, &found, result))
        return false;
    if (!result->refusal)
        *known = found;
    return true;
}

bool ws_fit_channel(const ws_activity *activity, const ws_ticks *ticks, ws_responses *known,
                    ws_channel_fit *result) {
    *result = (ws_channel_fit){ticks->refusal};
    if (ticks->refusal)
        return true;
    ws_design design;
    bool ok = ws_design_build(activity, ticks, &design);
    if (ok && design.regular_count < WS_FEWEST_TICKS) {
        result->refusal = WS_REFUSED_SHORT_RUN;
    } else if (ok && !(design.mean_watts > 0)) {
        result->refusal = WS_REFUSED_STEADY;
    } else if (ok && is_locked(&design)) {
        result->refusal = WS_REFUSED_LOCKED;
    } else if (ok) {
        ws_regression *work = ws_regression_new(&design);
        ok = work && fit_design(work, known, result);
        ws_regression_free(work);
    }
    ws_design_free(&design);
    return ok;
}
