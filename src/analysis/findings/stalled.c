/* A span that has been open far longer than its timer's calls take. */
#include "analysis/findings/detector.h"
#include "support/units.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_SECONDS 0.5
#define TIMES_USUAL 5
#define TIMES_LONGEST 2

static bool main_thread_moved(const ws_process_summary *summary, double within_seconds) {
    for (size_t i = 0; i < summary->timer_count; i++)
        if (summary->timers[i].track_class == WS_CLASS_MAIN &&
            (double)(summary->process->end - summary->timers[i].last_end) < within_seconds * 1e9)
            return true;
    return false;
}

static void review_call(const ws_process_summary *summary, const ws_open_call *call,
                        const ws_timer_stats *timer, uint32_t innermost,
                        ws_finding_candidates *candidates) {
    double later_calls = (double)timer->self.calls - 1;
    double usual =
        (later_calls > 0 ? timer->later_total / later_calls : (double)timer->first_duration) / 1e9;
    double longest = (double)timer->later_longest / 1e9;
    if (call->seconds < fmax(fmax(TIMES_USUAL * usual, TIMES_LONGEST * longest), LEAST_SECONDS) ||
        (ws_class_of(call->track_kind) == WS_CLASS_OTHER &&
         main_thread_moved(summary, call->seconds / 2)))
        return;
    ws_add_candidate(candidates,
                     &(ws_finding_candidate){.summary = summary,
                                             .node = call->node,
                                             .usual = usual,
                                             .seen = call->seconds,
                                             .seconds = call->seconds - usual,
                                             .joules = call->joules * (1 - usual / call->seconds),
                                             .innermost = innermost});
}

/* On each track, the innermost span that has earlier calls decides: while it is on time, the track
 * is at work, however long the spans around it have been open. */
static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    (void)run;
    const ws_open_call *innermost = NULL;
    bool decided = false;
    for (size_t i = summary->open_count; i-- > 0;) {
        const ws_open_call *call = &summary->open[i];
        if (!innermost || innermost->track != call->track) {
            innermost = call;
            decided = false;
        }
        const ws_timer_stats *timer = ws_summary_timer(summary, call->node);
        if (!decided && timer && timer->self.calls > 0) {
            review_call(summary, call, timer, innermost->node, candidates);
            decided = true;
        }
    }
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
    ws_say(context, " %s been in '%s' for %s%s, and a call usually takes %s.",
           !live       ? "had"
           : count > 1 ? "have"
                       : "has",
           ws_timer_name(context, longest->node), ws_show_seconds(longest->seen).text,
           live ? "" : " when the record ends", ws_show_seconds(longest->usual).text);
    if (longest->innermost != longest->node)
        ws_say(context, " Inside it, the first call of '%s' is open.",
               ws_timer_name(context, longest->innermost));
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
        if (stuck.waits != of_waiters)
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
