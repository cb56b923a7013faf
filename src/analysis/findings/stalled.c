/* A span that has been open far longer than its timer's calls take. */
#include "analysis/findings/kinds.h"
#include "support/units.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_SECONDS 0.5
#define TIMES_USUAL 5
#define TIMES_LONGEST 2

static bool main_thread_moved(const ws_watch *watch, double within_seconds) {
    for (size_t i = 0; i < watch->timer_count; i++)
        if (watch->timers[i].lane == WS_LANE_MAIN &&
            (double)(watch->process->end - watch->timers[i].last_end) < within_seconds * 1e9)
            return true;
    return false;
}

static void review_call(const ws_watch *watch, const ws_open_call *call,
                        const ws_timer_watch *timer, uint32_t innermost, ws_leads *leads) {
    double later_calls = (double)timer->self.calls - 1;
    double usual =
        (later_calls > 0 ? timer->later_total / later_calls : (double)timer->first_duration) / 1e9;
    double longest = (double)timer->later_longest / 1e9;
    if (call->seconds < fmax(fmax(TIMES_USUAL * usual, TIMES_LONGEST * longest), LEAST_SECONDS) ||
        (call->lane == WS_LANE_OTHER && main_thread_moved(watch, call->seconds / 2)))
        return;
    ws_leads_add(leads, &(ws_lead){.watch = watch,
                                   .node = call->node,
                                   .usual = usual,
                                   .seen = call->seconds,
                                   .seconds = call->seconds - usual,
                                   .joules = call->joules * (1 - usual / call->seconds),
                                   .innermost = innermost});
}

/* On each track, the innermost span that has earlier calls decides: while it is on time, the track
 * is at work, however long the spans around it have been open. */
static void review(const ws_watch *watch, const ws_totals *totals, ws_leads *leads) {
    (void)totals;
    const ws_open_call *innermost = NULL;
    bool decided = false;
    for (size_t i = watch->open_count; i-- > 0;) {
        const ws_open_call *call = &watch->open[i];
        if (!innermost || innermost->track != call->track) {
            innermost = call;
            decided = false;
        }
        const ws_timer_watch *timer = ws_watch_timer(watch, call->node);
        if (!decided && timer && timer->self.calls > 0) {
            review_call(watch, call, timer, innermost->node, leads);
            decided = true;
        }
    }
}

static bool is_current(const ws_run *run, const ws_process *process) {
    return process->attempt + 1 == run->attempt_count;
}

/* The leads of one timer, by rank. */
typedef struct crowd {
    const ws_lead *leads;
    size_t count;
    bool waits; /* ranks meet there, or most are stuck there */
} crowd;

/* A rank that hangs in untimed code, or died, has no stall of its own to be found by. */
static void say_who_is_awaited(ws_inquiry *inquiry, const crowd *stuck) {
    int64_t awaited[WS_FEW_RANKS];
    size_t count = 0;
    size_t next = 0;
    for (size_t i = 0; i < inquiry->run->process_count; i++) {
        const ws_process *process = inquiry->run->processes[i];
        while (next + 1 < stuck->count && stuck->leads[next].watch->process->rank < process->rank)
            next++;
        if (!process->is_rank || !is_current(inquiry->run, process) ||
            stuck->leads[next].watch->process->rank == process->rank)
            continue;
        if (count == WS_FEW_RANKS)
            return;
        awaited[count++] = process->rank;
    }
    if (count > 0) {
        ws_say(inquiry, " ");
        ws_say_ranks(inquiry, awaited, count);
        ws_say(inquiry, " did not get there, and may be the cause.");
    }
}

static void tell(ws_inquiry *inquiry, const crowd *stuck, const ws_lead *group, size_t count,
                 int64_t *ranks) {
    const ws_lead *longest = group;
    double joules = 0;
    for (size_t i = 0; i < count; i++) {
        ranks[i] = group[i].watch->process->rank;
        joules += group[i].joules;
        longest = group[i].seen > longest->seen ? &group[i] : longest;
    }
    bool live = longest->watch->process->status == WS_STATUS_RUNNING;
    ws_say_ranks(inquiry, ranks, count);
    ws_say(inquiry, " %s been in '%s' for %s%s, and a call usually takes %s.",
           !live       ? "had"
           : count > 1 ? "have"
                       : "has",
           ws_timer_name(inquiry, longest->node), ws_show_seconds(longest->seen).text,
           live ? "" : " when the record ends", ws_show_seconds(longest->usual).text);
    if (longest->innermost != longest->node)
        ws_say(inquiry, " Inside it, the first call of '%s' is open.",
               ws_timer_name(inquiry, longest->innermost));
    if (stuck->waits)
        say_who_is_awaited(inquiry, stuck);
    ws_say(inquiry, live ? " So far that has cost " : " That cost ");
    ws_say_cost(inquiry, longest->seconds, joules);
    ws_say(inquiry, ".");
    ws_raise(inquiry, ranks[0], longest->node, longest->seconds, joules);
}

static int by_node_and_rank(const void *left, const void *right) {
    const ws_lead *a = left;
    const ws_lead *b = right;
    int64_t order = a->node != b->node ? (int64_t)a->node - b->node
                                       : a->watch->process->rank - b->watch->process->rank;
    return order ? (order > 0) - (order < 0) : (a->seen < b->seen) - (a->seen > b->seen);
}

/* Leaves one lead for each timer and rank of the latest attempt, in that order. */
static size_t keep_current(ws_inquiry *inquiry) {
    ws_lead *leads = inquiry->leads.items;
    size_t kept = 0;
    qsort(leads, inquiry->leads.count, sizeof *leads, by_node_and_rank);
    for (size_t i = 0; i < inquiry->leads.count; i++) {
        const ws_process *process = leads[i].watch->process;
        bool repeats = kept && leads[kept - 1].node == leads[i].node &&
                       leads[kept - 1].watch->process->rank == process->rank;
        if (is_current(inquiry->run, process) && process->status != WS_STATUS_FINISHED && !repeats)
            leads[kept++] = leads[i];
    }
    return kept;
}

static void tell_groups(ws_inquiry *inquiry, size_t count, bool of_waiters, int64_t *ranks) {
    const ws_lead *leads = inquiry->leads.items;
    for (size_t first = 0, size; first < count; first += size) {
        for (size = 1; first + size < count && leads[first + size].node == leads[first].node;)
            size++;
        crowd stuck = {leads + first, size,
                       ws_is_wait(inquiry, leads[first].node) ||
                           size > inquiry->run->rank_count / 2};
        if (stuck.waits != of_waiters)
            continue;
        size_t together = size > WS_FEW_RANKS ? size : 1;
        for (size_t i = 0; i < size; i += together)
            tell(inquiry, &stuck, leads + first + i, together, ranks);
    }
}

/* The few that are stuck apart from the rest are the likely cause, so they come first. */
static void conclude(ws_inquiry *inquiry) {
    if (inquiry->leads.count == 0)
        return;
    int64_t *ranks = calloc(inquiry->leads.count, sizeof *ranks);
    if (!ranks) {
        inquiry->failed = true;
        return;
    }
    size_t count = keep_current(inquiry);
    tell_groups(inquiry, count, false, ranks);
    tell_groups(inquiry, count, true, ranks);
    free(ranks);
}

const ws_kind ws_kind_stalled = {.name = "stalled", .review = review, .conclude = conclude};
