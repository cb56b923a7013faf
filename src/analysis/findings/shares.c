#include "analysis/findings/shares.h"

#include <stdlib.h>

void ws_timer_sum_add(ws_timer_sum *sum, const ws_timer_stats *timer, double seconds) {
    if (!(seconds > 0 && timer->usage.busy > 0))
        return;
    seconds = fmin(seconds, timer->usage.busy);
    sum->seconds += seconds;
    sum->joules += timer->usage.joules * seconds / timer->usage.busy;
    if (seconds > sum->largest_seconds) {
        sum->largest = timer->node;
        sum->largest_seconds = seconds;
    }
}

void ws_add_share(ws_finding_candidates *candidates, const ws_process_summary *summary,
                  const ws_timer_sum *sum, double seconds, double whole) {
    if (!summary->process->is_rank)
        return;
    double joules = seconds > 0 ? sum->joules * seconds / sum->seconds : 0;
    ws_add_candidate(
        candidates, &(ws_finding_candidate){.summary = summary,
                                            .node = sum->largest,
                                            .seen = fmax(whole, seconds),
                                            .seconds = seconds,
                                            .joules = seconds > 0 && !(joules > 0) ? NAN : joules});
}

static int by_rank_and_seconds(const void *left, const void *right) {
    const ws_finding_candidate *a = left;
    const ws_finding_candidate *b = right;
    int64_t ranks = a->summary->process->rank - b->summary->process->rank;
    return ranks ? (ranks > 0) - (ranks < 0)
                 : (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

size_t ws_sum_shares_by_rank(ws_finding_context *context) {
    ws_finding_candidates *all = &context->candidates;
    if (all->count == 0)
        return 0;
    qsort(all->items, all->count, sizeof *all->items, by_rank_and_seconds);
    ws_finding_candidate *sum = all->items;
    for (const ws_finding_candidate *next = sum + 1; next < all->items + all->count; next++) {
        if (next->summary->process->rank != sum->summary->process->rank) {
            *++sum = *next;
            continue;
        }
        sum->seen += next->seen;
        sum->seconds += next->seconds;
        sum->joules += next->joules;
    }
    all->count = (size_t)(sum + 1 - all->items);
    ws_sort_candidates(all);
    return all->count;
}
