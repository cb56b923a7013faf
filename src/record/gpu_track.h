/* The GPU's side of one host track's spans on one stream. Its starts and stops wait in line until
 * the GPU has reached their marks. */
#pragma once

#include "gpu/gpu_marks.h"
#include "record/track.h"

typedef struct ws_gpu_step {
    ws_gpu_mark *mark; /* NULL in a stop: the host's side has the call */
    bool is_stop;
    uint64_t key;
    ws_open_span host_span;
    int64_t host_time;
    int64_t step;
} ws_gpu_step;

typedef struct ws_gpu_track {
    struct ws_gpu_track *next;
    ws_gpu_stream stream;
    ws_live_track track;
    ws_gpu_step *line;
    size_t first;
    size_t end;
    size_t capacity;
    size_t stops_owed; /* room is kept for them, so that a stop cannot fail */
} ws_gpu_track;

/* Gives `span` a GPU side, on a track of the list. Takes over the mark. */
void ws_gpu_tracks_start(ws_gpu_track **list, const ws_live_track *host, ws_live_span *span,
                         ws_gpu_mark *mark);

/* For a span with a GPU side. Takes over the mark, which may be NULL. */
void ws_gpu_track_stop(const ws_live_span *span, int64_t time, int64_t step, ws_gpu_mark *mark);

/* Records the marks that are reached; with `give_up`, takes the rest as lost. Returns the host
 * time of the first still in line, or INT64_MAX. */
int64_t ws_gpu_track_collect(ws_gpu_track *gpu, bool give_up);

void ws_gpu_tracks_free(ws_gpu_track *list);
