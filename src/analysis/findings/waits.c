/* Tells waiting from work. Take the time by which one rank trails another. Work adds each rank's
 * own jitter to it, so it varies more from call to call at the end of work than at the start.
 * Ranks leave a collective together, so there it varies less. Only changes in it are used, so the
 * hosts' clocks need not agree. */
#include "analysis/findings/lockstep.h"

#include <math.h>

enum { MOST_PAIRS = 64, FEWEST_CHANGES = 4 };

#define LEAST_STEADYING 0.1
#define LEAST_STANDARD_ERRORS 2.0
#define SHORTEST_WAIT 20e-6 /* seconds: far less than a collective, more than a timer's cost */

typedef struct evidence {
    /* Of how much steadier the lag is on leaving than on entering, from -1 to 1. */
    double sum;
    double squares;
    double count;
    /* The largest usual lag of a pair, by the wall clocks, in nanoseconds. */
    double entering;
    double leaving;
} evidence;

typedef struct interval {
    int64_t from;
    int64_t to;
} interval;

static interval wall_interval(const ws_process_summary *summary, const ws_sampled_call *call,
                              ws_call_phase part) {
    int64_t length = (int64_t)call->phases[part];
    int64_t from = (part == WS_GAP ? call->start : call->end) - length;
    from = ws_wall_time(summary->process, from);
    return (interval){from, (int64_t)((uint64_t)from + (uint64_t)length)};
}

static double difference(int64_t a, int64_t b) {
    return (double)(int64_t)((uint64_t)a - (uint64_t)b);
}

static void add_changes(evidence *found, const double *entering, const double *leaving) {
    double before = fabs(entering[1] - entering[0]);
    double after = fabs(leaving[1] - leaving[0]);
    double steadying = (before - after) / (before + after + 1e3);
    found->sum += steadying;
    found->squares += steadying * steadying;
    found->count++;
}

static void compare_pair(evidence *found, const ws_loop_phase *phase, const ws_process_summary *one,
                         const ws_process_summary *other) {
    const ws_timer_stats *a = ws_summary_timer(one, phase->node);
    const ws_timer_stats *b = ws_summary_timer(other, phase->node);
    double entering[WS_MOST_SAMPLED_CALLS];
    double leaving[WS_MOST_SAMPLED_CALLS];
    size_t count = 0;
    for (size_t i = 0, j = 0; a && b && i < a->sampled_count; i++) {
        while (j < b->sampled_count && b->sampled[j].call < a->sampled[i].call)
            j++;
        if (j == b->sampled_count || b->sampled[j].call != a->sampled[i].call)
            continue;
        interval first = wall_interval(one, &a->sampled[i], phase->part);
        interval second = wall_interval(other, &b->sampled[j], phase->part);
        entering[count] = difference(first.from, second.from);
        leaving[count] = difference(first.to, second.to);
        if (count > 0 && a->sampled[i - 1].call + 1 == a->sampled[i].call)
            add_changes(found, &entering[count - 1], &leaving[count - 1]);
        count++;
    }
    found->entering = fmax(found->entering, fabs(ws_quantile(entering, count, 0.5)));
    found->leaving = fmax(found->leaving, fabs(ws_quantile(leaving, count, 0.5)));
}

/* Neighbours in rank, or in a large job some pairs from all over it and the least waiter. */
static evidence weigh(const ws_lockstep *lockstep, const ws_loop_phase *phase) {
    evidence found = {0};
    if (phase->seconds[phase->busiest].value < SHORTEST_WAIT)
        return found;
    size_t shortest = 0;
    for (size_t rank = 0; rank < lockstep->rank_count; rank++)
        if (phase->seconds[rank].value < phase->seconds[shortest].value)
            shortest = rank;
    size_t stride = lockstep->rank_count / MOST_PAIRS + 1;
    for (size_t rank = 0; rank + 1 < lockstep->rank_count; rank += stride)
        compare_pair(&found, phase, lockstep->ranks[rank], lockstep->ranks[rank + 1]);
    if (stride > 1)
        compare_pair(&found, phase, lockstep->ranks[shortest], lockstep->ranks[phase->busiest]);
    return found;
}

static bool steadies_ranks(const evidence *found) {
    double mean = found->sum / found->count;
    double variance = fmax(found->squares / found->count - mean * mean, 0);
    return mean > LEAST_STEADYING &&
           mean > LEAST_STANDARD_ERRORS * sqrt(variance / (found->count - 1));
}

static bool aligns_clocks(const evidence *found) {
    return found->leaving < found->entering / 3 && found->sum / found->count > -3 * LEAST_STEADYING;
}

static void mark_waits(ws_lockstep *lockstep, bool (*is_wait)(const evidence *)) {
    for (size_t i = 0; i < lockstep->count; i++) {
        ws_loop_phase *phase = &lockstep->phases[i];
        evidence found = weigh(lockstep, phase);
        phase->is_wait = found.count >= FEWEST_CHANGES && is_wait(&found);
        lockstep->has_waits |= phase->is_wait;
    }
}

void ws_lockstep_find_waits(ws_lockstep *lockstep) {
    mark_waits(lockstep, steadies_ranks);
    /* With too little jitter to go by: clocks that disagree would hardly agree by chance. */
    if (!lockstep->has_waits)
        mark_waits(lockstep, aligns_clocks);
}
