/* A span in which nothing has happened for far longer than its timer's calls take, or a process in
 * which no timer has moved for ten minutes. */
#include "analysis/findings/detector.h"
#include "support/units.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_SECONDS 0.5
#define TIMES_USUAL 5
#define TIMES_LONGEST 2
#define SILENT_SECONDS 600

static double seconds_since(const ws_process_summary *summary, int64_t time) {
    return (double)(summary->process->end - time) / 1e9;
}

/* Since the last start or stop of a timer that sets the pace. NAN if there was none. */
static double silent_seconds(const ws_process_summary *summary) {
    double seconds = NAN;
    for (size_t i = 0; i < summary->timer_count; i++)
        if (summary->timers[i].self.calls && ws_sets_pace(summary, &summary->timers[i]))
            seconds = fmin(seconds, seconds_since(summary, summary->timers[i].last_end));
    for (size_t i = 0; i < summary->open_count; i++)
        if (ws_class_of(summary->open[i].track_kind) != WS_CLASS_OTHER || !summary->uses_main)
            seconds = fmin(seconds, summary->open[i].seconds);
    return seconds;
}

/* Since the span began, or a timer inside it last stopped. On a side thread, such stops may be of
 * other threads. */
static double quiet_seconds(const ws_run *run, const ws_process_summary *summary,
                            const ws_open_call *call) {
    double seconds = call->seconds;
    for (size_t i = 0; ws_class_of(call->track_kind) != WS_CLASS_OTHER && i < summary->timer_count;
         i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        if (timer->self.calls && run->tree.nodes[timer->node].parent == call->node)
            seconds = fmin(seconds, seconds_since(summary, timer->last_end));
    }
    return seconds;
}

/* `usual` is NAN where there is no call to go by. */
static void add_stall(ws_finding_candidates *candidates, const ws_process_summary *summary,
                      const ws_open_call *call, double seen, double usual) {
    const ws_process *process = summary->process;
    double seconds = seen - fmax(usual, 0);
    ws_add_candidate(candidates,
                     &(ws_finding_candidate){.summary = summary,
                                             .node = call ? call->node : WS_ROOT_NODE,
                                             .usual = usual,
                                             .seen = seen,
                                             .seconds = seconds,
                                             .joules = call ? call->joules * seconds / call->seconds
                                                            : process->joules * seconds /
                                                                  ws_process_seconds(process)});
}

static void review_call(const ws_run *run, const ws_process_summary *summary,
                        const ws_open_call *call, ws_finding_candidates *candidates) {
    const ws_timer_stats *timer = ws_summary_timer(summary, call->node);
    if (!timer || timer->self.calls == 0)
        return;
    double later_calls = (double)timer->self.calls - 1;
    double usual =
        (later_calls > 0 ? timer->later_total / later_calls : (double)timer->first_duration) / 1e9;
    double longest = (double)timer->later_longest / 1e9;
    double quiet = quiet_seconds(run, summary, call);
    bool is_beside_work = ws_class_of(call->track_kind) == WS_CLASS_OTHER && summary->uses_main &&
                          silent_seconds(summary) < quiet / 2;
    if (quiet >= fmax(fmax(TIMES_USUAL * usual, TIMES_LONGEST * longest), LEAST_SECONDS) &&
        !is_beside_work)
        add_stall(candidates, summary, call, quiet, usual);
}

/* The most that a finished call has spent outside the timers in it. */
static double longest_self(const ws_timer_stats *timer) {
    if (!timer || timer->self.calls == 0)
        return 0;
    double longest = fmax(timer->self.open.peak.value, ws_series_mean(&timer->self, 0));
    for (size_t i = 0; i < timer->self.count; i++)
        longest = fmax(longest, timer->self.bins[i].peak.value);
    return longest / 1e9;
}

static void review_silence(const ws_process_summary *summary, ws_finding_candidates *candidates) {
    double silent = silent_seconds(summary);
    if (!summary->process->is_rank || !(silent >= SILENT_SECONDS))
        return;
    const ws_open_call *latest = NULL;
    for (const ws_open_call *call = summary->open;
         call != WS_END(summary->open, summary->open_count); call++)
        if (call->seconds >= silent && (!latest || call->seconds <= latest->seconds))
            latest = call;
    /* With no span open, a process that was often in none before is idle, as servers are. */
    double active =
        ws_process_seconds(summary->process) - silent - (double)summary->first_start / 1e9;
    if (latest ? silent >= TIMES_LONGEST * longest_self(ws_summary_timer(summary, latest->node))
               : summary->timed >= active / 2)
        add_stall(candidates, summary, latest, silent, NAN);
}

/* On each track the innermost span decides: while it is on time, or is its timer's first, the track
 * is at work, however long the spans around it have been open. */
static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    for (size_t i = 0; i < summary->open_count; i++)
        if (i + 1 == summary->open_count || summary->open[i + 1].track != summary->open[i].track)
            review_call(run, summary, &summary->open[i], candidates);
    if (candidates->count == 0)
        review_silence(summary, candidates);
}

static bool is_current(const ws_run *run, const ws_process *process) {
    return process->attempt + 1 == run->attempt_count;
}

/* The candidates of one timer, by rank. */
typedef struct stuck_ranks {
    const ws_finding_candidate *candidates;
    size_t count;
    bool waits; /* ranks meet there, or most are stuck there */
} stuck_ranks;

/* A rank that hangs in untimed code, or died, has no stall of its own to be found by. */
static void say_who_is_awaited(ws_finding_context *context, const stuck_ranks *stuck) {
    int64_t awaited[WS_FEW_RANKS];
    size_t count = 0;
    size_t next = 0;
    for (size_t i = 0; i < context->run->process_count; i++) {
        const ws_process *process = context->run->processes[i];
        while (next + 1 < stuck->count &&
               stuck->candidates[next].summary->process->rank < process->rank)
            next++;
        if (!process->is_rank || !is_current(context->run, process) ||
            stuck->candidates[next].summary->process->rank == process->rank)
            continue;
        if (count == WS_FEW_RANKS)
            return;
        awaited[count++] = process->rank;
    }
    if (count > 0) {
        ws_say(context, " ");
        ws_say_ranks(context, awaited, count);
        ws_say(context, " did not get there, and may be the cause.");
    }
}

static void tell(ws_finding_context *context, const stuck_ranks *stuck,
                 const ws_finding_candidate *group, size_t count, int64_t *ranks) {
    const ws_finding_candidate *longest = group;
    double joules = 0;
    for (size_t i = 0; i < count; i++) {
        ranks[i] = group[i].summary->process->rank;
        joules += group[i].joules;
        longest = group[i].seen > longest->seen ? &group[i] : longest;
    }
    bool live = longest->summary->process->status == WS_STATUS_RUNNING;
    ws_say_ranks(context, ranks, count);
    ws_say(context, " %s been in ", !live ? "had" : count > 1 ? "have" : "has");
    if (longest->node == WS_ROOT_NODE)
        ws_say(context, "untimed code");
    else
        ws_say(context, "'%s'", ws_timer_name(context, longest->node));
    ws_say(context, "%s for %s%s",
           isnan(longest->usual) ? " with no timer starting or stopping" : "",
           ws_show_seconds(longest->seen).text, live ? "" : " when the record ends");
    if (!isnan(longest->usual))
        ws_say(context, ", and a call usually takes %s", ws_show_seconds(longest->usual).text);
    ws_say(context, ".");
    if (stuck->waits)
        say_who_is_awaited(context, stuck);
    ws_say(context, live ? " So far that has cost " : " That cost ");
    ws_say_cost(context, longest->seconds, joules);
    ws_say(context, ".");
    ws_advise(context,
              live ? "See where it is stuck with `py-spy dump --pid PID` on its host."
                   : "Read the end of its output, and have faulthandler.dump_traceback_later "
                     "show where it is stuck the next time.");
    const ws_process *process = longest->summary->process;
    double end = ws_run_time(context->run, process, process->end);
    ws_raise(context, ranks[0], longest->node, longest->seconds, joules,
             (ws_period){fmax(end - longest->seen, 0), end});
}

static int by_node_and_rank(const void *left, const void *right) {
    const ws_finding_candidate *a = left;
    const ws_finding_candidate *b = right;
    int64_t order = a->node != b->node ? (int64_t)a->node - b->node
                                       : a->summary->process->rank - b->summary->process->rank;
    return order ? (order > 0) - (order < 0) : (a->seen < b->seen) - (a->seen > b->seen);
}

/* Leaves one candidate for each timer and rank of the latest attempt, in that order. */
static size_t keep_current(ws_finding_context *context) {
    ws_finding_candidate *candidates = context->candidates.items;
    size_t kept = 0;
    qsort(candidates, context->candidates.count, sizeof *candidates, by_node_and_rank);
    for (size_t i = 0; i < context->candidates.count; i++) {
        const ws_process *process = candidates[i].summary->process;
        bool repeats = kept && candidates[kept - 1].node == candidates[i].node &&
                       candidates[kept - 1].summary->process->rank == process->rank;
        if (is_current(context->run, process) && process->status != WS_STATUS_FINISHED && !repeats)
            candidates[kept++] = candidates[i];
    }
    return kept;
}

/* Whether a rank that is not stuck has a timer of its own going that it began with the wait, as
 * when rank 0 evaluates for the first time. */
static bool is_any_at_work(const ws_finding_context *context, double waited) {
    for (size_t i = 0; i < context->run->process_count; i++) {
        const ws_process_summary *summary = context->summaries[i];
        const ws_process *process = summary->process;
        if (!process->is_rank || !is_current(context->run, process) || summary->open_count == 0 ||
            process->status != context->run->status)
            continue;
        const ws_open_call *innermost = &summary->open[summary->open_count - 1];
        const ws_timer_stats *timer = ws_summary_timer(summary, innermost->node);
        bool is_first = !timer || timer->self.calls == 0;
        double ends_early =
            ((double)context->run->end_wall - (double)ws_wall_time(process, process->end)) / 1e9;
        double silent = silent_seconds(summary) + ends_early;
        if (silent < waited / 2 || (is_first && ends_early < waited / 2 &&
                                    innermost->seconds < fmin(1.2 * waited, SILENT_SECONDS) &&
                                    innermost->seconds <= silent))
            return true;
    }
    return false;
}

static void tell_groups(ws_finding_context *context, size_t count, bool of_waiters,
                        int64_t *ranks) {
    const ws_finding_candidate *candidates = context->candidates.items;
    for (size_t first = 0, size; first < count; first += size) {
        for (size = 1;
             first + size < count && candidates[first + size].node == candidates[first].node;)
            size++;
        stuck_ranks stuck = {candidates + first, size,
                             ws_is_wait(context, candidates[first].node) ||
                                 size > context->run->rank_count / 2};
        if (stuck.waits != of_waiters ||
            (stuck.waits && size == count && is_any_at_work(context, candidates[first].seen)))
            continue;
        size_t together = size > WS_FEW_RANKS ? size : 1;
        for (size_t i = 0; i < size; i += together)
            tell(context, &stuck, candidates + first + i, together, ranks);
    }
}

/* The few that are stuck apart from the rest are the likely cause, so they come first. */
static void conclude(ws_finding_context *context) {
    if (context->candidates.count == 0)
        return;
    int64_t *ranks = calloc(context->candidates.count, sizeof *ranks);
    if (!ranks) {
        context->failed = true;
        return;
    }
    size_t count = keep_current(context);
    tell_groups(context, count, false, ranks);
    tell_groups(context, count, true, ranks);
    free(ranks);
}

const ws_detector ws_detector_stalled = {
    .name = "stalled", .review = review, .conclude = conclude, .owns_its_time = true};
