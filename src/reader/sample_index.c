#include "reader/sample_index.h"

#include "format/plain_records.h"
#include "support/clock.h"
#include "support/cpu.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_PAGE_BYTES = 16 << 10 };

static void halve_pages(ws_sample_index *index) {
    for (size_t i = 0; i < index->page_count; i++) {
        if (i % 2)
            free(index->pages[i].before);
        else
            index->pages[i / 2] = index->pages[i];
    }
    index->page_count = (index->page_count + 1) / 2;
    index->doublings++;
}

/* Pages grow with the square root of the file, which keeps both them and the index small. */
static uint64_t page_bytes(const ws_sample_index *index) {
    return (uint64_t)FIRST_PAGE_BYTES << index->doublings;
}

static bool add_page(ws_sample_index *index, uint64_t offset) {
    if (index->page_count * (index->channel_count + 1) * sizeof(ws_sample) * 2 > page_bytes(index))
        halve_pages(index);
    ws_sample *before = malloc((index->channel_count + 1) * sizeof *before);
    if (!before || !WS_RESERVE(index->pages, index->page_capacity, index->page_count + 1)) {
        free(before);
        return false;
    }
    for (size_t i = 0; i < index->channel_count; i++)
        before[i] = index->channels[i].count ? index->channels[i].last : (ws_sample){.time = -1};
    index->pages[index->page_count++] = (ws_sample_page){offset, before, index->channel_count};
    return true;
}

WS_INLINE bool turn_page(ws_sample_index *index, uint64_t offset) {
    return (index->page_count &&
            offset - index->pages[index->page_count - 1].offset < page_bytes(index)) ||
           add_page(index, offset);
}

static void keep_last(ws_sampled *channel, size_t *room) {
    if (*room && ws_sample_list_add(&channel->kept, channel->last)) {
        --*room;
        return;
    }
    free(channel->kept.items);
    channel->kept = (ws_sample_list){0};
}

bool ws_sample_index_add(ws_sample_index *index, uint64_t offset, const ws_sample_record *record) {
    if (!turn_page(index, offset) ||
        !WS_RESERVE(index->channels, index->channel_capacity, record->channel + 1))
        return false;
    index->channel_count = WS_MAX(index->channel_count, record->channel + 1);
    ws_sampled *channel = &index->channels[record->channel];
    channel->was_read |=
        record->time > channel->latest.time && channel->has_latest &&
        record->time - channel->latest.time + channel->latest.missed > record->missed;
    channel->latest = *record;
    channel->has_latest = true;
    if (record->time > WS_LONGEST_RUN)
        return true;
    if (channel->count++ == 0) {
        /* Energy in the first sample tells that earlier ones were lost to damage. */
        channel->first_read = record->microjoules ? 0 : (int64_t)record->time;
        channel->first.missed = record->microjoules ? 0 : ws_seconds((int64_t)record->missed);
        channel->first.time = channel->first_read > WS_PROMPT_START ? channel->first_read : 0;
        channel->last = channel->first;
        keep_last(channel, &index->room);
    }
    if (ws_sample_after(channel, &channel->last, record, &channel->last) && channel->kept.count)
        keep_last(channel, &index->room);
    return true;
}

/* What ws_sample_index_add does for most samples, with no call. False for the others. */
WS_INLINE bool add_in_place(ws_sample_index *index, const ws_sample_record *record) {
    if (WS_UNLIKELY(record->channel >= index->channel_count))
        return false;
    ws_sampled *channel = &index->channels[record->channel];
    ws_sample_list *kept = &channel->kept;
    if (WS_UNLIKELY(!channel->was_read || !channel->count ||
                    (kept->count && (kept->count == kept->capacity || !index->room)) ||
                    !ws_sample_after(channel, &channel->last, record, &channel->last)))
        return false;
    channel->count++;
    if (kept->count) {
        kept->items[kept->count++] = channel->last;
        index->room--;
    }
    return true;
}

WS_INLINE bool add_plain(ws_sample_index *index, uint64_t offset, ws_cursor *payload,
                         int64_t *end) {
    if (!ws_plain_record_end(payload, WS_RECORD_SAMPLE))
        return true;
    if (!turn_page(index, offset))
        return false;
    ws_cursor bytes = *payload;
    int64_t latest = *end;
    ws_sample_record record;
    while (ws_take_plain_sample(&bytes, &record) && add_in_place(index, &record)) {
        latest = WS_MAX(latest, (int64_t)record.time);
        payload->at = bytes.at;
    }
    *end = latest;
    return true;
}

WS_BIT_INSTRUCTIONS static bool add_plain_with_bit_instructions(ws_sample_index *index,
                                                                uint64_t offset, ws_cursor *payload,
                                                                int64_t *end) {
    return add_plain(index, offset, payload, end);
}

bool ws_sample_index_add_plain(ws_sample_index *index, uint64_t offset, ws_cursor *payload,
                               int64_t *end) {
    return ws_cpu_has_bit_instructions()
               ? add_plain_with_bit_instructions(index, offset, payload, end)
               : add_plain(index, offset, payload, end);
}

static void transfer_channel(ws_transfer *transfer, void *item) {
    ws_sample_list *kept = &((ws_sampled *)item)->kept;
    if (transfer->mode == WS_TRANSFER_FREE)
        free(kept->items);
    if (transfer->mode != WS_TRANSFER_SAVE)
        *kept = (ws_sample_list){0};
}

static void transfer_page(ws_transfer *transfer, void *item) {
    ws_sample_page *page = item;
    WS_TRANSFER_ARRAY(transfer, page->before, page->channel_count, page->channel_count, NULL);
}

void ws_sample_index_transfer(ws_transfer *transfer, ws_sample_index *index) {
    WS_TRANSFER_ARRAY(transfer, index->channels, index->channel_count, index->channel_capacity,
                      transfer_channel);
    WS_TRANSFER_ARRAY(transfer, index->pages, index->page_count, index->page_capacity,
                      transfer_page);
}

const ws_sampled *ws_sample_index_channel(const ws_sample_index *index, size_t channel) {
    if (channel >= index->channel_count)
        return NULL;
    const ws_sampled *sampled = &index->channels[channel];
    return sampled->last.time > sampled->first.time ? sampled : NULL;
}
