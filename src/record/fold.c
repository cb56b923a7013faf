#include "record/fold.h"

#include <stdlib.h>

/* Past this, histograms are left out, so that the largest fold still fits a frame. */
enum { HISTOGRAM_BYTES = 4 << 20 };

static uint32_t *slot_for(const ws_live_fold *fold, uint32_t place) {
    size_t mask = fold->capacity * 2 - 1;
    size_t index = (place * 0x9e3779b1U >> 12) & mask;
    while (fold->slots[index] && fold->places[fold->slots[index] - 1].entry.place != place)
        index = (index + 1) & mask;
    return &fold->slots[index];
}

static bool grow(ws_live_fold *fold) {
    size_t capacity = WS_MAX(fold->capacity * 2, 4);
    uint32_t *slots = calloc(capacity * 2, sizeof *slots);
    if (!slots || !WS_RESERVE(fold->places, fold->capacity, capacity)) {
        free(slots);
        return false;
    }
    free(fold->slots);
    fold->slots = slots;
    for (size_t i = 0; i < fold->count; i++)
        *slot_for(fold, fold->places[i].entry.place) = (uint32_t)i + 1;
    return true;
}

uint32_t ws_fold_open(ws_live_fold *fold, uint32_t place, int64_t time) {
    if (WS_UNLIKELY(fold->count == fold->capacity) && !grow(fold))
        return WS_NOT_FOLDED;
    uint32_t *slot = slot_for(fold, place);
    if (WS_UNLIKELY(!*slot)) {
        fold->places[fold->count].entry.place = place;
        *slot = (uint32_t)++fold->count;
    }
    ws_fold_place *found = &fold->places[*slot - 1];
    if (found->open++ == 0)
        found->busy_since = time;
    return *slot - 1;
}

void ws_fold_put(ws_live_fold *fold, ws_spans_writer *writer, int64_t time) {
    ws_spans_put_fold(writer, time, fold->count);
    for (size_t i = 0; i < fold->count; i++) {
        ws_fold_place *place = &fold->places[i];
        if (place->open)
            place->entry.busy += time - place->busy_since;
        ws_spans_put_fold_entry(writer, &place->entry,
                                writer->bytes.size < HISTOGRAM_BYTES ? &place->durations : NULL);
    }
}

void ws_fold_free(ws_live_fold *fold) {
    for (size_t i = 0; i < fold->count; i++)
        ws_histogram_free(&fold->places[i].durations);
    free(fold->places);
    free(fold->slots);
    *fold = (ws_live_fold){0};
}
