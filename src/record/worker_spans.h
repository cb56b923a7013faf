/* Spans that fire in a DataLoader's worker, which has no run. The worker packs them, they travel
 * with its batches, and the trainer stores them on tracks of its own file. */
#pragma once

#include "record/timer.h"

/* In a worker: appends one ended span. */
void ws_worker_pack(ws_buffer *spans, const wattspan_timer *timer, int64_t start, int64_t end);

/* In a worker: moves the packed spans to `parcel`, with what ties them to the trainer's clock. */
void ws_worker_seal(ws_buffer *spans, ws_buffer *parcel);

/* One for each worker of the loaders that are at work together. Zeroed is empty. */
typedef struct ws_worker_tracks {
    struct ws_worker_track **items;
    size_t count;
    size_t capacity;
} ws_worker_tracks;

/* In the trainer: stores a parcel's spans, as `worker/NAME`. One thread at a time uses `tracks`,
 * and with one run. */
void ws_worker_unpack(wattspan_run *run, ws_worker_tracks *tracks, int worker, ws_cursor parcel);

void ws_worker_tracks_free(ws_worker_tracks *tracks);
