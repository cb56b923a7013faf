/* When spans come too fast to keep each, or the disk is behind, a track stores one summary for a
 * range of time: the calls, total time and histogram of each place. This is called a fold. */
#pragma once

#include "format/spans.h"
#include "record/amounts.h"

#include <assert.h>

typedef struct ws_fold_place {
    ws_fold_entry entry;
    uint32_t open;
    int64_t busy_since;
    ws_histogram durations;
    ws_amounts work; /* counted within the fold, in spans that have ended */
} ws_fold_place;

/* Zeroed is empty. */
typedef struct ws_live_fold {
    ws_fold_place *places;
    size_t count;
    size_t capacity;
    uint32_t *slots; /* index + 1, by place; twice the capacity, a power of two */
    uint64_t calls;
    ws_amounts
        *open_work; /* counted within the fold, for each of the track's open spans in order */
    size_t open_work_capacity;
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

/* Adds work to each of the track's `open_count` spans. These two are false if out of memory. */
bool ws_fold_add_work(ws_live_fold *fold, size_t open_count, uint32_t unit, double amount);

/* Moves the work of a span that ends, at `position` among the open ones, to the place at `index`.
 */
bool ws_fold_close_work(ws_live_fold *fold, size_t position, size_t open_count, uint32_t index);

/* Writes the fold as ending at `time`. The track's state must follow, and then the fold's work. */
void ws_fold_put(ws_live_fold *fold, ws_spans_writer *writer, int64_t time);
void ws_fold_put_work(const ws_live_fold *fold, ws_spans_writer *writer, size_t open_count);

/* Leaves it empty. */
void ws_fold_free(ws_live_fold *fold);
