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

bool ws_fold_add_work(ws_live_fold *fold, size_t open_count, uint32_t unit, double amount) {
    bool ok = WS_RESERVE(fold->open_work, fold->open_work_capacity, open_count);
    for (size_t i = 0; ok && i < open_count; i++)
        ok = ws_amounts_add(&fold->open_work[i], unit, amount);
    return ok;
}

bool ws_fold_close_work(ws_live_fold *fold, size_t position, size_t open_count, uint32_t index) {
    size_t end = WS_MIN(open_count, fold->open_work_capacity);
    if (position >= end)
        return true;
    ws_amounts closed = fold->open_work[position];
    bool ok = ws_amounts_merge(&fold->places[index].work, &closed);
    /* Its memory goes to the end of the list, for the next span that starts. */
    closed.count = 0;
    for (; position + 1 < end; position++)
        fold->open_work[position] = fold->open_work[position + 1];
    fold->open_work[position] = closed;
    return ok;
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

void ws_fold_put_work(const ws_live_fold *fold, ws_spans_writer *writer, size_t open_count) {
    for (size_t i = 0; i < WS_MIN(open_count, fold->open_work_capacity); i++) {
        const ws_amounts *work = &fold->open_work[i];
        for (size_t k = 0; k < work->count; k++)
            ws_spans_put_span_work(writer, open_count - 1 - i, work->items[k].unit,
                                   work->items[k].amount);
    }
    for (size_t i = 0; i < fold->count; i++) {
        const ws_fold_place *place = &fold->places[i];
        for (size_t k = 0; k < place->work.count; k++)
            ws_spans_put_fold_work(writer, place->entry.place, place->work.items[k].unit,
                                   place->work.items[k].amount);
    }
}

void ws_fold_free(ws_live_fold *fold) {
    for (size_t i = 0; i < fold->count; i++) {
        ws_histogram_free(&fold->places[i].durations);
        free(fold->places[i].work.items);
    }
    for (size_t i = 0; i < fold->open_work_capacity; i++)
        free(fold->open_work[i].items);
    free(fold->open_work);
    free(fold->places);
    free(fold->slots);
    *fold = (ws_live_fold){0};
}
