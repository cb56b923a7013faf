/* A file's energy samples, so that any time of any channel is at hand in bounded memory. They are
 * kept while a run has few, and else indexed by page and read again on demand. */
#pragma once

#include "format/records.h"
#include "support/clock.h"
#include "support/transfer.h"

struct ws_file;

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

/* Keeps the pages that were used last. Start as `{.most_pages = n}`. */
typedef struct ws_sample_reader {
    size_t most_pages;
    struct ws_loaded_page *pages;
    size_t page_count;
    size_t page_capacity;
    uint64_t uses;
    wattspan_error error; /* the first failure; after it the totals stand still */
} ws_sample_reader;

/* The samples around `time`: pair[0].time <= time < pair[1].time. Outside the channel's samples
 * both hold the nearest one's totals, and the far time is -WS_MAX_TIME or WS_MAX_TIME. */
void ws_samples_around(ws_sample_reader *reader, const struct ws_file *file, size_t channel,
                       int64_t time, ws_sample pair[2]);

/* The same, and then some of the samples that follow. Returns their number, from 2 to `most`. */
size_t ws_samples_from(ws_sample_reader *reader, const struct ws_file *file, size_t channel,
                       int64_t time, ws_sample *samples, size_t most);

/* Interpolated. Its time is moved into the range of the channel's samples. */
ws_sample ws_sample_at(ws_sample_reader *reader, const struct ws_file *file, size_t channel,
                       int64_t time);

/* False if anything failed. */
bool ws_sample_reader_close(ws_sample_reader *reader, wattspan_error *error);
