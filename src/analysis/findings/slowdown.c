/* A timer whose calls take longer at the end of the run than at its start. It goes by self time, so
 * a parent is not blamed for its child. */
#include "analysis/findings/detector.h"
#include "support/units.h"

#include <math.h>

enum { FEWEST_CALLS = 12, MOST_TOLD = 2 };

#define LEAST_GROWTH 0.15
#define LEAST_GROWTH_IF_BRIEF 0.4 /* a shared machine's speed wanders as much within a minute */
#define BRIEF_SECONDS 60
#define LEAST_SHARE 0.05
#define LEAST_SECONDS 0.05

typedef struct trend {
    double early; /* a usual call's seconds, in the first quarter of the calls */
    double late;
    double lost; /* seconds over all calls, against the early pace; may be negative */
    bool rises;  /* by more than the calls' spread, with no dip between */
} trend;

static trend find_trend(const ws_series *series) {
    double means[WS_SERIES_BINS];
    size_t count = ws_series_means(series, means);
    size_t size = count / 4;
    double *last = means + count - size;
    double middle = ws_quantile(means + size, count - 2 * size, 0.5);
    double early = ws_quantile(means, size, 0.5);
    double late = ws_quantile(last, size, 0.5);
    double early_spread = early - ws_quantile(means, size, 0.25);
    bool apart = ws_quantile(last, size, 0.1) > early && late - early > 4 * early_spread;

    /* Warm-up and spikes are no part of the trend. */
    double ceiling = fmax(ws_quantile(last, size, 0.75), early);
    double lost = 0;
    for (size_t i = size; i < count; i++)
        lost += fmin(means[i], ceiling) - early;
    return (trend){.early = early / 1e9,
                   .late = late / 1e9,
                   .lost = lost / (double)count * (double)series->calls / 1e9,
                   .rises = apart && middle > 0.9 * early && middle < 1.1 * late};
}

static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    (void)run;
    double seconds = ws_process_seconds(summary->process);
    double growth = seconds < BRIEF_SECONDS ? LEAST_GROWTH_IF_BRIEF : LEAST_GROWTH;
    double least_lost = fmax(LEAST_SHARE * seconds, LEAST_SECONDS);
    double net = 0;
    for (size_t i = 0; i < summary->timer_count; i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        if (timer->self.calls < FEWEST_CALLS || !ws_sets_pace(summary, timer) ||
            timer->usage.self < least_lost / 4)
            continue;
        const ws_usage *usage = &timer->usage;
        trend found = find_trend(&timer->self);
        net += found.lost;
        double watts = isnan(summary->process->joules) ? NAN : usage->self_joules / usage->self;
        if (found.rises && found.late > (1 + growth) * found.early && found.lost >= least_lost)
            ws_add_candidate(candidates, &(ws_finding_candidate){.summary = summary,
                                                                 .node = timer->node,
                                                                 .usual = found.early,
                                                                 .seen = found.late,
                                                                 .seconds = found.lost,
                                                                 .joules = watts * found.lost});
    }
    /* Time that only moved from one timer to another is no slowdown. */
    if (net < least_lost / 2)
        candidates->count = 0;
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
    ws_say(context, ": its own time goes from %s a call early in the run to %s late. That costs ",
           ws_show_seconds(candidate->usual).text, ws_show_seconds(candidate->seen).text);
    ws_say_cost(context, candidate->seconds, joules);
    ws_say(context, ".");
    ws_advise(context, "Look for something that grows with each step, such as a list, a cache or "
                       "the memory in use, and for a device that heats up.");
    ws_raise(context, candidate->summary->process->rank, candidate->node, candidate->seconds,
             joules, WS_WHOLE_RUN);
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
