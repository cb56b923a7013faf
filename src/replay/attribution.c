#include "replay/attribution.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

static bool open_domain(ws_attribution *attribution, ws_energy_domain *domain) {
    domain->curve = domain == &attribution->domains[WS_HOST_DOMAIN]
                        ? ws_energy_curve_open(attribution->process)
                        : ws_energy_curve_open_gpu(attribution->process, domain->device);
    return domain->curve &&
           WS_RESERVE(domain->accounts, domain->account_capacity, attribution->node_count);
}

static ws_energy_domain *add_domain(ws_attribution *attribution) {
    if (!WS_RESERVE(attribution->domains, attribution->domain_capacity,
                    attribution->domain_count + 1))
        return NULL;
    return &attribution->domains[attribution->domain_count++];
}

bool ws_attribution_begin(ws_attribution *attribution, const ws_process *process,
                          size_t node_count) {
    attribution->process = process;
    attribution->node_count = node_count;
    if (!attribution->domain_count && !add_domain(attribution))
        return false;
    for (size_t i = 0; i < attribution->domain_count; i++) {
        ws_energy_domain *domain = &attribution->domains[i];
        if (!open_domain(attribution, domain))
            return false;
        /* A refresh may have changed the past, as when a rank joins a device. */
        if (attribution->paused && attribution->now > 0)
            ws_energy_curve_set(domain->curve, attribution->now, domain->joules);
    }
    return true;
}

bool ws_attribution_end(ws_attribution *attribution, bool resumes, wattspan_error *error) {
    bool ok = true;
    attribution->paused = resumes;
    for (size_t i = 0; i < attribution->domain_count; i++) {
        ws_energy_domain *domain = &attribution->domains[i];
        if (domain->curve && resumes)
            domain->joules = ws_energy_curve_joules(domain->curve, attribution->now);
        ok &= ws_energy_curve_close(domain->curve, error);
        domain->curve = NULL;
    }
    return ok;
}

bool ws_attribution_is_sound(const ws_attribution *attribution) {
    for (size_t i = 0; i < attribution->domain_count; i++)
        if (!ws_energy_curve_is_sound(attribution->domains[i].curve))
            return false;
    return true;
}

bool ws_gpus_are_told_apart(const ws_process *process) {
    const ws_span_index *index = &process->file->spans;
    for (size_t i = 0; i < index->track_count; i++)
        if (index->tracks[i].device && !ws_has_gpu_readings(process, index->tracks[i].device))
            return false;
    return true;
}

bool ws_attribution_add_track(ws_attribution *attribution, const ws_indexed_track *track,
                              ws_track_share *share) {
    *share = (ws_track_share){.domain = WS_HOST_DOMAIN, .is_main = track->kind == WS_TRACK_MAIN};
    if (track->kind != WS_TRACK_GPU)
        return true;
    for (share->domain++; share->domain < attribution->domain_count; share->domain++) {
        const char *device = attribution->domains[share->domain].device;
        if (!device || strcmp(device, track->device) == 0)
            return true;
    }
    ws_energy_domain *domain = add_domain(attribution);
    return domain &&
           (!ws_gpus_are_told_apart(attribution->process) ||
            (domain->device = strdup(track->device))) &&
           open_domain(attribution, domain);
}

static ws_priority_class *class_of(ws_attribution *attribution, const ws_track_share *share) {
    return share->is_main ? &attribution->main : &attribution->domains[share->domain].tracks;
}

/* Gives the class its part of `joules`, and returns the rest. */
static double allot(ws_priority_class *tracks, double joules) {
    if (!tracks->occupied)
        return joules;
    tracks->joules_per_track += tracks->occupancy > 1 ? joules / tracks->occupancy : joules;
    return tracks->occupancy < 1 ? joules * (1 - tracks->occupancy) : 0;
}

/* Moves a running total from `since` on to `time`, and returns its growth. */
static double read_curve(ws_energy_curve *curve, int64_t since, double *joules, int64_t time) {
    const ws_slope *slope = ws_energy_curve_slope(curve, time);
    double drawn = ws_slope_joules_since(slope, since, *joules, time);
    *joules = ws_slope_joules(slope, time);
    return drawn;
}

void ws_attribution_advance(ws_attribution *attribution, int64_t time) {
    int64_t before = attribution->now;
    if (time <= before)
        return;
    ws_energy_domain *host = &attribution->domains[WS_HOST_DOMAIN];
    double left = read_curve(host->curve, before, &host->joules, time);
    double occupancy = attribution->main.occupancy + host->tracks.occupancy;
    double on_gpus = 0;
    for (ws_energy_domain *gpu = host + 1; gpu < host + attribution->domain_count; gpu++) {
        if (!gpu->tracks.occupied)
            continue;
        double drawn = read_curve(gpu->curve, before, &gpu->joules, time);
        left -= drawn - allot(&gpu->tracks, drawn);
        occupancy += gpu->tracks.occupancy;
        on_gpus += gpu->tracks.occupancy;
    }
    if (on_gpus > 0)
        attribution->gpu_busy +=
            on_gpus >= 1 ? time - before : (int64_t)((double)(time - before) * on_gpus);
    allot(&host->tracks, allot(&attribution->main, WS_MAX(left, 0)));
    if (occupancy >= 1)
        attribution->timed += time - before;
    else
        attribution->partly_timed += (double)(time - before) * occupancy;
    attribution->now = time;
}

ws_self ws_attribution_take(ws_attribution *attribution, ws_track_share *share) {
    ws_priority_class *tracks = class_of(attribution, share);
    ws_self taken = {attribution->now - share->time,
                     tracks->joules_per_track - share->joules_per_track};
    /* While no other track counts from the running total, it restarts, which keeps its digits. */
    if (tracks->occupied == share->occupied) {
        tracks->joules_per_track = 0;
        tracks->occupancy = share->occupancy;
    }
    share->time = attribution->now;
    share->joules_per_track = tracks->joules_per_track;
    return taken;
}

void ws_attribution_occupy(ws_attribution *attribution, ws_track_share *share, bool occupied,
                           double occupancy) {
    ws_priority_class *tracks = class_of(attribution, share);
    ws_energy_domain *domain = &attribution->domains[share->domain];
    if (occupied && !tracks->occupied && share->domain != WS_HOST_DOMAIN)
        domain->joules = ws_energy_curve_joules(domain->curve, attribution->now);
    size_t change = (size_t)occupied - (size_t)share->occupied;
    attribution->occupied += change;
    tracks->occupied += change;
    assert(tracks->occupied <= attribution->occupied);
    tracks->occupancy =
        tracks->occupied == occupied ? occupancy : tracks->occupancy + occupancy - share->occupancy;
    share->occupied = occupied;
    share->occupancy = occupancy;
}

/* Adds the account's busy time and joules up to `time`. */
static void accumulate(const ws_attribution *attribution, ws_account *account,
                       ws_energy_curve *curve, int64_t time) {
    int64_t elapsed = time - account->since;
    if (elapsed < 0)
        return;
    double drawn = read_curve(curve, account->since, &account->since_joules, time);
    int64_t beside_gpu = attribution->gpu_busy - account->since_gpu_busy;
    account->since = time;
    account->joules_per_call += drawn / WS_MAX((double)account->open + account->folded, 1);
    account->since_gpu_busy = attribution->gpu_busy;
    if (account->open) {
        account->busy += (uint64_t)elapsed;
        account->beside_gpu += (uint64_t)beside_gpu;
        account->joules += drawn;
    } else if (account->folded > 0) {
        double level = WS_MIN(account->folded, 1);
        account->busy += (uint64_t)llround((double)elapsed * level);
        account->beside_gpu += (uint64_t)llround((double)beside_gpu * level);
        account->joules += drawn * level;
    }
}

static ws_account *account_of(ws_attribution *attribution, const ws_track_share *share,
                              uint32_t node) {
    assert(node < attribution->node_count);
    return &attribution->domains[share->domain].accounts[node];
}

void ws_attribution_open(ws_attribution *attribution, const ws_track_share *share, uint32_t node) {
    ws_account *account = account_of(attribution, share, node);
    accumulate(attribution, account, ws_curve_of(attribution, share), attribution->now);
    account->open++;
}

void ws_attribution_close(ws_attribution *attribution, const ws_track_share *share, uint32_t node,
                          int64_t time) {
    ws_account *account = account_of(attribution, share, node);
    assert(account->open > 0 && time <= attribution->now);
    accumulate(attribution, account, ws_curve_of(attribution, share), time);
    account->open--;
}

void ws_attribution_give_up(ws_attribution *attribution, const ws_track_share *share,
                            uint32_t node) {
    ws_account *account = account_of(attribution, share, node);
    assert(account->open > 0);
    if (--account->open == 0) {
        account->since = attribution->now;
        account->since_gpu_busy = attribution->gpu_busy;
        account->since_joules =
            ws_energy_curve_joules(ws_curve_of(attribution, share), attribution->now);
    }
}

void ws_attribution_change_folded(ws_attribution *attribution, const ws_track_share *share,
                                  uint32_t node, double change) {
    ws_account *account = account_of(attribution, share, node);
    accumulate(attribution, account, ws_curve_of(attribution, share), attribution->now);
    account->folded = account->folded + change > 1e-12 ? account->folded + change : 0;
}

void ws_attribution_add_self(ws_attribution *attribution, const ws_track_share *share,
                             uint32_t node, ws_self self) {
    ws_account *account = account_of(attribution, share, node);
    account->self += (uint64_t)self.time;
    account->self_joules += self.joules;
}

void ws_attribution_untime(ws_attribution *attribution, int64_t time) {
    attribution->timed = WS_MAX(attribution->timed - time, -WS_LONGEST_RUN);
}

double ws_attribution_joules_per_call(const ws_attribution *attribution,
                                      const ws_track_share *share, uint32_t node, int64_t time) {
    ws_account account = attribution->domains[share->domain].accounts[node];
    if (time > account.since)
        accumulate(attribution, &account, ws_curve_of(attribution, share), time);
    return account.joules_per_call;
}

/* The host's sides of GPU-timed spans are given up, but where they overlap they leave time in the
 * host's account, which the GPU's has too. */
static bool is_only_on_gpus(const ws_attribution *attribution, uint32_t node) {
    bool on_gpu = false;
    for (size_t i = WS_HOST_DOMAIN + 1; i < attribution->domain_count; i++)
        on_gpu |= attribution->domains[i].accounts[node].busy > 0;
    return on_gpu && attribution->domains[WS_HOST_DOMAIN].accounts[node].self == 0;
}

ws_usage ws_attribution_usage(const ws_attribution *attribution, uint32_t node) {
    ws_usage usage = {0};
    size_t first = is_only_on_gpus(attribution, node) ? WS_HOST_DOMAIN + 1 : WS_HOST_DOMAIN;
    for (size_t i = first; i < attribution->domain_count; i++) {
        ws_account account = attribution->domains[i].accounts[node];
        if (account.open || account.folded > 0)
            accumulate(attribution, &account, attribution->domains[i].curve, attribution->now);
        usage.on_gpu |= i != WS_HOST_DOMAIN && account.busy > 0;
        usage.self += (double)account.self / 1e9;
        usage.busy += (double)account.busy / 1e9;
        usage.beside_gpu += (double)WS_MIN(account.beside_gpu, account.busy) / 1e9;
        usage.joules += account.joules;
        usage.self_joules += account.self_joules;
    }
    return usage;
}

double ws_attribution_timed_seconds(const ws_attribution *attribution) {
    return fmax((double)attribution->timed + attribution->partly_timed, 0) / 1e9;
}

static void transfer_domain(ws_transfer *transfer, void *item) {
    ws_energy_domain *domain = item;
    if (transfer->mode == WS_TRANSFER_LOAD)
        domain->curve = NULL;
    ws_transfer_text(transfer, &domain->device);
    WS_TRANSFER_ARRAY(transfer, domain->accounts, domain->account_capacity,
                      domain->account_capacity, NULL);
}

void ws_attribution_transfer(ws_transfer *transfer, ws_attribution *attribution) {
    WS_TRANSFER_ARRAY(transfer, attribution->domains, attribution->domain_count,
                      attribution->domain_capacity, transfer_domain);
}
