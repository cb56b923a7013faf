/* Divides each instant's time and energy among the spans that are open then. A GPU's energy goes to
 * its streams that have a span open; what is left goes to the main thread if it has one open, and
 * else in equal parts to the other tracks that do. On a track it goes to the innermost span.
 *
 * Only this header and attribution.c write accounts or the timed total. Times are nanoseconds. */
#pragma once

#include "energy/energy_curve.h"
#include "stats/timer_stats.h"

/* Time as the innermost span, and the joules of that time. */
typedef struct ws_self {
    int64_t time;
    double joules;
} ws_self;

/* One node, on the host or on one GPU. `busy` and `joules` count each instant once. */
typedef struct ws_account {
    size_t open;   /* spans */
    double folded; /* the busy fractions of the folds in progress */
    int64_t since; /* what came before is in `busy` and `joules` */
    double since_joules;
    uint64_t busy;
    double joules;
    uint64_t self;
    double self_joules;
    double joules_per_call; /* a running total for a call that is always open. The fast path leaves
                               it out */
    int64_t since_gpu_busy; /* the attribution's `gpu_busy` at `since` */
    uint64_t beside_gpu;
} ws_account;

/* Tracks that have an equal claim to energy. */
typedef struct ws_priority_class {
    size_t occupied;         /* tracks with a span open or a fold in progress */
    double occupancy;        /* the same, with a fold as its busy fraction */
    double joules_per_track; /* a running total for a track that is always occupied */
} ws_priority_class;

/* The host, or a GPU. */
typedef struct ws_energy_domain {
    char *device; /* of a GPU; NULL for the host, and for all GPUs as one */
    ws_energy_curve *curve;
    double joules;            /* the curve's at `now`; of a GPU, only while it is occupied */
    ws_priority_class tracks; /* on the host, all but the main thread's */
    ws_account *accounts;     /* by node */
    size_t account_capacity;
} ws_energy_domain;

enum { WS_HOST_DOMAIN };

/* One track's standing. */
typedef struct ws_track_share {
    uint32_t domain;
    bool is_main;
    bool occupied;
    double occupancy;
    int64_t time; /* it has taken its time and joules up to here */
    double joules_per_track;
} ws_track_share;

/* Zeroed is at a process's start. */
typedef struct ws_attribution {
    const ws_process *process;
    size_t node_count;
    int64_t now;
    int64_t timed;       /* with some track fully occupied */
    double partly_timed; /* the busy part of the time that had only folds */
    int64_t gpu_busy;    /* with a span open on some GPU */
    ws_priority_class main;
    size_t occupied;           /* tracks, in all classes */
    ws_energy_domain *domains; /* the host first */
    size_t domain_count;
    size_t domain_capacity;
    bool paused; /* by ws_attribution_end */
} ws_attribution;

/* The two enclose each round of a replay, as a refresh replaces what the curves read. The first
 * fails for want of memory, and the second if a file could not be read. Call the second even if the
 * first failed. */
bool ws_attribution_begin(ws_attribution *attribution, const ws_process *process,
                          size_t node_count);
bool ws_attribution_end(ws_attribution *attribution, bool resumes, wattspan_error *error);

/* False if ws_attribution_end is going to fail. */
bool ws_attribution_is_sound(const ws_attribution *attribution);

/* False if out of memory. */
bool ws_attribution_add_track(ws_attribution *attribution, const ws_indexed_track *track,
                              ws_track_share *share);

/* If not, all the process's GPUs are one domain. */
bool ws_gpus_are_told_apart(const ws_process *process);

/* Moves `now` on to `time`, unless it is past that. */
void ws_attribution_advance(ws_attribution *attribution, int64_t time);

/* The time since the track's last take, and the joules that it had if occupied throughout. */
ws_self ws_attribution_take(ws_attribution *attribution, ws_track_share *share);

/* From `now` on. */
void ws_attribution_occupy(ws_attribution *attribution, ws_track_share *share, bool occupied,
                           double occupancy);

/* A span of the node is open from `now`; was open until `time`; or is given up. The time of one
 * that is given up counts only as far as another span of the node was open too. */
void ws_attribution_open(ws_attribution *attribution, const ws_track_share *share, uint32_t node);
void ws_attribution_close(ws_attribution *attribution, const ws_track_share *share, uint32_t node,
                          int64_t time);
void ws_attribution_give_up(ws_attribution *attribution, const ws_track_share *share,
                            uint32_t node);

/* From `now` on, a fold keeps the node busy for `change` more of the time. */
void ws_attribution_change_folded(ws_attribution *attribution, const ws_track_share *share,
                                  uint32_t node, double change);

void ws_attribution_add_self(ws_attribution *attribution, const ws_track_share *share,
                             uint32_t node, ws_self self);

/* Takes back time that turns out to have been in no span. */
void ws_attribution_untime(ws_attribution *attribution, int64_t time);

/* The account's, up to `time`, or to the latest change of its open spans if that is later. */
double ws_attribution_joules_per_call(const ws_attribution *attribution,
                                      const ws_track_share *share, uint32_t node, int64_t time);

/* These two are up to `now`. The usage lacks the self time of spans that are open. */
ws_usage ws_attribution_usage(const ws_attribution *attribution, uint32_t node);
double ws_attribution_timed_seconds(const ws_attribution *attribution);

void ws_attribution_transfer(ws_transfer *transfer, ws_attribution *attribution);

static inline ws_energy_curve *ws_curve_of(const ws_attribution *attribution,
                                           const ws_track_share *share) {
    return attribution->domains[share->domain].curve;
}

/* The same rules for a host track while no other track is occupied, to be kept in registers. Each
 * step does the same arithmetic as its general twin, so the results are equal to the last bit. */
typedef struct ws_sole_track {
    ws_energy_curve *curve;
    ws_account *accounts;
    const ws_slope *slope; /* at `now` */
    int64_t now;
    int64_t gpu_busy;
} ws_sole_track;

static inline bool ws_is_sole_track(const ws_attribution *attribution,
                                    const ws_track_share *share) {
    return share->domain == WS_HOST_DOMAIN && attribution->occupied == share->occupied;
}

static inline ws_sole_track ws_sole_begin(const ws_attribution *attribution) {
    const ws_energy_domain *host = &attribution->domains[WS_HOST_DOMAIN];
    return (ws_sole_track){host->curve, host->accounts,
                           ws_energy_curve_slope(host->curve, attribution->now), attribution->now,
                           attribution->gpu_busy};
}

/* Moves on to `time`, and returns the joules since the time before. */
WS_INLINE double ws_sole_advance(ws_sole_track *sole, int64_t time) {
    int64_t before = sole->now;
    sole->now = time;
    if (time < sole->slope->to)
        return sole->slope->per_nanosecond * (double)(time - before);
    double joules_before = ws_slope_joules(sole->slope, before);
    sole->slope = ws_energy_curve_slope(sole->curve, time);
    return ws_slope_joules_since(sole->slope, before, joules_before, time);
}

WS_INLINE size_t ws_sole_open_spans(const ws_sole_track *sole, uint32_t node) {
    return sole->accounts[node].open;
}

/* For a node with no span open. Returns the curve's joules. */
WS_INLINE double ws_sole_open(ws_sole_track *sole, uint32_t node) {
    ws_account *account = &sole->accounts[node];
    account->open = 1;
    account->since = sole->now;
    account->since_gpu_busy = sole->gpu_busy;
    return account->since_joules = ws_slope_joules(sole->slope, sole->now);
}

/* For a node with one span open. */
WS_INLINE void ws_sole_close(ws_sole_track *sole, uint32_t node, ws_self self) {
    ws_account *account = &sole->accounts[node];
    account->open = 0;
    account->busy += (uint64_t)(sole->now - account->since);
    account->joules +=
        ws_slope_joules_since(sole->slope, account->since, account->since_joules, sole->now);
    account->beside_gpu += (uint64_t)(sole->gpu_busy - account->since_gpu_busy);
    account->self += (uint64_t)self.time;
    account->self_joules += self.joules;
}

/* The two at once, for a span with no children, of a node with no span open. */
WS_INLINE void ws_sole_add_leaf(ws_sole_track *sole, uint32_t node, ws_self self) {
    ws_account *account = &sole->accounts[node];
    account->busy += (uint64_t)self.time;
    account->joules += self.joules;
    account->self += (uint64_t)self.time;
    account->self_joules += self.joules;
}

/* `untimed` is the time since the beginning in which the track had no span open. */
static inline void ws_sole_end(const ws_sole_track *sole, ws_attribution *attribution,
                               ws_track_share *share, int64_t untimed) {
    if (sole->now > attribution->now)
        attribution->domains[WS_HOST_DOMAIN].joules = ws_slope_joules(sole->slope, sole->now);
    attribution->timed += sole->now - attribution->now - untimed;
    attribution->now = share->time = sole->now;
}
