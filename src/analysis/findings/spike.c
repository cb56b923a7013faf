/* A call far longer than the timer's others, which is no warm-up, keeps no rhythm, and is not a
 * wait for rank 0's chores. It goes by self time, so a parent is not blamed for its child. */
#include "analysis/findings/detector.h"
#include "energy/energy_curve.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>

enum { FEWEST_CALLS = 8, MOST_ALIKE = 8, MOST_TOLD = 3, MOST_EVENTS = 64 };

#define LEAST_SECONDS 0.1 /* a scheduler's hiccups are shorter */
#define LEAST_SHARE 0.02
#define ENOUGH_SECONDS 30 /* whatever the share */
#define TIMES_USUAL 5
#define TIMES_LONG_CALLS 3
#define CLOCK_SLACK 0.06 /* seconds between hosts */

/* The calls whose excess is at least half of the longest's. */
typedef struct peaks {
    ws_peak items[MOST_ALIKE];
    size_t count; /* may be more than there are items */
    double usual;
    double long_call; /* of the others */
    double highest;
} peaks;

static peaks find_peaks(const ws_series *series) {
    double values[WS_SERIES_BINS];
    peaks found = {.usual = ws_quantile(values, ws_series_means(series, values), 0.5)};
    uint64_t warm_up = series->calls >= 30 ? 3 : 1;
    const ws_peak *all[WS_SERIES_BINS];
    size_t count = 0;
    for (size_t i = 0; i <= series->count; i++) {
        const ws_peak *peak = i < series->count ? &series->bins[i].peak : &series->open.peak;
        if (peak->call >= warm_up) {
            all[count++] = peak;
            found.highest = fmax(found.highest, peak->value);
        }
    }
    size_t others = 0;
    for (size_t i = 0; i < count; i++) {
        if (all[i]->value < (found.usual + found.highest) / 2)
            values[others++] = all[i]->value;
        else if (found.count++ < MOST_ALIKE)
            found.items[found.count - 1] = *all[i];
    }
    found.long_call = ws_quantile(values, others, 0.9);
    return found;
}

/* Evenly spaced from the start of the run to its end, as checkpoints and epochs are. */
static bool keep_rhythm(const peaks *found, const ws_timer_stats *timer) {
    double first = (double)found->items[0].call;
    double last = (double)found->items[found->count - 1].call;
    double calls = (double)timer->self.calls;
    if (found->count == 1) {
        double like_first = (double)timer->first_duration / found->highest;
        return calls == 2 * first && like_first > 0.7 && like_first < 1.4;
    }
    double period = (last - first) / (double)(found->count - 1);
    for (size_t i = 1; i < found->count; i++)
        if (fabs((double)(found->items[i].call - found->items[i - 1].call) - period) > period / 20)
            return false;
    return fabs(first - period) <= 1 + period / 20 && calls - last <= 1 + period * 1.05;
}

static void review_timer(const ws_process_summary *summary, const ws_timer_stats *timer,
                         ws_finding_candidates *candidates) {
    peaks found = find_peaks(&timer->self);
    if (found.count == 0 || found.count > MOST_ALIKE || keep_rhythm(&found, timer))
        return;
    double share = LEAST_SHARE * ws_process_seconds(summary->process);
    double least = fmax(fmin(share, ENOUGH_SECONDS), LEAST_SECONDS);
    for (const ws_peak *peak = found.items; peak < found.items + found.count; peak++) {
        double excess = (peak->value - found.usual) / 1e9;
        bool stands_out = excess >= least && peak->value >= TIMES_USUAL * found.usual &&
                          peak->value >= TIMES_LONG_CALLS * found.long_call;
        if (excess >= least / 2)
            ws_add_candidate(
                candidates,
                &(ws_finding_candidate){.summary = summary,
                                        .node = timer->node,
                                        .usual = found.usual / 1e9,
                                        .seen = peak->value / 1e9,
                                        .seconds = excess,
                                        .joules = ws_known_joules(summary->process, peak->joules) *
                                                  (1 - found.usual / peak->value),
                                        .spike = {*peak, found.count, .stands_out = stands_out}});
    }
}

static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    (void)run;
    for (size_t i = 0; i < summary->timer_count; i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        if (timer->self.calls >= FEWEST_CALLS && ws_sets_pace(summary, timer) &&
            (double)timer->later_longest >= LEAST_SECONDS / 2 * 1e9)
            review_timer(summary, timer, candidates);
    }
}

static bool coincide(const ws_finding_candidate *a, const ws_finding_candidate *b) {
    double overlap = fmin(a->spike.end_wall, b->spike.end_wall) -
                     fmax(a->spike.end_wall - a->seen, b->spike.end_wall - b->seen);
    return a == b || (a->summary != b->summary && overlap + CLOCK_SLACK >= a->seconds / 2 &&
                      fmin(a->seconds, b->seconds) >= fmax(a->seconds, b->seconds) / 2);
}

/* The long calls of all ranks at one time. */
typedef struct event {
    const ws_finding_candidate *cause;
    size_t with_cause; /* ranks in the same timer */
    size_t ranks;
    bool has_lowest_rank;
    double joules;
} event;

static size_t count_at(const ws_finding_context *context, const ws_finding_candidate *anchor,
                       uint32_t node) {
    size_t count = 0;
    for (size_t i = 0; i < context->candidates.count; i++)
        count += context->candidates.items[i].node == node &&
                 coincide(anchor, &context->candidates.items[i]);
    return count;
}

/* Work rather than a wait; then the timer that fewer ranks are in; then the one that ends first. */
static bool is_likelier_cause(const ws_finding_context *context, const event *found,
                              const ws_finding_candidate *candidate, size_t in_timer) {
    bool waits = ws_is_wait(context, candidate->node);
    if (waits != ws_is_wait(context, found->cause->node))
        return !waits;
    return in_timer != found->with_cause ? in_timer < found->with_cause
                                         : candidate->spike.end_wall < found->cause->spike.end_wall;
}

static event gather(ws_finding_context *context, const ws_finding_candidate *anchor) {
    event found = {.cause = anchor, .with_cause = count_at(context, anchor, anchor->node)};
    for (size_t i = 0; i < context->candidates.count; i++) {
        ws_finding_candidate *candidate = &context->candidates.items[i];
        if (!coincide(anchor, candidate))
            continue;
        candidate->spike.stands_out = false;
        found.ranks++;
        found.joules += candidate->joules;
        found.has_lowest_rank |= candidate->summary->process->rank == 0;
        if (candidate->node == anchor->node || candidate->node == found.cause->node)
            continue;
        size_t in_timer = count_at(context, anchor, candidate->node);
        if (is_likelier_cause(context, &found, candidate, in_timer)) {
            found.cause = candidate;
            found.with_cause = in_timer;
        }
    }
    return found;
}

static double seconds_of_loop(const ws_process_summary *summary, uint32_t node) {
    const ws_timer_stats *timer = ws_summary_timer(summary, node);
    return timer && timer->self.calls ? (double)(timer->last_end - timer->first_end) / 1e9 : NAN;
}

/* Rank 0 had no long call, and yet did not get ahead: it was busy with something of its own. */
static bool waits_for_chore(const ws_finding_context *context, const event *found) {
    const ws_finding_candidate *candidate = found->cause;
    for (size_t i = 0; !found->has_lowest_rank && i < context->run->process_count; i++) {
        const ws_process *process = context->run->processes[i];
        if (process->is_rank && process->rank == 0 &&
            process->attempt == candidate->summary->process->attempt)
            return fabs(seconds_of_loop(candidate->summary, candidate->node) -
                        seconds_of_loop(context->summaries[i], candidate->node)) <
                   candidate->seconds / 2;
    }
    return false;
}

static void tell(ws_finding_context *context, const event *found) {
    const ws_finding_candidate *candidate = found->cause;
    ws_say(context, "One call of '%s'", ws_timer_name(context, candidate->node));
    if (found->with_cause > 1)
        ws_say(context, " on %zu ranks at once", found->with_cause);
    else
        ws_say_on_rank(context, candidate->summary->process);
    ws_say(context, " took %s against a usual %s (call %s", ws_show_seconds(candidate->seen).text,
           ws_show_seconds(candidate->usual).text,
           ws_show_count(candidate->spike.peak.call + 1).text);
    if (candidate->spike.peak.step)
        ws_say(context, ", step %" PRId64, candidate->spike.peak.step);
    double end = ws_run_time(context->run, candidate->summary->process, candidate->spike.peak.end);
    ws_period when = {fmax(end - candidate->seen, 0), end};
    ws_say(context, ", %s into the run). That cost ", ws_show_seconds(when.start).text);
    ws_say_cost(context, candidate->seconds, found->joules);
    ws_say(context, ".");
    if (found->ranks > found->with_cause)
        ws_say(context, " Ranks held up by it: %zu.", found->ranks - found->with_cause);
    if (candidate->spike.alike > 1)
        ws_say(context, " Calls at least half as long: %zu more.", candidate->spike.alike - 1);
    ws_advise(context,
              "Look at what else happened then, such as slow storage, garbage collection or "
              "recompilation; if the work is planned, give it a timer of its own.");
    ws_raise(context, found->with_cause > 1 ? -1 : candidate->summary->process->rank,
             candidate->node, candidate->seconds, found->joules, when);
}

static void conclude(ws_finding_context *context) {
    for (size_t i = 0; i < context->candidates.count; i++) {
        ws_finding_candidate *candidate = &context->candidates.items[i];
        candidate->spike.end_wall =
            (double)ws_wall_time(candidate->summary->process, candidate->spike.peak.end) / 1e9;
    }
    ws_node_set told = {0};
    size_t events = 0;
    for (size_t i = 0;
         i < context->candidates.count && told.count < MOST_TOLD && events < MOST_EVENTS; i++) {
        if (!context->candidates.items[i].spike.stands_out)
            continue;
        events++;
        event found = gather(context, &context->candidates.items[i]);
        if (!waits_for_chore(context, &found) && ws_node_set_add(&told, found.cause->node))
            tell(context, &found);
    }
}

const ws_detector ws_detector_spike = {.name = "spike", .review = review, .conclude = conclude};
