#include "output/trace_lanes.h"

#include <stdlib.h>

/* Only spans whose parents never end, or which overlap, can pile up this many rows of siblings. */
enum { MOST_ROWS = 1024 };

static bool fits(const ws_trace_lane *lane, ws_slice slice) {
    for (size_t i = lane->count; i-- > 0;) {
        const ws_slice *range = &lane->outermost[i].range;
        if (range->start < slice.start || slice.alone)
            return range->end <= slice.start;
        if (range->end > slice.end)
            return false;
    }
    return true;
}

ws_trace_lane *ws_trace_lanes_choose(ws_trace_lanes *lanes, ws_slice slice) {
    for (size_t i = 0; i < lanes->count; i++)
        if (fits(&lanes->items[i], slice))
            return &lanes->items[i];
    if (!WS_RESERVE(lanes->items, lanes->capacity, lanes->count + 1))
        return NULL;
    return &lanes->items[lanes->count++];
}

static void append(ws_buffer *out, const ws_buffer *events) {
    ws_buffer_append(out, events->data, events->size);
    out->failed |= events->failed;
}

static void release(ws_siblings *row, ws_buffer *out) {
    append(out, &row->held);
    row->held.size = 0;
}

void ws_trace_lane_add(ws_trace_lane *lane, ws_slice slice, const ws_buffer *event,
                       ws_buffer *out) {
    if (!WS_RESERVE(lane->outermost, lane->capacity, lane->count + 2)) {
        out->failed = true;
        return;
    }
    size_t kept = lane->count;
    while (kept > 0 && lane->outermost[kept - 1].range.start >= slice.start)
        kept--;
    ws_siblings *last = kept ? &lane->outermost[kept - 1] : NULL;
    bool joins = last && (last->range.parent_id == slice.parent_id || kept == MOST_ROWS);

    ws_siblings *spare = &lane->outermost[lane->count];
    ws_buffer *with_event = joins ? out : &spare->held;
    append(with_event, event);
    for (size_t i = kept; i < lane->count; i++) {
        ws_siblings *enclosed = &lane->outermost[i];
        release(enclosed, enclosed->range.start == slice.start ? with_event : out);
    }
    lane->count = kept;
    if (joins) {
        last->range.end = slice.end;
        return;
    }
    ws_siblings row = {slice, spare->held};
    *spare = lane->outermost[kept];
    lane->outermost[lane->count++] = row;
}

void ws_trace_lanes_finish(ws_trace_lanes *lanes, ws_buffer *out) {
    for (ws_trace_lane *lane = lanes->items; lane != WS_END(lanes->items, lanes->count); lane++) {
        for (size_t i = 0; i < lane->capacity; i++) {
            release(&lane->outermost[i], out);
            ws_buffer_free(&lane->outermost[i].held);
        }
        free(lane->outermost);
    }
    free(lanes->items);
    *lanes = (ws_trace_lanes){0};
}
