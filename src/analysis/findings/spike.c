/* Calls far longer than the timer's others, which are not expected, and are not a wait for rank 0's
 * chores. It goes by self time, so a parent is not blamed for its child. */
#include "analysis/findings/detector.h"
#include "analysis/findings/long_calls.h"
#include "analysis/findings/roles.h"
#include "energy/energy_curve.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>

enum { FEWEST_CALLS = 8, FEW_ALIKE = 8, MOST_TOLD = 3, MOST_EVENTS = 64 };

#define LEAST_SECONDS 0.1 /* a scheduler's hiccups are shorter */
#define LEAST_SHARE 0.02
#define ENOUGH_SECONDS 25          /* whatever the share */
#define LEAST_SECONDS_IF_ADDED 0.5 /* for calls that matter only together */
#define LEAST_SHARE_IF_ADDED 0.03
#define TIMES_USUAL 5
#define TIMES_USUAL_IF_MANY 15 /* else they may be the larger inputs of a mix */
#define TIMES_LONG_CALLS 3
#define CLOCK_SLACK 0.06 /* seconds between hosts */

static void review_timer(const ws_run *run, const ws_process_summary *summary,
                         const ws_timer_stats *timer, ws_finding_candidates *candidates) {
    ws_long_calls found;
    ws_find_long_calls(&found, timer, summary->process->status == WS_STATUS_FINISHED,
                       ws_waits_for_training_data(&run->tree, timer->node));
    bool many = found.count > FEW_ALIKE;
    if (many && (found.count > timer->self.calls / 8 || found.count > timer->self.count * 3 / 4))
        return;
    double together = found.excess / 1e9;
    double seconds = ws_process_seconds(summary->process);
    double least = fmax(fmin(LEAST_SHARE * seconds, ENOUGH_SECONDS), LEAST_SECONDS);
    if (together >= LEAST_SHARE_IF_ADDED * seconds)
        least = fmin(least, LEAST_SECONDS_IF_ADDED);
    for (const ws_peak *peak = found.items; peak != WS_END(found.items, found.count); peak++) {
        double excess = (peak->value - found.usual) / 1e9;
        bool stands_out = excess >= least &&
                          peak->value >= (many ? TIMES_USUAL_IF_MANY : TIMES_USUAL) * found.usual &&
                          peak->value >= TIMES_LONG_CALLS * found.next_longest;
        if (excess >= least / 2)
            ws_add_candidate(
                candidates, &(ws_finding_candidate){
                                .summary = summary,
                                .node = timer->node,
                                .usual = found.usual / 1e9,
                                .seen = peak->value / 1e9,
                                .seconds = excess,
                                .joules = ws_known_joules(summary->process, peak->joules) *
                                          (1 - found.usual / peak->value),
                                .spike = {*peak, found.count, together, .stands_out = stands_out}});
    }
}

static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    for (size_t i = 0; i < summary->timer_count; i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        if (timer->self.calls >= FEWEST_CALLS && ws_sets_pace(summary, timer) &&
            (double)timer->later_longest >= LEAST_SECONDS / 2 * 1e9)
            review_timer(run, summary, timer, candidates);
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

/* The events that one timer caused. */
typedef struct timer_events {
    event longest;
    size_t count;
    double seconds;
    double joules;
} timer_events;

static void tell(ws_finding_context *context, const timer_events *all) {
    const event *found = &all->longest;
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
    ws_say(context, ", %s into the run).", ws_show_seconds(when.start).text);
    if (found->ranks > found->with_cause)
        ws_say(context, " Ranks held up by it: %zu.", found->ranks - found->with_cause);
    /* Only so many events are followed across the ranks. */
    size_t count = WS_MAX(all->count, candidate->spike.alike);
    double seconds = fmax(all->seconds, candidate->spike.alike_seconds);
    double joules = all->joules * seconds / all->seconds;
    if (count > 1)
        ws_say(context, " Calls like it: %zu more. Together they cost ", count - 1);
    else
        ws_say(context, " That cost ");
    ws_say_cost(context, seconds, joules);
    ws_say(context, ".");
    ws_advise(context, "Look at what else happened then, such as slow storage, garbage collection "
                       "or recompilation; if the work is planned, give it a timer of its own.");
    ws_raise(context, found->with_cause > 1 ? -1 : candidate->summary->process->rank,
             candidate->node, seconds, joules, when);
}

static void conclude(ws_finding_context *context) {
    for (size_t i = 0; i < context->candidates.count; i++) {
        ws_finding_candidate *candidate = &context->candidates.items[i];
        candidate->spike.end_wall =
            (double)ws_wall_time(candidate->summary->process, candidate->spike.peak.end) / 1e9;
    }
    timer_events timers[MOST_TOLD] = {0};
    size_t events = 0;
    for (size_t i = 0; i < context->candidates.count && events < MOST_EVENTS; i++) {
        if (!context->candidates.items[i].spike.stands_out)
            continue;
        events++;
        event found = gather(context, &context->candidates.items[i]);
        timer_events *own = timers;
        while (own < timers + MOST_TOLD && own->count &&
               own->longest.cause->node != found.cause->node)
            own++;
        if (own == timers + MOST_TOLD || waits_for_chore(context, &found))
            continue;
        own->longest = own->count++ ? own->longest : found;
        own->seconds += found.cause->seconds;
        own->joules += found.joules;
    }
    for (size_t i = 0; i < MOST_TOLD && timers[i].count; i++)
        tell(context, &timers[i]);
}

const ws_detector ws_detector_spike = {.name = "spike", .review = review, .conclude = conclude};
