#include "reader/span_index.h"

#include <stdlib.h>

enum { FIRST_BLOCK_BYTES = 16 << 10, MOST_BLOCKS = 1024, TRACKS_TRIED_IN_TURN = 4 };

typedef struct track_key {
    char text[20];
} track_key;

static track_key key_of(uint64_t id, bool gpu) {
    track_key key = {{gpu ? 'g' : 'h'}};
    for (size_t at = 1; id; id /= 16)
        key.text[at++] = (char)('a' + id % 16);
    return key;
}

static uint32_t find_track(const ws_span_index *index, uint64_t id, bool gpu) {
    for (uint32_t i = 0; i < WS_MIN(index->track_count, TRACKS_TRIED_IN_TURN); i++)
        if (index->tracks[i].id == id && (index->tracks[i].kind == WS_TRACK_GPU) == gpu)
            return i;
    return ws_names_find(&index->track_keys, key_of(id, gpu).text);
}

uint32_t ws_span_index_track(const ws_span_index *index, const ws_spans_head *head) {
    return find_track(index, head->track, head->kind == WS_TRACK_GPU);
}

static uint32_t add_track(ws_span_index *index, uint64_t id, bool gpu) {
    uint32_t track = find_track(index, id, gpu);
    if (track != WS_NO_NAME ||
        !WS_RESERVE(index->tracks, index->track_capacity, index->track_count + 1))
        return track;
    track = ws_names_add(&index->track_keys, key_of(id, gpu).text);
    if (track != WS_NO_NAME)
        index->tracks[index->track_count++] =
            (ws_indexed_track){.id = id, .kind = gpu ? WS_TRACK_GPU : WS_TRACK_MAIN, .host = track};
    return track;
}

static ws_indexed_track *track_of(ws_span_index *index, const ws_spans_head *head) {
    ws_indexed_track *first = index->tracks;
    if (index->track_count && first->id == head->track && first->kind == head->kind &&
        head->kind != WS_TRACK_GPU)
        return first;
    bool gpu = head->kind == WS_TRACK_GPU;
    uint32_t host = add_track(index, gpu ? head->host_track : head->track, false);
    uint32_t own = gpu ? add_track(index, head->track, true) : host;
    if (host == WS_NO_NAME || own == WS_NO_NAME)
        return NULL;
    ws_indexed_track *track = &index->tracks[own];
    if (gpu && !track->device && !(track->device = strdup(head->device)))
        return NULL;
    track->kind = (ws_track_kind)head->kind;
    track->host = host;
    return track;
}

static void halve_blocks(ws_span_index *index) {
    index->block_count /= 2;
    index->doublings++;
    for (size_t i = 0; i < index->block_count; i++) {
        ws_index_block first = index->blocks[2 * i];
        ws_index_block second = index->blocks[2 * i + 1];
        index->blocks[i] = (ws_index_block){.offset = first.offset,
                                            .start = WS_MIN(first.start, second.start),
                                            .end = WS_MAX(first.end, second.end),
                                            .reach = WS_MIN(first.reach, second.reach)};
    }
}

static ws_index_block *block_for(ws_span_index *index, uint64_t offset) {
    if (index->block_count && offset - index->blocks[index->block_count - 1].offset <
                                  (uint64_t)FIRST_BLOCK_BYTES << index->doublings)
        return &index->blocks[index->block_count - 1];
    if (index->block_count == MOST_BLOCKS)
        halve_blocks(index);
    if (!WS_RESERVE(index->blocks, index->block_capacity, index->block_count + 1))
        return NULL;
    index->blocks[index->block_count] =
        (ws_index_block){.offset = offset, .start = INT64_MAX, .reach = INT64_MAX};
    return &index->blocks[index->block_count++];
}

size_t ws_span_index_block_at(const ws_span_index *index, uint64_t offset) {
    if (index->block_count && offset >= index->blocks[index->block_count - 1].offset)
        return index->block_count - 1;
    size_t low = 0;
    for (size_t high = index->block_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (index->blocks[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* A span that was open as the track's frame before began, and is not now, ended in that frame. */
static bool compare_states(ws_span_index *index, ws_indexed_track *track, ws_spans_reader *reader) {
    size_t count = ws_spans_get_state(reader).open_count;
    int64_t reach = count < track->open_count ? track->open_starts[count] : INT64_MAX;
    size_t read = 0;
    for (; read < count && !reader->bytes.failed; read++) {
        if (!WS_RESERVE(track->open_starts, track->open_capacity, read + 1))
            return false;
        int64_t start = ws_spans_get_open(reader).start;
        if (read < track->open_count && track->open_starts[read] != start)
            reach = WS_MIN(reach, track->open_starts[read]);
        track->open_starts[read] = start;
    }
    track->open_count = read;
    if (reach != INT64_MAX) {
        ws_index_block *block = &index->blocks[ws_span_index_block_at(index, track->last_offset)];
        block->reach = WS_MIN(block->reach, reach);
    }
    return true;
}

bool ws_span_index_add(ws_span_index *index, uint64_t offset, const ws_spans_head *head,
                       ws_cursor state) {
    ws_spans_reader reader = ws_spans_reader_at(state, head->start, head->end);
    ws_indexed_track *track = track_of(index, head);
    ws_index_block *block = track ? block_for(index, offset) : NULL;
    if (!block || !compare_states(index, track, &reader))
        return false;
    block->start = WS_MIN(block->start, head->start);
    block->reach = WS_MIN(block->reach, head->start);
    block->end = WS_MAX(block->end, head->end);
    track->last_offset = offset;
    track->last_start = head->start;
    return true;
}

void ws_span_index_settle(ws_span_index *index) {
    int64_t later_start = INT64_MAX;
    for (size_t i = index->block_count; i-- > 0;) {
        index->blocks[i].later_start = later_start;
        later_start = WS_MIN(later_start, index->blocks[i].start);
    }
}

bool *ws_span_index_select(const ws_span_index *index, int64_t from, int64_t to, bool open_spans) {
    bool *selected = calloc(index->block_count + 1, sizeof *selected);
    if (!selected || !index->block_count)
        return selected;
    for (size_t i = 0; i < index->block_count; i++)
        selected[i] = index->blocks[i].reach <= to && index->blocks[i].end >= from;
    for (size_t i = 0; i < index->track_count; i++) {
        const ws_indexed_track *track = &index->tracks[i];
        size_t block = ws_span_index_block_at(index, track->last_offset);
        int64_t oldest = track->open_count ? track->open_starts[0] : track->last_start;
        selected[block] |= oldest <= to && (open_spans || index->blocks[block].end >= from);
    }
    return selected;
}

static void transfer_track(ws_transfer *transfer, void *item) {
    ws_indexed_track *track = item;
    ws_transfer_text(transfer, &track->device);
    WS_TRANSFER_ARRAY(transfer, track->open_starts, track->open_count, track->open_capacity, NULL);
}

void ws_span_index_transfer(ws_transfer *transfer, ws_span_index *index) {
    WS_TRANSFER_ARRAY(transfer, index->blocks, index->block_count, index->block_capacity, NULL);
    WS_TRANSFER_ARRAY(transfer, index->tracks, index->track_count, index->track_capacity,
                      transfer_track);
    ws_transfer_names(transfer, &index->track_keys);
}
