/* Where in a file the spans of each range of time lie, and its tracks. */
#pragma once

#include "format/spans.h"
#include "support/transfer.h"

/* The frames from `offset` to the next block's. Blocks double as the file grows. */
typedef struct ws_index_block {
    uint64_t offset;
    int64_t start;       /* of its earliest frame */
    int64_t end;         /* of its latest */
    int64_t reach;       /* the earliest start of a span that ends in it, but for last frames */
    int64_t later_start; /* no later block has anything before this */
} ws_index_block;

typedef struct ws_indexed_track {
    uint64_t id;
    ws_track_kind kind;
    char *device;    /* NULL but on a GPU track */
    uint32_t number; /* in the whole run; see ws_file_link */
    uint32_t host;   /* index of the track that numbers its spans: itself, but for a GPU track */
    uint64_t last_offset; /* of its last frame, or 0 */
    int64_t last_start;
    int64_t *open_starts; /* as that frame begins */
    size_t open_count;
    size_t open_capacity;
} ws_indexed_track;

/* Zeroed is empty. */
typedef struct ws_span_index {
    ws_index_block *blocks;
    size_t block_count;
    size_t block_capacity;
    unsigned doublings;
    ws_indexed_track *tracks;
    size_t track_count;
    size_t track_capacity;
    ws_names track_keys;
} ws_span_index;

/* `state` is the frame's bytes after the head. False if out of memory. */
bool ws_span_index_add(ws_span_index *index, uint64_t offset, const ws_spans_head *head,
                       ws_cursor state);

/* Call after adding. */
void ws_span_index_settle(ws_span_index *index);

/* WS_NO_NAME if no frame of that track was added. */
uint32_t ws_span_index_track(const ws_span_index *index, const ws_spans_head *head);

size_t ws_span_index_block_at(const ws_span_index *index, uint64_t offset);

/* Flags, to free, for the blocks that end a span which overlaps the window. With `open_spans`,
 * also for those that may leave one open. */
bool *ws_span_index_select(const ws_span_index *index, int64_t from, int64_t to, bool open_spans);

void ws_span_index_transfer(ws_transfer *transfer, ws_span_index *index);
