/* When spans come too fast to keep each, or the disk is behind, a track stores one summary for a
 * range of time: the calls, total time and histogram of each place. This is called a fold. */
#pragma once

#include "format/spans.h"

#include <assert.h>

typedef struct ws_fold_place {
    ws_fold_entry entry;
    uint32_t open;
    int64_t busy_since;
    ws_histogram durations;
} ws_fold_place;

/* Zeroed is empty. */
typedef struct ws_live_fold {
    ws_fold_place *places;
    size_t count;
    size_t capacity;
    uint32_t *slots; /* index + 1, by place; twice the capacity, a power of two */
    uint64_t calls;
} ws_live_fold;

#define WS_NOT_FOLDED UINT32_MAX

/* Notes that a span is open from `time` on. Gives its place's index, or WS_NOT_FOLDED if out of
 * memory. */
uint32_t ws_fold_open(ws_live_fold *fold, uint32_t place, int64_t time);

static inline void ws_fold_close(ws_live_fold *fold, uint32_t index, int64_t time) {
    ws_fold_place *place = &fold->places[index];
    assert(index < fold->count && place->open > 0);
    if (--place->open == 0)
        place->entry.busy += time - place->busy_since;
}

static inline void ws_fold_count(ws_live_fold *fold, uint32_t index, int64_t duration,
                                 bool dropped) {
    ws_fold_place *place = &fold->places[index];
    fold->calls++;
    place->entry.calls++;
    place->entry.dropped += dropped;
    place->entry.total += duration;
    ws_histogram_add(&place->durations, ws_histogram_bucket((uint64_t)duration), 1);
}

/* Writes the fold as ending at `time`. The track's state must follow. */
void ws_fold_put(ws_live_fold *fold, ws_spans_writer *writer, int64_t time);

/* Leaves it empty. */
void ws_fold_free(ws_live_fold *fold);
