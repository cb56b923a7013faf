#include "analysis/findings/lockstep.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_SAMPLED = 6, MOST_NODES = 512 };

static bool is_comparable(const ws_timer_stats *timer, ws_track_class track_class) {
    return timer && timer->track_class == track_class && timer->sampled_count >= FEWEST_SAMPLED;
}

static bool has_sampled_calls(const ws_process_summary *summary, ws_track_class track_class) {
    for (size_t i = 0; i < summary->timer_count; i++)
        if (is_comparable(&summary->timers[i], track_class))
            return true;
    return false;
}

static void gather_ranks(ws_lockstep *lockstep, const ws_run *run,
                         const ws_process_summary *const *summaries, ws_track_class track_class) {
    const ws_process *longest = NULL;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->is_rank && (!longest || process->end > longest->end))
            longest = process;
    }
    for (size_t i = 0; longest && i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->is_rank && process->attempt == longest->attempt &&
            has_sampled_calls(summaries[i], track_class))
            lockstep->ranks[lockstep->rank_count++] = summaries[i];
    }
}

/* Of the sampled calls whose numbers leave `remainder` when divided by `divisor`; 0 if few do. */
static ws_estimate usual_among(const ws_timer_stats *timer, ws_call_phase part, uint32_t divisor,
                               uint32_t remainder) {
    double seconds[WS_MOST_SAMPLED_CALLS];
    size_t count = 0;
    for (size_t i = 0; i < timer->sampled_count; i++)
        if (timer->sampled[i].call % divisor == remainder)
            seconds[count++] = (double)timer->sampled[i].phases[part] / 1e9;
    return count >= FEWEST_SAMPLED ? ws_middle_mean(seconds, count) : (ws_estimate){0};
}

/* Two kinds of call may take turns in a timer, as a model and its loss do in `train/forward`. */
static ws_estimate usual_seconds(const ws_timer_stats *timer, ws_call_phase part) {
    ws_estimate even = usual_among(timer, part, 2, 0);
    ws_estimate odd = usual_among(timer, part, 2, 1);
    double shorter = fmin(even.value, odd.value);
    double error = hypot(even.error, odd.error);
    if (shorter > 0 && fabs(even.value - odd.value) > fmax(shorter, 8 * error))
        return (ws_estimate){(even.value + odd.value) / 2, error / 2};
    return usual_among(timer, part, 1, 0);
}

static double usual_pause(const ws_timer_stats *timer) {
    double seconds[WS_MOST_SAMPLED_CALLS];
    size_t count = 0;
    for (size_t i = 1; timer && i < timer->sampled_count; i++)
        if (timer->sampled[i].call == timer->sampled[i - 1].call + 1)
            seconds[count++] = (double)(timer->sampled[i].start - timer->sampled[i - 1].end) / 1e9;
    return ws_quantile(seconds, count, 0.5);
}

/* `calls` is scratch, of a value for each rank. */
static bool add_phase(ws_lockstep *lockstep, ws_loop_phase phase, ws_track_class track_class,
                      double *calls) {
    if (!WS_RESERVE(lockstep->phases, lockstep->capacity, lockstep->count + 1) ||
        !(phase.seconds = calloc(lockstep->rank_count, sizeof *phase.seconds)))
        return false;
    size_t present = 0;
    for (size_t rank = 0; rank < lockstep->rank_count; rank++) {
        const ws_timer_stats *timer = ws_summary_timer(lockstep->ranks[rank], phase.node);
        if (is_comparable(timer, track_class)) {
            phase.seconds[rank] = usual_seconds(timer, phase.part);
            calls[present++] = (double)timer->self.calls;
        }
        if (phase.seconds[rank].value > phase.seconds[phase.busiest].value)
            phase.busiest = rank;
    }
    phase.pause = usual_pause(ws_summary_timer(lockstep->ranks[phase.busiest], phase.node));
    phase.is_partial = present < lockstep->rank_count;
    phase.calls = ws_quantile(calls, present, 0.5);
    lockstep->phases[lockstep->count++] = phase;
    return true;
}

static bool add_phases(ws_lockstep *lockstep, const ws_tree *tree, ws_track_class track_class) {
    bool *seen = calloc(tree->count, sizeof *seen);
    double *calls = calloc(lockstep->rank_count, sizeof *calls);
    bool ok = seen && calls;
    for (size_t rank = 0; ok && rank < lockstep->rank_count; rank++) {
        const ws_process_summary *summary = lockstep->ranks[rank];
        for (size_t i = 0;
             i < summary->timer_count && lockstep->count < MOST_NODES * WS_CALL_PHASES; i++) {
            uint32_t node = summary->timers[i].node;
            if (seen[node] || !is_comparable(&summary->timers[i], track_class))
                continue;
            seen[node] = true;
            for (ws_call_phase part = 0; ok && part < WS_CALL_PHASES; part++) {
                uint32_t owner = part == WS_GAP ? tree->nodes[node].parent : node;
                ok = add_phase(lockstep, (ws_loop_phase){node, part, owner}, track_class, calls);
            }
        }
    }
    free(seen);
    free(calls);
    return ok;
}

bool ws_lockstep_make(ws_lockstep *lockstep, const ws_run *run,
                      const ws_process_summary *const *summaries, ws_track_class track_class) {
    *lockstep = (ws_lockstep){.ranks = calloc(run->process_count + 1, sizeof *lockstep->ranks)};
    if (!lockstep->ranks)
        return false;
    gather_ranks(lockstep, run, summaries, track_class);
    if (lockstep->rank_count < 2)
        return true;
    if (!add_phases(lockstep, &run->tree, track_class))
        return false;
    ws_lockstep_find_waits(lockstep);
    return true;
}

void ws_lockstep_free(ws_lockstep *lockstep) {
    for (size_t i = 0; i < lockstep->count; i++)
        free(lockstep->phases[i].seconds);
    free(lockstep->phases);
    free(lockstep->ranks);
}

bool ws_lockstep_waits_in(const ws_lockstep *lockstep, uint32_t node) {
    for (size_t i = 0; i < lockstep->count; i++)
        if (lockstep->phases[i].is_wait && lockstep->phases[i].owner == node)
            return true;
    return false;
}
