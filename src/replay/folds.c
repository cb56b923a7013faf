/* A fold says how much of its range each place took, not when. So each gets that fraction of
 * whatever the range had. */
#include "replay/sweep.h"

#include <stdlib.h>

static int64_t range_of(const ws_replay *replay) {
    return replay->reader.at.time - replay->fold_start;
}

static double fraction(const ws_replay *replay, int64_t time) {
    return time > 0 ? (double)time / (double)range_of(replay) : 0;
}

/* Leaves the reader before the entries, which the fold's end reads again with their histograms. */
static double read_entries(ws_sweep *sweep, ws_replay *replay, uint64_t count) {
    ws_spans_reader reader = replay->reader;
    int64_t room = range_of(replay);
    for (replay->folded_count = 0; replay->folded_count < count;) {
        ws_fold_entry entry = ws_spans_get_fold_entry(&reader, NULL);
        if (reader.bytes.failed)
            break;
        if (!WS_RESERVE(replay->folded, replay->folded_capacity, replay->folded_count + 1)) {
            ws_sweep_fail_memory(sweep);
            break;
        }
        entry.self = WS_MIN(entry.self, room);
        entry.busy = WS_MIN(entry.busy, range_of(replay));
        room -= entry.self;
        replay->folded[replay->folded_count++] =
            (ws_folded){.entry = entry,
                        .node = ws_file_node(sweep->process->file, entry.place),
                        .id = entry.calls ? ++replay->fold_id : 0};
    }
    replay->reader.bytes.failed |= reader.bytes.failed;
    return fraction(replay, range_of(replay) - room);
}

static void mark_busy(ws_sweep *sweep, ws_replay *replay, double sign) {
    for (size_t i = 0; i < replay->folded_count; i++) {
        const ws_folded *folded = &replay->folded[i];
        ws_ledger_book(replay->domain, folded->node, sweep->now);
        double *level = &replay->domain->accounts[folded->node].folded;
        *level += sign * fraction(replay, folded->entry.busy);
        *level = *level > 1e-12 ? *level : 0;
    }
}

void ws_fold_begin(ws_sweep *sweep, ws_replay *replay, const ws_operation *operation) {
    replay->fold_start = operation->fold.start;
    ws_ledger_catch_up(sweep, replay, replay->fold_start);
    double occupancy = read_entries(sweep, replay, operation->fold.entry_count);
    for (size_t i = 1; i <= replay->depth; i++) {
        ws_ledger_book(replay->domain, replay->stack[i].node, sweep->now);
        replay->domain->accounts[replay->stack[i].node].open--;
    }
    mark_busy(sweep, replay, 1);
    ws_ledger_occupy(sweep, replay, true, occupancy);
    replay->folding = true;
}

static ws_folded *entry_at(const ws_sweep *sweep, const ws_replay *replay, uint32_t node) {
    uint32_t entry = sweep->scratch->slots[node].entry;
    bool found = entry < replay->folded_count && replay->folded[entry].node == node;
    return found ? &replay->folded[entry] : NULL;
}

static ws_stacked *open_at(const ws_sweep *sweep, const ws_replay *replay, uint32_t node) {
    uint32_t depth = sweep->scratch->slots[node].depth;
    bool found = depth && depth <= replay->depth && replay->stack[depth].node == node;
    return found ? &replay->stack[depth] : NULL;
}

void ws_fold_absorb(ws_sweep *sweep, ws_replay *replay, const ws_stacked *span) {
    ws_account *account = &replay->domain->accounts[span->node];
    account->self += (uint64_t)span->self;
    account->self_joules += span->self_joules;
    free(span->metadata);
    ws_folded *folded = entry_at(sweep, replay, span->node);
    if (!folded || span->start > replay->fold_start)
        return;
    folded->earlier = WS_MIN(folded->earlier + replay->fold_start - span->start, WS_LONGEST_RUN);
    folded->earlier_self = WS_MIN(folded->earlier_self + span->self, WS_LONGEST_RUN);
    folded->earlier_joules +=
        ws_energy_curve_joules(replay->domain->curve, replay->fold_start) - span->start_joules;
}

static uint64_t parent_id_of(const ws_sweep *sweep, const ws_replay *replay, uint32_t node) {
    uint32_t parent = sweep->tree->nodes[node].parent;
    const ws_folded *folded = entry_at(sweep, replay, parent);
    const ws_stacked *open = open_at(sweep, replay, parent);
    return folded && folded->id ? folded->id : open ? open->id : 0;
}

static void deliver_entry(ws_sweep *sweep, ws_replay *replay, const ws_folded *folded,
                          const ws_histogram *durations) {
    ws_energy_curve *curve = replay->domain->curve;
    ws_fold fold = {replay->reader.at.time, folded->entry.dropped, durations};
    double drawn = -ws_energy_curve_joules(curve, replay->fold_start);
    drawn += ws_energy_curve_joules(curve, fold.end);
    int64_t inside = range_of(replay) ? folded->entry.total - folded->earlier : 0;
    *ws_next_span(sweep->delivery) = (ws_span){
        .node = folded->node,
        .kind = WS_SPAN_FOLD,
        .start = replay->fold_start,
        .duration = folded->entry.total,
        .self = folded->entry.self + folded->earlier_self,
        .step = replay->reader.at.step,
        .calls = folded->entry.calls,
        .joules = ws_known_joules(sweep, folded->earlier_joules + drawn * fraction(replay, inside)),
        .id = folded->id,
        .parent_id = parent_id_of(sweep, replay, folded->node),
        .track = &replay->track,
        .fold = &fold};
    ws_deliver(sweep->delivery);
}

/* A place with no calls in the fold has a span that is still open, and that keeps the time. */
static void credit(ws_sweep *sweep, ws_replay *replay, const ws_folded *folded, double claim) {
    double joules = claim * fraction(replay, folded->entry.self);
    ws_stacked *open = folded->entry.calls ? NULL : open_at(sweep, replay, folded->node);
    if (open) {
        open->self = WS_MIN(open->self + folded->entry.self, WS_LONGEST_RUN);
        open->self_joules += joules;
    } else {
        replay->domain->accounts[folded->node].self += (uint64_t)folded->entry.self;
        replay->domain->accounts[folded->node].self_joules += joules;
    }
}

void ws_fold_end(ws_sweep *sweep, ws_replay *replay) {
    ws_fold_slot *slots = sweep->scratch->slots;
    ws_ledger_catch_up(sweep, replay, replay->reader.at.time);
    double claim = replay->group->claim - replay->claim;
    mark_busy(sweep, replay, -1);
    ws_spans_reader entries = replay->reader;
    for (uint32_t i = 0; i < replay->folded_count; i++) {
        ws_spans_get_fold_entry(&replay->reader, NULL);
        slots[replay->folded[i].node].entry = i;
    }
    ws_replay_restate(sweep, replay);
    replay->folding = false;
    replay->time = sweep->now;
    replay->claim = replay->group->claim;
    replay->last_operation = replay->reader.at.time;
    for (uint32_t depth = 1; depth <= replay->depth; depth++)
        slots[replay->stack[depth].node].depth = depth;
    for (size_t i = 0; i < replay->folded_count; i++) {
        ws_histogram durations = {0};
        ws_spans_get_fold_entry(&entries, &durations);
        credit(sweep, replay, &replay->folded[i], claim);
        if (replay->folded[i].entry.calls)
            deliver_entry(sweep, replay, &replay->folded[i], &durations);
        ws_histogram_free(&durations);
    }
}
