/* A file's energy samples, so that any time of any channel is at hand in bounded memory. They are
 * kept while a run has few, and else indexed by page and read again on demand. */
#pragma once

#include "format/records.h"
#include "reader/wall_clock.h"
#include "support/clock.h"
#include "support/transfer.h"

/* Sensors take a moment to open. A first sample this early is put at the start, which adds no
 * energy, and gives the first spans their share of the first reading. */
#define WS_PROMPT_START (150 * WS_MILLISECOND)

/* Running totals. */
typedef struct ws_sample {
    int64_t time; /* -1 for no sample */
    double joules;
    double missed; /* seconds */
} ws_sample;

typedef struct ws_sample_list {
    ws_sample *items;
    size_t count;
    size_t capacity;
} ws_sample_list;

typedef struct ws_sampled {
    ws_sample first;
    ws_sample last;
    int64_t first_read; /* the true time of `first` */
    uint64_t count;
    bool was_read; /* at any time: some sample has less time missed than passed since the one before
                    */
    bool has_latest;
    ws_sample_record latest; /* as recorded, until `was_read` */
    ws_sample_list kept;     /* all of them, or none */
} ws_sampled;

/* The frames from `offset` to the next page's. */
typedef struct ws_sample_page {
    uint64_t offset;
    ws_sample *before; /* each channel's last sample before the page */
    size_t channel_count;
} ws_sample_page;

/* Zeroed is empty. */
typedef struct ws_sample_index {
    ws_sampled *channels;
    size_t channel_count;
    size_t channel_capacity;
    ws_sample_page *pages;
    size_t page_count;
    size_t page_capacity;
    unsigned doublings;
    size_t room; /* for how many more samples to keep */
} ws_sample_index;

/* `offset` is of the sample's frame. False if out of memory. */
bool ws_sample_index_add(ws_sample_index *index, uint64_t offset, const ws_sample_record *record);

/* Adds the plain samples that come next in a payload, and raises `*end` to their latest time. False
 * if out of memory. */
bool ws_sample_index_add_plain(ws_sample_index *index, uint64_t offset, ws_cursor *payload,
                               int64_t *end);

/* The samples that are kept are not saved. */
void ws_sample_index_transfer(ws_transfer *transfer, ws_sample_index *index);

/* NULL unless the channel has two samples. */
const ws_sampled *ws_sample_index_channel(const ws_sample_index *index, size_t channel);

/* The sample after `last`, with a time and totals that never go back. False to pass it over. */
WS_INLINE bool ws_sample_after(const ws_sampled *channel, const ws_sample *last,
                               const ws_sample_record *record, ws_sample *next) {
    if ((int64_t)record->time <= WS_MAX(last->time, channel->first_read) ||
        record->time > WS_LONGEST_RUN)
        return false;
    double missed = last->missed;
    if (WS_UNLIKELY(record->missed)) {
        double most = last->missed + ws_seconds((int64_t)record->time - last->time);
        missed = ws_seconds((int64_t)record->missed);
        if (missed >
            channel->first.missed) /* or a sensor that never answered would have read 0 J */
            missed += ws_seconds(channel->first_read - channel->first.time);
        missed = WS_MIN(WS_MAX(missed, last->missed), most);
    }
    double joules = (double)record->microjoules * 1e-6;
    *next = (ws_sample){(int64_t)record->time, WS_MAX(joules, last->joules), missed};
    return true;
}

WS_INLINE bool ws_sample_list_add(ws_sample_list *samples, ws_sample sample) {
    if (!WS_RESERVE(samples->items, samples->capacity, samples->count + 1))
        return false;
    samples->items[samples->count++] = sample;
    return true;
}
