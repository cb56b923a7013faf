/* Replays one process: reads its frames, and applies all its tracks together in time order. */
#pragma once

#include "replay/span_sink.h"

typedef struct ws_replay ws_replay;

/* At the process's start. Only one that is `resumable` may be saved. NULL if out of memory. */
ws_replay *ws_replay_new(bool resumable);
void ws_replay_free(ws_replay *replay);

/* A round of a replay is a begin, any number of advances, and a finish. The run must not be
 * refreshed within it. A failure is kept in the sink, and the finish returns it. */
void ws_replay_begin(ws_replay *replay, const ws_run *run, const ws_process *process,
                     ws_span_sink *sink);

/* Reads the rest of the file, and applies its operations up to time `horizon`. False if
 * anything has failed so far, a read of samples included. */
bool ws_replay_advance(ws_replay *replay, int64_t horizon);

/* Advances to the process's end if the round is the `last`, and else to where all its tracks and
 * readings are in. Then gives the sink the tallies (in the last round) and the open spans, and
 * sets the totals of its summary. */
bool ws_replay_finish(ws_replay *replay, bool last);

/* What a replay has depended on so far, besides the bytes that it has read. */
typedef struct ws_replay_extent {
    uint64_t offset;     /* it has read the frames before this */
    int64_t now;         /* the time of the latest operation that it applied */
    bool met_lost_place; /* that no record has named so far */
    bool uses_gpus;
} ws_replay_extent;

ws_replay_extent ws_replay_extent_of(const ws_replay *replay);

/* Whether no frame of spans from `offset` on starts before `time`. False if a read fails. */
bool ws_spans_follow(const ws_file *file, uint64_t offset, int64_t time);

/* A replay that was saved after an advance goes on, once loaded, with a begin. */
void ws_replay_transfer(ws_transfer *transfer, ws_replay **replay);
