/* Applies one track's operations to its open spans, and gives out the spans that end. */
#pragma once

#include "replay/track_stack.h"

/* Where a node is found in the fold in hand. Stale values are harmless: they are checked. */
typedef struct ws_fold_slot {
    uint32_t entry;
    uint32_t depth;
} ws_fold_slot;

/* What a track with nothing open or queued needs to go on. Zeroed is its start. */
typedef struct ws_idle_track {
    int64_t last_operation;
    uint64_t folded_rows;
} ws_idle_track;

typedef struct ws_track_replay ws_track_replay;

typedef struct ws_track_slot {
    ws_track_replay *replay; /* NULL while the track is idle, as a run may have very many */
    ws_idle_track idle;
} ws_track_slot;

/* What the tracks of one process share. */
typedef struct ws_replay_context {
    const ws_run *run;
    const ws_process *process;
    ws_span_sink *sink;
    const ws_track_slot *tracks; /* by index */
    bool general_only;           /* the fast path is off */
    ws_attribution attribution;
    uint64_t damaged;    /* bytes in sound frames that made no sense */
    size_t queued_bytes; /* of frames that are not yet applied */
    bool met_lost_place;

    /* Working space. */
    ws_open_span *stated;
    size_t stated_capacity;
    ws_fold_slot *slots; /* by node */
    size_t slot_capacity;
} ws_replay_context;

/* When a track acts next. */
typedef struct ws_turn {
    int64_t time;    /* INT64_MAX with nothing queued */
    uint64_t offset; /* of the frame that it is in */
} ws_turn;

/* `index` is the track's in the file. NULL if out of memory. */
ws_track_replay *ws_track_replay_new(ws_replay_context *context, uint32_t index,
                                     ws_idle_track idle);

/* Points a track that was loaded, or whose run was refreshed, at its process. */
void ws_track_replay_attach(ws_track_replay *track, const ws_replay_context *context,
                            uint32_t index);

/* Queues a copy of what follows a sound head in a spans frame. False if out of memory. */
bool ws_track_replay_queue(ws_track_replay *track, ws_replay_context *context, ws_cursor payload,
                           ws_turn start, int64_t end);

ws_turn ws_track_replay_turn(const ws_track_replay *track);

/* Applies the operations of the first queued frame up to time `limit`. */
void ws_track_replay_run(ws_track_replay *track, ws_replay_context *context, int64_t limit);

/* Whether it has begun the track's last frame in the file. */
bool ws_track_replay_has_read_all(const ws_track_replay *track, const ws_replay_context *context);

/* If the track has read all and has nothing open, fills `idle`, after which it may be freed. */
bool ws_track_replay_is_idle(const ws_track_replay *track, const ws_replay_context *context,
                             ws_idle_track *idle);

/* Gives the sink the spans that are open at `now`, and adds their self time to its summary. */
void ws_track_replay_put_open(ws_track_replay *track, ws_replay_context *context);

/* Takes a `ws_track_replay **`. The track may be NULL. */
void ws_track_replay_transfer(ws_transfer *transfer, void *track_pointer);
