/* Reads one thread's events, and plays them onto its tracks. One thread at a time uses it. */
#pragma once

#include "record/gpu_track.h"

/* Task slot 0 is the thread itself; the others are its tasks. */
enum { WS_MAX_TASK_SLOTS = 1 << 16 };

/* A stop that did not come through the chunks of its span's thread. Times are of ws_now(). */
typedef struct ws_stop {
    struct ws_stop *next;
    uint64_t key;
    uint32_t task_slot;
    ws_ending ending;
    int64_t start;
    int64_t time;
    int64_t step;
    ws_gpu_mark *mark;
} ws_stop;

typedef struct ws_encoder {
    ws_track_context *context; /* NULL once the run has ended: events are then thrown away */
    _Atomic int64_t *metadata_bytes;
    ws_chunk *chunk;
    const ws_event *next;
    int64_t step;
    ws_live_track own;
    ws_live_track **tasks; /* by task slot */
    size_t task_capacity;
    ws_gpu_track *gpu_tracks;
    ws_stop *waiting; /* by time */
    /* What qualifies the next event. */
    uint32_t task_slot;
    bool abandon;
    char *metadata;
    ws_gpu_mark *mark;
} ws_encoder;

/* Takes over a list of stops, to be played when their time comes. */
void ws_encoder_add_stops(ws_encoder *encoder, ws_stop *stops);

/* Plays the events before `end`, but at most so many chunks. True if it reached `end`. */
bool ws_encoder_play(ws_encoder *encoder, const ws_event *end, size_t most_chunks);

/* Plays the waiting stops whose starts are known; with `all`, tallies the rest. */
void ws_encoder_play_stops(ws_encoder *encoder, bool all);

void ws_encoder_each_track(ws_encoder *encoder, void (*visit)(ws_live_track *track, void *context),
                           void *context);

/* Frees the tracks. The chunk stays, as its thread may still be writing to it. */
void ws_encoder_end(ws_encoder *encoder);
