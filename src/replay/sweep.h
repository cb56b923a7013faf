/* The inside of a walk: one process's tracks, replayed together in time order.
 *
 * walk.c    reads frames, and picks the track whose turn it is
 * replay.c  applies one track's operations to its open spans
 * alone.c   does the same, faster, in the usual case
 * folds.c   does the same for a fold
 * ledger.c  divides each instant's energy among the tracks that have a span open */
#pragma once

#include "energy/energy_curve.h"
#include "reader/file_index.h"
#include "replay/delivery.h"

#include <math.h>

/* A span's id is its track's number and its serial. Folded rows are numbered apart. */
enum { WS_SERIAL_BITS = 40 };
#define WS_FOLD_SERIAL (UINT64_C(1) << (WS_SERIAL_BITS - 1))

/* One node, on the host or on one GPU. `busy` and `joules` count each instant once. */
typedef struct ws_account {
    size_t open;
    double folded; /* the busy fractions of the folds in progress */
    int64_t since; /* what came before is in `busy` and `joules` */
    double since_joules;
    uint64_t busy;
    uint64_t self;
    double joules;
    double self_joules;
} ws_account;

/* Tracks that have an equal claim to energy. */
typedef struct ws_priority_class {
    size_t occupied;  /* tracks with a span open or a fold in progress */
    double occupancy; /* the same, with a fold as its busy fraction */
    double claim;     /* what a track that was always occupied would have had so far */
} ws_priority_class;

/* The host, or a GPU. The host's group is of the tracks other than the main thread's. */
typedef struct ws_energy_domain {
    const char *device; /* of a GPU; NULL for all of them as one */
    ws_energy_curve *curve;
    double joules; /* the curve's at the sweep's `now`, while the group is occupied */
    ws_priority_class group;
    ws_account *accounts; /* by node */
    size_t account_capacity;
    struct ws_energy_domain *next;
} ws_energy_domain;

typedef struct ws_stacked {
    uint32_t node;
    int64_t start;
    int64_t gap;
    uint64_t id;
    uint64_t parent_id;
    double start_joules;
    int64_t self;
    double self_joules;
    char *metadata;
} ws_stacked;

typedef struct ws_queued {
    struct ws_queued *next;
    uint64_t offset;
    size_t size;
    uint8_t payload[]; /* with room after it to read a whole operation unchecked */
} ws_queued;

typedef struct ws_folded {
    ws_fold_entry entry;
    uint32_t node;
    uint64_t id;
    int64_t earlier; /* of its calls, before the fold */
    int64_t earlier_self;
    double earlier_joules;
} ws_folded;

typedef struct ws_replay {
    ws_track track;
    uint32_t index; /* in the file's index */
    uint64_t id_base;
    uint64_t fold_id;
    ws_energy_domain *domain;
    ws_priority_class *group;
    bool occupied;
    double occupancy;

    ws_stacked *stack; /* from 1; the entry at 0 takes the time with no span open */
    size_t depth;
    size_t stack_capacity;
    int64_t time; /* the innermost span has been given its time and claim up to here */
    double claim;
    int64_t last_operation;
    uint64_t next_serial;
    char *metadata; /* for the next start, as are these three */
    bool linked;
    uint64_t link_serial;
    uint64_t link_parent;

    ws_queued *first; /* being read, if `reading` */
    ws_queued *last;
    bool reading;
    ws_spans_reader reader;
    uint64_t last_offset; /* of the last frame that was begun */
    int64_t next_time;    /* of what it does next; INT64_MAX with nothing queued */

    bool folding; /* from `fold_start` to the reader's time */
    int64_t fold_start;
    ws_folded *folded;
    size_t folded_count;
    size_t folded_capacity;
} ws_replay;

/* Where a node is found in the fold in hand. Stale values are harmless: they are checked. */
typedef struct ws_fold_slot {
    uint32_t entry;
    uint32_t depth;
} ws_fold_slot;

/* A node's calls that are being summed. Zeroed is closed. */
typedef struct ws_bundle {
    ws_terms terms; /* `calls` counts down */
    uint64_t total;
    uint64_t self;
    int64_t last_end;
    uint32_t most_calls;
    uint32_t opened_before; /* a node */
} ws_bundle;

/* Working space that the sweeps of a walk share. */
typedef struct ws_scratch {
    ws_open_span *state;
    size_t state_capacity;
    ws_fold_slot *slots; /* by node */
    size_t slot_capacity;
    ws_bundle *bundles; /* by node */
    size_t bundle_capacity;
    ws_usage *usage;
    size_t usage_capacity;
} ws_scratch;

typedef struct ws_sweep {
    const ws_process *process;
    const ws_tree *tree;
    int64_t now;
    double timed; /* nanoseconds */
    ws_energy_domain host;
    ws_priority_class main;
    size_t occupied;     /* tracks, in all groups */
    double least_joules; /* a span with no more than this gets `no_joules` */
    double no_joules;
    uint64_t damaged;
    size_t singles;  /* calls to deliver before bundles are tried again */
    size_t patience; /* what that becomes when they do not pay */

    ws_replay **replays; /* by index; NULL while a track has nothing open or queued */
    size_t replay_capacity;
    ws_replay **waiting; /* a heap, by next_time */
    size_t waiting_count;
    size_t waiting_capacity;
    size_t queued_bytes;
    uint64_t offset; /* of the first frame not yet queued */

    ws_delivery *delivery;
    ws_scratch *scratch;
} ws_sweep;

static inline bool ws_sweep_fail_memory(ws_sweep *sweep) {
    if (!sweep->delivery->failed)
        (void)ws_fail_memory(sweep->delivery->error);
    sweep->delivery->failed = true;
    return false;
}

/* ledger.c */

/* Meters last for one round of a walk, as a refresh replaces what they read. */
bool ws_ledger_begin(ws_sweep *sweep);
bool ws_ledger_end(ws_sweep *sweep, wattspan_error *error);
void ws_ledger_free(ws_sweep *sweep);

/* Sets the track's domain and group. */
bool ws_ledger_enrol(ws_sweep *sweep, ws_replay *replay);

/* Moves `now` on to `time`, unless it is past that, and gives the track's innermost span its due.
 */
void ws_ledger_catch_up(ws_sweep *sweep, ws_replay *replay, int64_t time);

/* From `now` on. */
void ws_ledger_occupy(ws_sweep *sweep, ws_replay *replay, bool occupied, double occupancy);

/* Books the node's time up to `time`. Call before changing its `open` or `folded`. */
void ws_ledger_book(ws_energy_domain *domain, uint32_t node, int64_t time);

/* Moves `now` on to `time`, and sums up without disturbing anything. */
bool ws_ledger_totals(ws_sweep *sweep, int64_t time, ws_totals *totals);

static inline double ws_known_joules(const ws_sweep *sweep, double joules) {
    return joules > sweep->least_joules ? joules : sweep->no_joules;
}

/* replay.c */

static inline uint64_t ws_span_id(const ws_replay *replay, uint64_t serial) {
    return serial ? replay->id_base | (serial & (WS_FOLD_SERIAL - 1)) : 0;
}

static inline ws_span ws_call_of(const ws_replay *replay, const ws_stacked *span, int64_t end,
                                 double joules, int64_t step, int64_t tail) {
    return (ws_span){.node = span->node,
                     .kind = WS_SPAN_CALL,
                     .start = span->start,
                     .duration = end - span->start,
                     .self = span->self,
                     .gap = span->gap,
                     .tail = tail,
                     .step = step,
                     .calls = 1,
                     .joules = joules,
                     .id = span->id,
                     .parent_id = span->parent_id,
                     .track = &replay->track,
                     .metadata = span->metadata};
}

/* Applies the track's operations up to `limit`, and sets `next_time`. */
void ws_replay_run(ws_sweep *sweep, ws_replay *replay, int64_t limit);

/* Makes the open spans those of the state that the reader stands at. */
void ws_replay_restate(ws_sweep *sweep, ws_replay *replay);
void ws_replay_free(ws_replay *replay);

/* alone.c */

/* Goes on from a start or a stop, as far as it is simple. It may do nothing. */
void ws_replay_alone(ws_sweep *sweep, ws_replay *replay, int64_t limit);

/* folds.c */

void ws_fold_begin(ws_sweep *sweep, ws_replay *replay, const ws_operation *operation);
void ws_fold_end(ws_sweep *sweep, ws_replay *replay);

/* For a span that was open as the fold began, and ended in it. */
void ws_fold_absorb(ws_sweep *sweep, ws_replay *replay, const ws_stacked *span);
