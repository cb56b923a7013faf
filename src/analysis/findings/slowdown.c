/* A timer whose calls become longer, at once or bit by bit, for a lasting stretch or for good. It
 * goes by self time, so a parent is not blamed for its child. */
#include "analysis/findings/detector.h"
#include "analysis/findings/levels.h"
#include "analysis/findings/roles.h"
#include "support/units.h"

#include <math.h>

enum { FEWEST_CALLS = 12, MOST_TOLD = 2 };

#define LEAST_GROWTH 0.15
#define LEAST_GROWTH_IF_BRIEF 0.4
#define TIMES_IF_PASSING 2.5 /* the growth that a short or passing slowdown needs */
#define LEAST_SHARE 0.05
#define LEAST_SHARE_IF_DOUBLED 0.02
#define LEAST_SECONDS 0.05

/* Nanoseconds a call. */
typedef struct rise {
    ws_bin_range bins; /* zeroed if there is no rise */
    double before;
    double during;
    bool is_gradual;
} rise;

/* The last quarter of the calls is above the first by more than their spread, with no dip between.
 */
static rise find_drift(const double *levels, size_t count, double growth) {
    size_t size = count / 4;
    ws_bin_range first = {0, size};
    ws_bin_range last = {count - size, count};
    double early = ws_quantile_inside(levels, first, 0.5);
    double late = ws_quantile_inside(levels, last, 0.5);
    if (late <= (1 + growth) * early)
        return (rise){0};
    double middle = ws_quantile_inside(levels, (ws_bin_range){first.end, last.first}, 0.5);
    bool apart = ws_quantile_inside(levels, last, 0.1) > early &&
                 ws_quantile_inside(levels, last, 0.25) >
                     ws_quantile_inside(levels, first, 0.6) * (1 + growth / 2) &&
                 late - early > 4 * (early - ws_quantile_inside(levels, first, 0.25));
    bool rises = apart && middle > 0.9 * early && middle < 1.1 * late;
    return rises ? (rise){{size, count}, early, late, true} : (rise){0};
}

static rise find_rise(const ws_series *series, const double *levels, size_t count, double growth) {
    ws_bin_range bins = ws_find_plateau(series, growth);
    if (!bins.end)
        return find_drift(levels, count, growth);
    rise found = {bins, ws_quantile_inside(levels, (ws_bin_range){0, bins.first}, 0.5),
                  ws_quantile_inside(levels, bins, 0.5)};
    bool stays = bins.end == count && bins.end - bins.first >= count / 4;
    return stays || found.during > (1 + TIMES_IF_PASSING * growth) * found.before ? found
                                                                                  : (rise){0};
}

/* Over the calls of `bins`, against `before` a call. Spikes are no part of it. */
static double seconds_lost(const ws_series *series, const double *levels, ws_bin_range bins,
                           double before) {
    double ceiling = fmax(ws_quantile_inside(levels, bins, 0.9), before);
    double lost = 0;
    for (size_t i = bins.first; i < bins.end; i++)
        lost += fmin(levels[i], ceiling) - before;
    double last_calls =
        bins.end == series->count ? (double)(series->calls - (series->count << series->shift)) : 0;
    return (lost * (double)(UINT64_C(1) << series->shift) +
            last_calls * (fmin(levels[bins.end - 1], ceiling) - before)) /
           1e9;
}

static bool is_judged(const ws_process_summary *summary, const ws_timer_stats *timer) {
    return timer->self.calls >= FEWEST_CALLS && timer->self.count >= FEWEST_CALLS &&
           ws_sets_pace(summary, timer) &&
           timer->usage.self >= LEAST_SHARE_IF_DOUBLED / 2 * ws_process_seconds(summary->process);
}

/* What all timers together lose from `start` to `end`, each against its calls before that. */
static double net_loss(const ws_process_summary *summary, int64_t start, int64_t end) {
    double net = 0;
    for (size_t i = 0; i < summary->timer_count; i++) {
        const ws_series *series = &summary->timers[i].self;
        double levels[WS_SERIES_BINS];
        size_t count =
            is_judged(summary, &summary->timers[i]) ? ws_series_levels(series, levels) : 0;
        ws_bin_range bins = {0};
        for (; bins.end < count && series->bins[bins.end].end <= end; bins.end++)
            bins.first += series->bins[bins.end].end <= start;
        if (bins.first > 0 && bins.end > bins.first)
            net += seconds_lost(series, levels, bins,
                                ws_quantile_inside(levels, (ws_bin_range){0, bins.first}, 0.5));
    }
    return net;
}

static void review_timer(const ws_run *run, const ws_process_summary *summary,
                         const ws_timer_stats *timer, ws_finding_candidates *candidates) {
    const ws_process *process = summary->process;
    const ws_series *series = &timer->self;
    double seconds = ws_process_seconds(process);
    double levels[WS_SERIES_BINS];
    size_t count = ws_series_levels(series, levels);
    rise found = find_rise(series, levels, count,
                           seconds < WS_BRIEF_SECONDS ? LEAST_GROWTH_IF_BRIEF : LEAST_GROWTH);
    if (!found.bins.end)
        return;
    double share = found.during >= 2 * found.before && !found.is_gradual ? LEAST_SHARE_IF_DOUBLED
                                                                         : LEAST_SHARE;
    double least = fmax(share * seconds, LEAST_SECONDS);
    double lost = seconds_lost(series, levels, found.bins, found.before);
    if (ws_waits_for_training_data(&run->tree, timer->node))
        least += ws_evaluation_wait(process);
    bool recovers = found.bins.end < count;
    int64_t start = series->bins[found.bins.first - 1].end;
    int64_t end = recovers ? series->bins[found.bins.end - 1].end : timer->last_end;
    /* Time that only moved from one timer to another is no slowdown. */
    if (lost < least || net_loss(summary, start, end) < fmax(least / 2, lost / 4))
        return;
    double watts = isnan(process->joules) ? NAN : timer->usage.self_joules / timer->usage.self;
    ws_period when = {ws_run_time(run, process, start), ws_run_time(run, process, end)};
    ws_add_candidate(candidates, &(ws_finding_candidate){.summary = summary,
                                                         .node = timer->node,
                                                         .usual = found.before / 1e9,
                                                         .seen = found.during / 1e9,
                                                         .seconds = lost,
                                                         .joules = watts * lost,
                                                         .stretch = {.when = when,
                                                                     .is_gradual = found.is_gradual,
                                                                     .recovers = recovers}});
}

static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    for (size_t i = 0; i < summary->timer_count; i++)
        if (is_judged(summary, &summary->timers[i]))
            review_timer(run, summary, &summary->timers[i], candidates);
}

/* On how many ranks the candidate's timer slows down, and at what cost. */
static size_t count_ranks(const ws_finding_context *context, const ws_finding_candidate *candidate,
                          double *joules) {
    size_t ranks = 0;
    *joules = 0;
    for (size_t i = 0; i < context->candidates.count; i++) {
        const ws_finding_candidate *other = &context->candidates.items[i];
        if (other->node == candidate->node &&
            other->summary->process->attempt == candidate->summary->process->attempt) {
            ranks++;
            *joules += other->joules;
        }
    }
    return ranks;
}

static void tell(ws_finding_context *context, const ws_finding_candidate *candidate, size_t ranks,
                 double joules) {
    ws_say(context, "'%s' slows down", ws_timer_name(context, candidate->node));
    if (ranks > 1)
        ws_say(context, " on %zu ranks, most", ranks);
    ws_say_on_rank(context, candidate->summary->process);
    ws_say(context, ": its own time goes from %s a call to %s",
           ws_show_seconds(candidate->usual).text, ws_show_seconds(candidate->seen).text);
    ws_say(context, candidate->stretch.is_gradual ? ", bit by bit, " : ", ");
    ws_say_period(context, candidate->stretch.when);
    ws_say(context, ". That costs ");
    ws_say_cost(context, candidate->seconds, joules);
    ws_say(context, ".");
    if (candidate->stretch.is_gradual)
        ws_advise(context, "Look for something that grows with each step, such as a list, a cache "
                           "or the memory in use, and for a device that heats up.");
    else if (candidate->stretch.recovers)
        ws_advise(context, "Look for another job that used the same host, storage or network at "
                           "that time, or for larger inputs in that part of the data.");
    else
        ws_advise(context, "Look at what changed at that time: a step of the schedule, the inputs' "
                           "size, the memory in use, or another job on the host.");
    ws_raise(context, candidate->summary->process->rank, candidate->node, candidate->seconds,
             joules, candidate->stretch.when);
}

static size_t tell_worst(ws_finding_context *context, bool of_waits) {
    ws_node_set seen = {0};
    size_t told = 0;
    for (size_t i = 0; i < context->candidates.count && told < MOST_TOLD; i++) {
        const ws_finding_candidate *candidate = &context->candidates.items[i];
        if (!ws_node_set_add(&seen, candidate->node) ||
            ws_is_wait(context, candidate->node) != of_waits)
            continue;
        double joules;
        size_t ranks = count_ranks(context, candidate, &joules);
        /* A slow rank is a change of level too, for itself and for those that wait for it. */
        if (ws_is_blamed(context, -1, candidate->stretch.when))
            continue;
        if (!of_waits || 2 * ranks > context->run->rank_count) {
            tell(context, candidate, ranks, joules);
            told++;
        }
    }
    return told;
}

/* A wait that grows is the echo of another timer's slowdown, if there is one. If there is none, and
 * it grows on most ranks, the collective itself has slowed. */
static void conclude(ws_finding_context *context) {
    if (!tell_worst(context, false))
        tell_worst(context, true);
}

const ws_detector ws_detector_slowdown = {
    .name = "slowdown", .review = review, .conclude = conclude};
