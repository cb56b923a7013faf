#include "analysis/findings/lockstep.h"

#include <stdlib.h>

enum { FEWEST_LAPS = 6, MOST_NODES = 512 };

static bool is_comparable(const ws_timer_watch *timer, ws_lane lane) {
    return timer && timer->lane == lane && timer->lap_count >= FEWEST_LAPS;
}

static bool has_laps(const ws_watch *watch, ws_lane lane) {
    for (size_t i = 0; i < watch->timer_count; i++)
        if (is_comparable(&watch->timers[i], lane))
            return true;
    return false;
}

static void gather_ranks(ws_lockstep *lockstep, const ws_run *run, const ws_watch *const *watches,
                         ws_lane lane) {
    const ws_process *longest = NULL;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->is_rank && (!longest || process->end > longest->end))
            longest = process;
    }
    for (size_t i = 0; longest && i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->is_rank && process->attempt == longest->attempt && has_laps(watches[i], lane))
            lockstep->ranks[lockstep->rank_count++] = watches[i];
    }
}

static ws_estimate usual_seconds(const ws_timer_watch *timer, ws_part part) {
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
static bool add_stretch(ws_lockstep *lockstep, ws_stretch stretch, ws_lane lane, double *calls) {
    if (!WS_RESERVE(lockstep->stretches, lockstep->capacity, lockstep->count + 1) ||
        !(stretch.seconds = calloc(lockstep->rank_count, sizeof *stretch.seconds)))
        return false;
    size_t present = 0;
    for (size_t rank = 0; rank < lockstep->rank_count; rank++) {
        const ws_timer_watch *timer = ws_watch_timer(lockstep->ranks[rank], stretch.node);
        if (is_comparable(timer, lane)) {
            stretch.seconds[rank] = usual_seconds(timer, stretch.part);
            calls[present++] = (double)timer->self.calls;
        }
        if (stretch.seconds[rank].value > stretch.seconds[stretch.busiest].value)
            stretch.busiest = rank;
    }
    stretch.pause = usual_pause(ws_watch_timer(lockstep->ranks[stretch.busiest], stretch.node));
    stretch.calls = ws_quantile(calls, present, 0.5);
    lockstep->stretches[lockstep->count++] = stretch;
    return true;
}

static bool add_stretches(ws_lockstep *lockstep, const ws_tree *tree, ws_lane lane) {
    bool *seen = calloc(tree->count, sizeof *seen);
    double *calls = calloc(lockstep->rank_count, sizeof *calls);
    bool ok = seen && calls;
    for (size_t rank = 0; ok && rank < lockstep->rank_count; rank++) {
        const ws_watch *watch = lockstep->ranks[rank];
        for (size_t i = 0; i < watch->timer_count && lockstep->count < MOST_NODES * WS_PARTS; i++) {
            uint32_t node = watch->timers[i].node;
            if (seen[node] || !is_comparable(&watch->timers[i], lane))
                continue;
            seen[node] = true;
            for (ws_part part = 0; ok && part < WS_PARTS; part++) {
                uint32_t owner = part == WS_GAP ? tree->nodes[node].parent : node;
                ok = add_stretch(lockstep, (ws_stretch){node, part, owner}, lane, calls);
            }
        }
    }
    free(seen);
    free(calls);
    return ok;
}

bool ws_lockstep_make(ws_lockstep *lockstep, const ws_run *run, const ws_watch *const *watches,
                      ws_lane lane) {
    *lockstep = (ws_lockstep){.ranks = calloc(run->process_count + 1, sizeof *lockstep->ranks)};
    if (!lockstep->ranks)
        return false;
    gather_ranks(lockstep, run, watches, lane);
    if (lockstep->rank_count < 2)
        return true;
    if (!add_stretches(lockstep, &run->tree, lane))
        return false;
    ws_lockstep_find_waits(lockstep);
    return true;
}

void ws_lockstep_free(ws_lockstep *lockstep) {
    for (size_t i = 0; i < lockstep->count; i++)
        free(lockstep->stretches[i].seconds);
    free(lockstep->stretches);
    free(lockstep->ranks);
}

bool ws_lockstep_waits_in(const ws_lockstep *lockstep, uint32_t node) {
    for (size_t i = 0; i < lockstep->count; i++)
        if (lockstep->stretches[i].is_wait && lockstep->stretches[i].owner == node)
            return true;
    return false;
}
