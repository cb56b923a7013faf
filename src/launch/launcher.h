/* What started this process, as which rank, and what it has in common with the other ranks.
 * docs/clusters.md lists the launchers. */
#pragma once

#include "launch/ancestors.h"

/* What the ranks of one launch have in common, by which they find the same run. */
typedef enum ws_rendezvous_kind {
    WS_ALONE,          /* no other rank is known */
    WS_BY_PROCESS,     /* the ranks have one launcher process: local_key */
    WS_BY_UNIQUE_ID,   /* shared_key names this launch only */
    WS_BY_REUSABLE_ID, /* an earlier launch may have had the same shared_key */
} ws_rendezvous_kind;

/* Why ranks that are given no run id may not meet in one run. */
typedef enum ws_rendezvous_warning {
    WS_NO_RENDEZVOUS_WARNING,
    WS_HOSTS_APART,       /* each host records a run of its own */
    WS_MAYBE_APART,       /* the launcher does not say, and this rank may be its host's first */
    WS_MATCHED_BY_ADDRESS /* only the master's address and the time tie the hosts together */
} ws_rendezvous_warning;

typedef struct ws_launch {
    int rank;
    int world_size; /* 0 if unknown */
    /* The launcher gives only a rank within the host. `rank` is the highest that it could be. */
    bool rank_unknown;
    ws_rendezvous_kind rendezvous;
    bool one_host;      /* all ranks are known to be on this host */
    bool other_hosts;   /* some ranks are known to be on other hosts */
    bool elastic;       /* the launcher starts its ranks again after a failure */
    bool by_script;     /* a script set the variables, and may start job after job */
    bool moves_workers; /* the launcher may run its ranks in a temporary folder of their host */
    uint64_t restart;
    char label[48]; /* begins a default run id; empty for the launcher's start time */
    char job[256];  /* begins shared_key, and stays the same over restarts; or empty */
    char shared_key[768];
    char local_key[160];
    ws_rendezvous_warning warning;
    ws_host host;
    ws_ancestry ancestry;
    size_t depth; /* of the launcher in `ancestry`; 0 for this process */
} ws_launch;

/* `restart` holds the scheduler's requeues above the launcher's restarts. */
static inline uint64_t ws_requeues(uint64_t restart) { return restart >> 32; }

void ws_launch_detect(const wattspan_options *options, ws_launch *launch);

/* Resets the launch to that of a lone process: rank 0 of 1. */
void ws_launch_leave(ws_launch *launch);
