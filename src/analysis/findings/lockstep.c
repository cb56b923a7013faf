#include "analysis/findings/lockstep.h"

#include <stdlib.h>

enum { FEWEST_LAPS = 6, MOST_NODES = 512 };

static bool is_comparable(const ws_timer_watch *timer, ws_track_class track_class) {
    return timer && timer->track_class == track_class && timer->lap_count >= FEWEST_LAPS;
}

static bool has_laps(const ws_watch *watch, ws_track_class track_class) {
    for (size_t i = 0; i < watch->timer_count; i++)
        if (is_comparable(&watch->timers[i], track_class))
            return true;
    return false;
}

static void gather_ranks(ws_lockstep *lockstep, const ws_run *run, const ws_watch *const *watches,
                         ws_track_class track_class) {
    const ws_process *longest = NULL;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->is_rank && (!longest || process->end > longest->end))
            longest = process;
    }
    for (size_t i = 0; longest && i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->is_rank && process->attempt == longest->attempt &&
            has_laps(watches[i], track_class))
            lockstep->ranks[lockstep->rank_count++] = watches[i];
    }
}

static ws_estimate usual_seconds(const ws_timer_watch *timer, ws_call_phase part) {
    double seconds[WS_MOST_LAPS];
    for (size_t i = 0; i < timer->lap_count; i++)
        seconds[i] = (double)timer->laps[i].parts[part] / 1e9;
    return ws_middle_mean(seconds, timer->lap_count);
}

static double usual_pause(const ws_timer_watch *timer) {
    double seconds[WS_MOST_LAPS];
    size_t count = 0;
    for (size_t i = 1; timer && i < timer->lap_count; i++)
        if (timer->laps[i].call == timer->laps[i - 1].call + 1)
            seconds[count++] = (double)(timer->laps[i].start - timer->laps[i - 1].end) / 1e9;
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
        const ws_timer_watch *timer = ws_watch_timer(lockstep->ranks[rank], phase.node);
        if (is_comparable(timer, track_class)) {
            phase.seconds[rank] = usual_seconds(timer, phase.part);
            calls[present++] = (double)timer->self.calls;
        }
        if (phase.seconds[rank].value > phase.seconds[phase.busiest].value)
            phase.busiest = rank;
    }
    phase.pause = usual_pause(ws_watch_timer(lockstep->ranks[phase.busiest], phase.node));
    phase.calls = ws_quantile(calls, present, 0.5);
    lockstep->phases[lockstep->count++] = phase;
    return true;
}

static bool add_phases(ws_lockstep *lockstep, const ws_tree *tree, ws_track_class track_class) {
    bool *seen = calloc(tree->count, sizeof *seen);
    double *calls = calloc(lockstep->rank_count, sizeof *calls);
    bool ok = seen && calls;
    for (size_t rank = 0; ok && rank < lockstep->rank_count; rank++) {
        const ws_watch *watch = lockstep->ranks[rank];
        for (size_t i = 0; i < watch->timer_count && lockstep->count < MOST_NODES * WS_CALL_PHASES;
             i++) {
            uint32_t node = watch->timers[i].node;
            if (seen[node] || !is_comparable(&watch->timers[i], track_class))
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

bool ws_lockstep_make(ws_lockstep *lockstep, const ws_run *run, const ws_watch *const *watches,
                      ws_track_class track_class) {
    *lockstep = (ws_lockstep){.ranks = calloc(run->process_count + 1, sizeof *lockstep->ranks)};
    if (!lockstep->ranks)
        return false;
    gather_ranks(lockstep, run, watches, track_class);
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
