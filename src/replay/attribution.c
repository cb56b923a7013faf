#include "replay/sweep.h"

#include <stdlib.h>

static bool open_lane(ws_sweep *sweep, ws_energy_domain *domain) {
    domain->curve = domain == &sweep->host
                        ? ws_energy_curve_open(sweep->process)
                        : ws_energy_curve_open_gpu(sweep->process, domain->device);
    if (!domain->curve ||
        !WS_RESERVE(domain->accounts, domain->account_capacity, sweep->tree->count))
        return ws_sweep_fail_memory(sweep);
    if (sweep->now > 0)
        ws_energy_curve_set(domain->curve, sweep->now, domain->joules);
    return true;
}

bool ws_ledger_begin(ws_sweep *sweep) {
    const ws_process *process = sweep->process;
    bool metered = ws_is_metered_throughout(process);
    sweep->no_joules = metered ? 0 : NAN;
    sweep->least_joules = metered || !process->sources ? 0 : process->joules * 1e-14;
    for (ws_energy_domain *domain = &sweep->host; domain; domain = domain->next)
        if (!open_lane(sweep, domain))
            return false;
    return true;
}

bool ws_ledger_end(ws_sweep *sweep, wattspan_error *error) {
    bool ok = true;
    for (ws_energy_domain *domain = &sweep->host; domain; domain = domain->next) {
        if (domain->curve)
            domain->joules = ws_energy_curve_joules(domain->curve, sweep->now);
        ok &= ws_energy_curve_close(domain->curve, error);
        domain->curve = NULL;
    }
    return ok;
}

void ws_ledger_free(ws_sweep *sweep) {
    free(sweep->host.accounts);
    for (ws_energy_domain *domain = sweep->host.next, *next; domain; domain = next) {
        next = domain->next;
        free(domain->accounts);
        free(domain);
    }
}

/* Unless every GPU that was timed has readings of its own, the GPUs are taken as one. */
static bool gpus_are_told_apart(const ws_process *process) {
    const ws_span_index *index = &process->file->spans;
    for (size_t i = 0; i < index->track_count; i++)
        if (index->tracks[i].device && !ws_has_gpu_readings(process, index->tracks[i].device))
            return false;
    return true;
}

static ws_energy_domain *gpu_lane(ws_sweep *sweep, const char *device) {
    for (ws_energy_domain *domain = sweep->host.next; domain; domain = domain->next)
        if (!domain->device || strcmp(domain->device, device) == 0)
            return domain;
    ws_energy_domain *domain = calloc(1, sizeof *domain);
    if (!domain)
        return NULL;
    domain->device = gpus_are_told_apart(sweep->process) ? device : NULL;
    domain->next = sweep->host.next;
    sweep->host.next = domain;
    return open_lane(sweep, domain) ? domain : NULL;
}

bool ws_ledger_enrol(ws_sweep *sweep, ws_replay *replay) {
    const ws_track *track = &replay->track;
    replay->domain = &sweep->host;
    if (track->kind == WS_TRACK_GPU && !(replay->domain = gpu_lane(sweep, track->device)))
        return ws_sweep_fail_memory(sweep);
    replay->group = track->kind == WS_TRACK_MAIN ? &sweep->main : &replay->domain->group;
    return true;
}

/* Gives the group its part of `joules`, and returns the rest. */
static double grant(ws_priority_class *group, double joules) {
    if (!group->occupied)
        return joules;
    group->claim += group->occupancy > 1 ? joules / group->occupancy : joules;
    return group->occupancy < 1 ? joules * (1 - group->occupancy) : 0;
}

static double read_curve(ws_energy_domain *domain, int64_t time) {
    double before = domain->joules;
    domain->joules = ws_energy_curve_joules(domain->curve, time);
    return domain->joules - before;
}

/* A GPU's energy goes to its streams; what is left to the main thread, then to the other tracks. */
static void advance(ws_sweep *sweep, int64_t time) {
    if (time <= sweep->now)
        return;
    double left = read_curve(&sweep->host, time);
    double occupancy = sweep->main.occupancy + sweep->host.group.occupancy;
    for (ws_energy_domain *domain = sweep->host.next; domain; domain = domain->next) {
        if (!domain->group.occupied)
            continue;
        double drawn = read_curve(domain, time);
        left -= drawn - grant(&domain->group, drawn);
        occupancy += domain->group.occupancy;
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
    ws_priority_class *group = replay->group;
    if (occupied && !group->occupied && replay->domain != &sweep->host)
        read_curve(replay->domain, sweep->now);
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

void ws_ledger_book(ws_energy_domain *domain, uint32_t node, int64_t time) {
    book(&domain->accounts[node], time, ws_energy_curve_joules(domain->curve, time));
}

static void add_lane(const ws_sweep *sweep, const ws_energy_domain *domain, ws_usage *usage) {
    double joules = ws_energy_curve_joules(domain->curve, sweep->now);
    for (size_t node = 0; node < sweep->tree->count; node++) {
        ws_account account = domain->accounts[node];
        book(&account, sweep->now, joules);
        usage[node].on_gpu |= domain != &sweep->host && account.busy > 0;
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
    for (const ws_energy_domain *domain = &sweep->host; domain; domain = domain->next)
        add_lane(sweep, domain, usage);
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
