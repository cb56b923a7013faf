#include "analysis/sweep.h"

#include <stdlib.h>

static bool open_lane(ws_sweep *sweep, ws_lane *lane) {
    lane->meter = lane == &sweep->host ? ws_meter_open(sweep->process)
                                       : ws_meter_open_gpu(sweep->process, lane->device);
    if (!lane->meter || !WS_RESERVE(lane->accounts, lane->account_capacity, sweep->tree->count))
        return ws_sweep_fail_memory(sweep);
    if (sweep->now > 0)
        ws_meter_set(lane->meter, sweep->now, lane->joules);
    return true;
}

bool ws_ledger_begin(ws_sweep *sweep) {
    const ws_process *process = sweep->process;
    bool whole = ws_is_metered_throughout(process);
    sweep->no_joules = whole ? 0 : NAN;
    sweep->least_joules = whole || !process->sources ? 0 : process->joules * 1e-14;
    for (ws_lane *lane = &sweep->host; lane; lane = lane->next)
        if (!open_lane(sweep, lane))
            return false;
    return true;
}

bool ws_ledger_end(ws_sweep *sweep, wattspan_error *error) {
    bool sound = true;
    for (ws_lane *lane = &sweep->host; lane; lane = lane->next) {
        if (lane->meter)
            lane->joules = ws_meter_joules(lane->meter, sweep->now);
        sound &= ws_meter_close(lane->meter, error);
        lane->meter = NULL;
    }
    return sound;
}

void ws_ledger_free(ws_sweep *sweep) {
    free(sweep->host.accounts);
    for (ws_lane *lane = sweep->host.next, *next; lane; lane = next) {
        next = lane->next;
        free(lane->accounts);
        free(lane);
    }
}

/* Unless every GPU that was timed has readings of its own, the GPUs are taken as one. */
static bool gpus_are_told_apart(const ws_process *process) {
    const ws_span_index *index = &process->file->spans;
    for (size_t i = 0; i < index->track_count; i++)
        if (index->tracks[i].device && !ws_meter_has_gpu(process, index->tracks[i].device))
            return false;
    return true;
}

static ws_lane *gpu_lane(ws_sweep *sweep, const char *device) {
    for (ws_lane *lane = sweep->host.next; lane; lane = lane->next)
        if (!lane->device || strcmp(lane->device, device) == 0)
            return lane;
    ws_lane *lane = calloc(1, sizeof *lane);
    if (!lane)
        return NULL;
    lane->device = gpus_are_told_apart(sweep->process) ? device : NULL;
    lane->next = sweep->host.next;
    sweep->host.next = lane;
    return open_lane(sweep, lane) ? lane : NULL;
}

bool ws_ledger_enrol(ws_sweep *sweep, ws_replay *replay) {
    const ws_track *track = &replay->track;
    replay->lane = &sweep->host;
    if (track->kind == WS_TRACK_GPU && !(replay->lane = gpu_lane(sweep, track->device)))
        return ws_sweep_fail_memory(sweep);
    replay->group = track->kind == WS_TRACK_MAIN ? &sweep->main : &replay->lane->group;
    return true;
}

/* Gives the group its part of `joules`, and returns the rest. */
static double grant(ws_group *group, double joules) {
    if (!group->occupied)
        return joules;
    group->claim += group->occupancy > 1 ? joules / group->occupancy : joules;
    return group->occupancy < 1 ? joules * (1 - group->occupancy) : 0;
}

static double read_meter(ws_lane *lane, int64_t time) {
    double before = lane->joules;
    lane->joules = ws_meter_joules(lane->meter, time);
    return lane->joules - before;
}

/* A GPU's energy goes to its streams; what is left to the main thread, then to the other tracks. */
static void advance(ws_sweep *sweep, int64_t time) {
    if (time <= sweep->now)
        return;
    double left = read_meter(&sweep->host, time);
    double occupancy = sweep->main.occupancy + sweep->host.group.occupancy;
    for (ws_lane *lane = sweep->host.next; lane; lane = lane->next) {
        if (!lane->group.occupied)
            continue;
        double drawn = read_meter(lane, time);
        left -= drawn - grant(&lane->group, drawn);
        occupancy += lane->group.occupancy;
    }
    grant(&sweep->host.group, grant(&sweep->main, WS_MAX(left, 0)));
    sweep->timed += (double)(time - sweep->now) * WS_MIN(occupancy, 1);
    sweep->now = time;
}

void ws_ledger_catch_up(ws_sweep *sweep, ws_replay *replay, int64_t time) {
    advance(sweep, time);
    if (replay->folding)
        return;
    ws_stacked *innermost = &replay->stack[replay->depth];
    innermost->self += sweep->now - replay->time;
    innermost->self_joules += replay->group->claim - replay->claim;
    replay->time = sweep->now;
    replay->claim = replay->group->claim;
}

void ws_ledger_occupy(ws_sweep *sweep, ws_replay *replay, bool occupied, double occupancy) {
    ws_group *group = replay->group;
    if (occupied && !group->occupied && replay->lane != &sweep->host)
        read_meter(replay->lane, sweep->now);
    size_t change = (size_t)occupied - (size_t)replay->occupied;
    sweep->occupied += change;
    group->occupied += change;
    group->occupancy = group->occupied ? group->occupancy + occupancy - replay->occupancy : 0;
    replay->occupied = occupied;
    replay->occupancy = occupancy;
}

static void book(ws_account *account, int64_t time, double joules) {
    int64_t elapsed = time - account->since;
    if (elapsed <= 0)
        return;
    double level = account->open ? 1 : WS_MIN(account->folded, 1);
    account->busy += (uint64_t)(account->open ? elapsed : llround((double)elapsed * level));
    account->joules += (joules - account->since_joules) * level;
    account->since = time;
    account->since_joules = joules;
}

void ws_ledger_book(ws_lane *lane, uint32_t node, int64_t time) {
    book(&lane->accounts[node], time, ws_meter_joules(lane->meter, time));
}

static void add_lane(const ws_sweep *sweep, const ws_lane *lane, ws_usage *usage) {
    double joules = ws_meter_joules(lane->meter, sweep->now);
    for (size_t node = 0; node < sweep->tree->count; node++) {
        ws_account account = lane->accounts[node];
        book(&account, sweep->now, joules);
        usage[node].on_gpu |= lane != &sweep->host && account.busy > 0;
        usage[node].self += (double)account.self / 1e9;
        usage[node].busy += (double)account.busy / 1e9;
        usage[node].joules += account.joules;
        usage[node].self_joules += account.self_joules;
    }
}

bool ws_ledger_totals(ws_sweep *sweep, int64_t time, ws_totals *totals) {
    ws_scratch *scratch = sweep->scratch;
    if (!WS_RESERVE(scratch->usage, scratch->usage_capacity, sweep->tree->count))
        return ws_sweep_fail_memory(sweep);
    ws_usage *usage = memset(scratch->usage, 0, sweep->tree->count * sizeof *usage);
    advance(sweep, time);
    for (const ws_lane *lane = &sweep->host; lane; lane = lane->next)
        add_lane(sweep, lane, usage);
    for (size_t i = 0; i < sweep->replay_capacity; i++) {
        ws_replay *replay = sweep->replays[i];
        if (!replay)
            continue;
        ws_ledger_catch_up(sweep, replay, time);
        for (const ws_stacked *span = replay->stack + replay->depth; span > replay->stack; span--) {
            usage[span->node].self += (double)span->self / 1e9;
            usage[span->node].self_joules += span->self_joules;
        }
    }
    *totals = (ws_totals){.nodes = usage,
                          .node_count = sweep->tree->count,
                          .timed = WS_MAX(sweep->timed, 0) / 1e9,
                          .joules = sweep->process->joules,
                          .damaged = sweep->damaged};
    return true;
}
