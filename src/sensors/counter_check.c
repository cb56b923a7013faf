#include "sensors/counter_check.h"

#include "sensors/counter_limits.h"
#include "support/clock.h"

#include <math.h>

/* At a loss of 10 ms a read, this costs the counter 0.3%. */
#define RARE_READS_EVERY (3 * WS_SECOND)
#define USUAL_STEP (100 * WS_MILLISECOND)

/* Lengths of one comparison. The longest is what a history holds, so that all of it can be mended.
 */
#define SHORTEST_COMPARISON (1500 * WS_MILLISECOND)
#define RECENT_COMPARISON (3 * WS_SECOND)
#define FAST_COMPARISON (4 * WS_SECOND)
#define RARE_COMPARISON (11 * WS_SECOND)
#define LONGEST_COMPARISON (35 * WS_SECOND)

/* It takes a few looks to show how far they scatter. */
enum { FEWEST_LOOKS = 4 };

#define AGREEMENT (1 - WS_LEAST_COUNTER_KEPT)
#define LOW WS_LEAST_COUNTER_OVER_POWER
#define PRECISE 0.05 /* a margin with which a ratio is good enough to scale by */

/* The total catches up with a disturbed counter over this time, and bends the power by no more. */
#define CATCH_UP_TIME (3 * WS_SECOND)
#define MOST_BEND 0.15

static double microjoules_of(double watts, int64_t time) { return watts * (double)time * 1e-3; }

static bool is_read_fast(const ws_counter_check *check) {
    return check->verdict.stage <= WS_CHECK_SOUND;
}

/* Whether the power readings stand in, and the total is steered to the counter's. */
static bool follows_counter(const ws_counter_check *check) {
    return check->verdict.stage == WS_CHECK_RESTING || check->verdict.stage == WS_CHECK_DISTURBED;
}

unsigned ws_counter_check_wants(const ws_counter_check *check, int64_t time) {
    bool counter = is_read_fast(check) || time - check->counter_read_at >= RARE_READS_EVERY;
    return WS_READ_POWER | (counter ? WS_READ_COUNTER : 0);
}

/* Nothing before now can be compared or mended any more. */
static void start_afresh(ws_counter_check *check, int64_t time) {
    check->fit = check->recent = (ws_counter_fit){0};
    check->doubtful_from = time;
    check->unpaid = 0;
}

/* Returns the time since the power reading before, or 0 after a gap. */
static int64_t take_power(ws_counter_check *check, int64_t time, double watts) {
    ws_history *power = &check->power;
    ws_history_point last = {0};
    if (power->end > 0)
        last = ws_history_get(power, power->end - 1);
    int64_t interval = time - last.time;
    if (!last.time || interval > ws_integrator_longest_gap(check->integrator)) {
        interval = 0;
        power->first = power->end;
        start_afresh(check, last.time ? time : check->doubtful_from);
    } else {
        double unseen = microjoules_of(watts - check->watts, WS_MAX(interval, USUAL_STEP));
        check->fit.sampling_variance += unseen * unseen / 2;
        check->recent.sampling_variance += unseen * unseen / 2;
    }
    ws_history_add(power, time, last.total + microjoules_of(watts, interval));
    check->watts = watts;
    return interval;
}

static void give_power(ws_counter_check *check, int64_t time, double watts) {
    ws_integrator_take(check->integrator, time, &(ws_reading){.has_power = true, .watts = watts});
}

static void mend(ws_counter_check *check) {
    const ws_history *power = &check->power;
    ws_integrator *integrator = check->integrator;
    if (!check->may_mend) {
        ws_integrator_drop_counter(integrator);
        return;
    }
    int64_t oldest = ws_history_get(power, power->first).time;
    int64_t from = oldest - check->doubtful_from > WS_SECOND / 2 ? oldest : check->doubtful_from;
    from = WS_MIN(from, integrator->last.time);
    ws_integrator_flush(integrator);
    check->rewind(integrator->context, from);
    ws_integrator_resume(integrator, (ws_integrator_point){.time = from},
                         &(ws_integrator_handover){.watts = check->watts});
    for (uint64_t i = WS_MAX(ws_history_after(power, from), power->first + 1); i < power->end;
         i++) {
        ws_history_point before = ws_history_get(power, i - 1);
        ws_history_point point = ws_history_get(power, i);
        double watts = (point.total - before.total) * 1e3 / (double)(point.time - before.time);
        give_power(check, point.time, watts * check->verdict.gain);
    }
}

/* The next comparison begins at the last look of this one. */
static void compare_anew(ws_counter_check *check, double least_scatter) {
    ws_counter_look last = check->fit.last;
    check->fit = (ws_counter_fit){.least_scatter = least_scatter};
    ws_counter_fit_add(&check->fit, last);
}

/* A fault that began late in this comparison may show only in the next. */
static void pass_comparison(ws_counter_check *check) {
    check->doubtful_from = check->fit.first.time;
    compare_anew(check, check->fit.least_scatter);
}

static void give_up_counter(ws_counter_check *check) {
    check->verdict.stage = WS_CHECK_LOW;
    check->verdict.gain = 1;
    mend(check);
}

static void stop_reading_fast(ws_counter_check *check, ws_counter_ratio ratio) {
    check->verdict = (ws_counter_verdict){WS_CHECK_RESTING, ratio.value, ratio.value};
    check->fast_margin = ratio.margin;
    if (ratio.value < LOW)
        give_up_counter(check);
    else
        ws_integrator_drop_counter(check->integrator);
    compare_anew(check, ratio.scatter);
}

static void find_disturbed(ws_counter_check *check, ws_counter_ratio ratio) {
    ws_counter_verdict *verdict = &check->verdict;
    const ws_counter_fit *fit = &check->fit;
    if (verdict->stage == WS_CHECK_RESTING ||
        fabs(ratio.value - verdict->gain) > fmax(AGREEMENT, ratio.margin)) {
        verdict->gain = ratio.value;
        mend(check);
    }
    verdict->stage = WS_CHECK_DISTURBED;
    check->unpaid = fit->last.counter - fit->first.counter -
                    verdict->gain * (fit->last.power - fit->first.power);
}

/* A great change of power leaves a wide margin for a long time, so while the comparison since the
 * start is undecided, each few seconds are also tried alone. */
static ws_counter_ratio surest_ratio(ws_counter_check *check, ws_counter_ratio whole) {
    ws_counter_fit *recent = &check->recent;
    if (recent->last.time - recent->first.time < RECENT_COMPARISON)
        return whole;
    ws_counter_ratio ratio = ws_counter_fit_ratio(recent);
    bool surer = recent->count >= FEWEST_LOOKS && ratio.margin < whole.margin / 2;
    *recent = (ws_counter_fit){0};
    return surer ? ratio : whole;
}

static void judge_undecided(ws_counter_check *check, ws_counter_ratio whole, int64_t length) {
    ws_counter_ratio ratio = surest_ratio(check, whole);
    double off = fabs(ratio.value - 1);
    bool last_chance = length >= LONGEST_COMPARISON;
    if (off - ratio.margin > AGREEMENT || (last_chance && off > fmax(AGREEMENT, ratio.margin))) {
        stop_reading_fast(check, ratio);
    } else if (off + ratio.margin <= AGREEMENT || last_chance) {
        check->verdict.stage = WS_CHECK_SOUND;
        pass_comparison(check);
    }
}

static void judge_sound(ws_counter_check *check, ws_counter_ratio ratio, int64_t length) {
    double margin = length >= LONGEST_COMPARISON ? 0 : ratio.margin;
    if (ratio.value + margin < LOW)
        stop_reading_fast(check, ratio);
    else if (length >= FAST_COMPARISON && ratio.value - margin >= LOW)
        pass_comparison(check);
}

static void judge_resting(ws_counter_check *check, ws_counter_ratio ratio, int64_t length) {
    double fast_ratio = check->verdict.fast_ratio;
    double lost = 1 - fast_ratio / ratio.value;
    bool last_chance = length >= RARE_COMPARISON;
    bool faster =
        check->fit.count > 2 && ratio.value - fast_ratio > ratio.margin + check->fast_margin;
    if (ratio.value + ratio.margin < LOW) {
        give_up_counter(check);
    } else if (lost > AGREEMENT && (faster || (last_chance && lost > ratio.margin))) {
        find_disturbed(check, ratio);
    } else if (last_chance || (lost < AGREEMENT && ratio.margin < PRECISE)) {
        check->verdict.stage = WS_CHECK_SOUND;
        start_afresh(check, check->fit.last.time);
    }
}

static void judge_disturbed(ws_counter_check *check, ws_counter_ratio ratio, int64_t length) {
    double margin = length >= LONGEST_COMPARISON ? 0 : ratio.margin;
    if (ratio.value + margin < LOW) {
        give_up_counter(check);
    } else if (ratio.value - margin >= LOW) {
        if (margin < PRECISE)
            check->verdict.gain = ratio.value;
        if (length >= RARE_COMPARISON)
            pass_comparison(check);
    }
}

static void judge_low(ws_counter_check *check, ws_counter_ratio ratio, int64_t length) {
    if (ratio.value - ratio.margin / 2 >= LOW)
        find_disturbed(check, ratio);
    else if (length >= (ratio.value + ratio.margin < LOW ? RARE_COMPARISON : LONGEST_COMPARISON))
        pass_comparison(check);
}

static void judge(ws_counter_check *check) {
    static void (*const judges[])(ws_counter_check *, ws_counter_ratio,
                                  int64_t) = {[WS_CHECK_UNDECIDED] = judge_undecided,
                                              [WS_CHECK_SOUND] = judge_sound,
                                              [WS_CHECK_RESTING] = judge_resting,
                                              [WS_CHECK_DISTURBED] = judge_disturbed,
                                              [WS_CHECK_LOW] = judge_low};
    int64_t length = check->fit.last.time - check->fit.first.time;
    ws_counter_ratio ratio = ws_counter_fit_ratio(&check->fit);
    /* A mean hides the load's swings, which over a short time can pass for a slope. */
    if (length < SHORTEST_COMPARISON + check->integrator->window * 5 / 4 ||
        !isfinite(ratio.margin) || (is_read_fast(check) && check->fit.count < FEWEST_LOOKS))
        return;
    if (!is_read_fast(check))
        check->verdict.rare_ratio = ratio.value;
    judges[check->verdict.stage](check, ratio, length);
}

/* A reset, a glitch or a standstill is another fault, which the integrator deals with. */
static bool breaks_comparison(const ws_counter_check *check, ws_counter_look look) {
    const ws_counter_look *last = &check->fit.last;
    double growth = look.counter - last->counter;
    double most = 10 * (fabs(look.power - last->power) + microjoules_of(look.watts, WS_SECOND));
    bool stood_still = check->counter_read_at - last->time > 2 * WS_SECOND;
    return growth < 0 || growth > most || stood_still;
}

static void take_counter(ws_counter_check *check, int64_t time, uint64_t value) {
    const ws_integrator *integrator = check->integrator;
    bool fast = is_read_fast(check);
    if (fast && (value == check->counter || !check->counter_read_at))
        return;
    if (fast)
        check->step = integrator->counter.cadence.period;
    /* A step may seem as long as the readings are apart, when it is not. */
    int64_t step = check->step > 2 * integrator->period ? check->step : USUAL_STEP;
    int64_t stale = WS_MIN(time - check->counter_read_at, step);
    ws_counter_look look = {.time = time,
                            .counter = (double)value,
                            .power = ws_history_at(&check->power, time) +
                                     microjoules_of(check->watts, (integrator->window - stale) / 2),
                            .watts = check->watts,
                            .staleness = microjoules_of(check->watts, stale)};
    if (check->fit.count > 0 && breaks_comparison(check, look))
        start_afresh(check, time);
    if (check->fit.count > 0 && follows_counter(check))
        check->unpaid += look.counter - check->fit.last.counter -
                         check->verdict.gain * (look.power - check->fit.last.power);
    ws_counter_fit_add(&check->fit, look);
    if (check->verdict.stage == WS_CHECK_UNDECIDED)
        ws_counter_fit_add(&check->recent, look);
    judge(check);
}

/* The watts that stand in for the counter over `interval`. */
static double scaled_power(ws_counter_check *check, int64_t interval) {
    double watts = check->watts * check->verdict.gain;
    if (!follows_counter(check))
        return watts;
    double extra = check->unpaid * 1e3 / (double)WS_MAX(CATCH_UP_TIME, interval);
    extra = fmin(fmax(extra, -MOST_BEND * watts), MOST_BEND * watts);
    check->unpaid -= microjoules_of(extra, interval);
    return watts + extra;
}

void ws_counter_check_pass(ws_counter_check *check, int64_t time, const ws_reading *reading) {
    if (!check->doubtful_from)
        check->doubtful_from = check->integrator->last.time ? check->integrator->last.time : time;
    if (is_read_fast(check))
        ws_integrator_take(check->integrator, time, reading);
}

void ws_counter_check_take(ws_counter_check *check, int64_t time, const ws_reading *reading) {
    ws_counter_check_pass(check, time, reading);
    bool fast = is_read_fast(check);
    bool comparable = reading->has_power && (reading->has_counter || !fast);
    if (comparable) {
        int64_t interval = take_power(check, time, reading->watts);
        if (!fast)
            give_power(check, time, scaled_power(check, interval));
    }
    if (!reading->has_counter)
        return;
    if (comparable)
        take_counter(check, time, reading->microjoules);
    check->counter = reading->microjoules;
    check->counter_read_at = time;
}

void ws_counter_check_conclude(ws_counter_check *check) {
    ws_counter_ratio ratio = ws_counter_fit_ratio(&check->fit);
    /* Within one window, a mean cannot be told from a load that happens to be low just then. */
    int64_t shortest = check->integrator->window + 3 * USUAL_STEP;
    if (is_read_fast(check) && check->fit.count >= FEWEST_LOOKS &&
        check->fit.last.time - check->fit.first.time >= shortest && ratio.value < LOW &&
        ratio.value + ratio.margin < (check->verdict.stage == WS_CHECK_SOUND ? LOW : 1 - AGREEMENT))
        stop_reading_fast(check, ratio);
}

void ws_counter_check_describe(const ws_counter_check *check, ws_channel_record *channel) {
    const ws_counter_verdict *verdict = &check->verdict;
    ws_integrator_describe(check->integrator, channel);
    if (verdict->stage == WS_CHECK_RESTING)
        channel->flags |= WS_CHANNEL_COUNTER; /* the power is scaled to it */
    if (verdict->stage < WS_CHECK_DISTURBED)
        return;
    channel->counter_fault =
        verdict->stage == WS_CHECK_DISTURBED ? WS_COUNTER_DISTURBED : WS_COUNTER_LOW;
    channel->fast_ratio = verdict->fast_ratio;
    channel->rare_ratio = verdict->rare_ratio;
    channel->counter_joules = channel->power_joules = 0;
}
