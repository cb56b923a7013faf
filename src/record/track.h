/* Turns one track's starts and stops into spans frames, singly or folded. One thread at a time
 * uses a track. Times are nanoseconds since the run's start. One that is earlier than the
 * track's latest is moved up to it. */
#pragma once

#include "record/chunks.h"
#include "record/fold.h"
#include "record/places.h"
#include "record/units.h"
#include "record/writer.h"

/* What a run's tracks share. */
typedef struct ws_track_context {
    ws_places *places;
    ws_writer *writer;
    ws_notices *notices;
    ws_units *units;
    _Atomic uint64_t *lost_points;
    ws_amounts *work_tallies; /* by place; only the drain uses them */
    size_t work_tally_capacity;
    int64_t origin; /* the ws_now() of the run's start */
    _Atomic uint64_t tracks_made;
} ws_track_context;

typedef struct ws_live_span {
    ws_open_span stated;
    uint64_t key;
    struct ws_gpu_track *gpu_track; /* where its GPU side is, if it has one */
    uint32_t fold_index;
    bool hot;
    bool has_metadata;
    bool metadata_lost; /* it came while the track was folded for want of room */
} ws_live_span;

typedef struct ws_live_track {
    ws_track_context *context;
    ws_spans_head head;
    ws_spans_writer out; /* the frame being built; empty between frames */
    int64_t time;
    uint64_t next_serial;
    ws_live_span *open;
    size_t open_count;
    size_t open_capacity;
    bool behind;         /* the writer is behind, so every span is folded */
    bool folding;        /* since `out.at.time` */
    bool fold_is_whole;  /* no span was open when it began */
    unsigned hot_streak; /* starts and stops of hot places in a row */
    ws_live_fold fold;
} ws_live_track;

void ws_track_init(ws_live_track *track, ws_track_context *context, ws_track_kind kind);
void ws_track_free(ws_live_track *track);

typedef struct ws_start {
    int64_t time;
    uint64_t key;
    const char *metadata;
    const ws_open_span *host_span; /* on a GPU track: the span that this is the GPU's side of */
} ws_start;

/* The span, until the track's next change. NULL if it could not be kept. */
ws_live_span *ws_track_start(ws_live_track *track, const ws_start *start);

/* The latest open span with this key, or NULL. */
ws_live_span *ws_track_find(const ws_live_track *track, uint64_t key);

void ws_track_stop(ws_live_track *track, ws_live_span *span, int64_t time, int64_t step,
                   ws_ending ending);

/* Adds work to every open span. */
void ws_track_count(ws_live_track *track, int64_t time, uint32_t unit, double amount);

/* Replaces the span's metadata. The span is not folded from here on, unless the writer is behind.
 */
void ws_track_annotate(ws_live_track *track, ws_live_span *span, int64_t time, const char *json);

/* The fast way through events that are plain starts and stops of the innermost span. Returns the
 * first that it did not take. */
const ws_event *ws_track_take_plain(ws_live_track *track, const ws_event *event,
                                    const ws_event *end, int64_t step);

/* Call before each batch of events: looks at the disk, and hands over a frame that is full. */
void ws_track_prepare(ws_live_track *track);

/* Hands over all that is recorded, as a frame. */
void ws_track_seal(ws_live_track *track);

/* As ws_track_seal for a track that has ended. While the disk is behind, only tallies are kept. */
void ws_track_retire(ws_live_track *track);

/* Ends all open spans without a call. */
void ws_track_abandon_all(ws_live_track *track, int64_t time);

/* The earliest time in what is not yet handed over, or INT64_MAX. */
static inline int64_t ws_track_held_since(const ws_live_track *track) {
    return track->out.bytes.size ? track->head.start : INT64_MAX;
}
