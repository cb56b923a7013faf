/* A channel's samples at any time, from memory or from the pages of its file. */
#pragma once

#include "reader/file_index.h"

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
void ws_samples_around(ws_sample_reader *reader, const ws_file *file, size_t channel, int64_t time,
                       ws_sample pair[2]);

/* The same, and then some of the samples that follow. Returns their number, from 2 to `most`. */
size_t ws_samples_from(ws_sample_reader *reader, const ws_file *file, size_t channel, int64_t time,
                       ws_sample *samples, size_t most);

/* Interpolated. Its time is moved into the range of the channel's samples. */
ws_sample ws_sample_at(ws_sample_reader *reader, const ws_file *file, size_t channel, int64_t time);

/* False if anything failed. */
bool ws_sample_reader_close(ws_sample_reader *reader, wattspan_error *error);
