#include "reader/sample_index.h"

#include "format/limits.h"
#include "reader/file_index.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_PAGE_BYTES = 16 << 10 };

/* The sample after `last`, with a time and totals that never go back. False to pass it over. */
static bool follow(const ws_sampled *channel, const ws_sample *last, const ws_sample_record *record,
                   ws_sample *next) {
    if ((int64_t)record->time <= WS_MAX(last->time, channel->first_read) ||
        record->time > WS_LONGEST_RUN)
        return false;
    double most_missed = last->missed + ws_seconds((int64_t)record->time - last->time);
    double missed = ws_seconds((int64_t)record->missed);
    if (missed > channel->first.missed) /* or a sensor that never answered would have read 0 J */
        missed += ws_seconds(channel->first_read - channel->first.time);
    *next = (ws_sample){.time = (int64_t)record->time,
                        .joules = WS_MAX((double)record->microjoules * 1e-6, last->joules),
                        .missed = WS_MIN(WS_MAX(missed, last->missed), most_missed)};
    return true;
}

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
static bool turn_page(ws_sample_index *index, uint64_t offset) {
    uint64_t page_bytes = (uint64_t)FIRST_PAGE_BYTES << index->doublings;
    if (index->page_count && offset - index->pages[index->page_count - 1].offset < page_bytes)
        return true;
    if (index->page_count * (index->channel_count + 1) * sizeof(ws_sample) * 2 > page_bytes)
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

static bool append(ws_sample_list *samples, ws_sample sample) {
    if (!WS_RESERVE(samples->items, samples->capacity, samples->count + 1))
        return false;
    samples->items[samples->count++] = sample;
    return true;
}

static void keep_last(ws_sampled *channel, size_t *room) {
    if (*room && append(&channel->kept, channel->last)) {
        --*room;
        return;
    }
    free(channel->kept.items);
    channel->kept = (ws_sample_list){0};
}

bool ws_sample_index_add(ws_sample_index *index, uint64_t offset, const ws_sample_record *record,
                         size_t *room) {
    if (record->time > WS_LONGEST_RUN)
        return true;
    if (!turn_page(index, offset) ||
        !WS_RESERVE(index->channels, index->channel_capacity, record->channel + 1))
        return false;
    index->channel_count = WS_MAX(index->channel_count, record->channel + 1);
    ws_sampled *channel = &index->channels[record->channel];
    if (channel->count++ == 0) {
        /* Energy in the first sample tells that earlier ones were lost to damage. */
        channel->first_read = record->microjoules ? 0 : (int64_t)record->time;
        channel->first.missed = record->microjoules ? 0 : ws_seconds((int64_t)record->missed);
        channel->first.time = channel->first_read > WS_PROMPT_START ? channel->first_read : 0;
        channel->last = channel->first;
        keep_last(channel, room);
    }
    if (follow(channel, &channel->last, record, &channel->last) && channel->kept.count)
        keep_last(channel, room);
    return true;
}

void ws_sample_index_free(ws_sample_index *index) {
    for (size_t i = 0; i < index->page_count; i++)
        free(index->pages[i].before);
    for (size_t i = 0; i < index->channel_count; i++)
        free(index->channels[i].kept.items);
    free(index->pages);
    free(index->channels);
}

const ws_sampled *ws_sample_index_channel(const ws_sample_index *index, size_t channel) {
    if (channel >= index->channel_count)
        return NULL;
    const ws_sampled *sampled = &index->channels[channel];
    return sampled->last.time > sampled->first.time ? sampled : NULL;
}

typedef struct ws_loaded_page {
    const ws_file *file;
    size_t number;
    uint64_t used;
    ws_sample_list *channels;
    size_t channel_capacity;
} ws_loaded_page;

static ws_sample sample_before(const ws_sample_index *index, size_t page, size_t channel) {
    const ws_sample_page *entry = &index->pages[page];
    bool sampled = channel < entry->channel_count && entry->before[channel].time >= 0;
    return sampled ? entry->before[channel] : index->channels[channel].first;
}

static bool add_samples(ws_loaded_page *page, ws_cursor payload) {
    ws_record record;
    while (ws_record_next(&payload, &record) == WS_DECODED) {
        if (record.kind != WS_RECORD_SAMPLE ||
            record.sample.channel >= page->file->samples.channel_count)
            continue;
        ws_sample_list *samples = &page->channels[record.sample.channel];
        ws_sample next;
        const ws_sampled *channel = &page->file->samples.channels[record.sample.channel];
        if (follow(channel, &samples->items[samples->count - 1], &record.sample, &next) &&
            !append(samples, next))
            return false;
    }
    return true;
}

static bool load(ws_loaded_page *page, wattspan_error *error) {
    const ws_sample_index *index = &page->file->samples;
    bool ok = WS_RESERVE(page->channels, page->channel_capacity, index->channel_count);
    for (size_t i = 0; ok && i < index->channel_count; i++) {
        page->channels[i].count = 0;
        ok = append(&page->channels[i], sample_before(index, page->number, i));
    }
    ws_frame_file frames;
    if (!ok)
        return ws_fail_memory(error);
    if (!ws_file_open_frames(page->file, &frames, error))
        return false;
    frames.read_ahead = WS_SKIMMING_READ;
    frames.offset = index->pages[page->number].offset;
    if (page->number + 1 < index->page_count)
        frames.size = index->pages[page->number + 1].offset;
    ws_frame frame;
    while (ok && ws_frame_file_next(&frames, WS_FRAME_BIT(WS_FRAME_ENERGY), &frame))
        ok = add_samples(page, frame.payload);
    return ws_file_close_frames(page->file, &frames, error) && (ok || ws_fail_memory(error));
}

static ws_loaded_page *page_of(ws_sample_reader *reader, const ws_file *file, size_t number) {
    size_t oldest = 0;
    for (size_t i = 0; i < reader->page_count; i++) {
        if (reader->pages[i].file == file && reader->pages[i].number == number)
            return &reader->pages[i];
        if (reader->pages[i].used < reader->pages[oldest].used)
            oldest = i;
    }
    if (reader->page_count < WS_MAX(reader->most_pages, 1)) {
        if (!WS_RESERVE(reader->pages, reader->page_capacity, reader->page_count + 1)) {
            (void)ws_fail_memory(&reader->error);
            return NULL;
        }
        oldest = reader->page_count++;
    }
    ws_loaded_page *page = &reader->pages[oldest];
    page->file = file;
    page->number = number;
    return load(page, &reader->error) ? page : NULL;
}

static const ws_sample_list *list_around(ws_sample_reader *reader, const ws_file *file,
                                         size_t channel, int64_t time) {
    if (file->samples.channels[channel].kept.count)
        return &file->samples.channels[channel].kept;
    size_t low = 0;
    for (size_t high = file->samples.page_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (sample_before(&file->samples, middle, channel).time <= time)
            low = middle;
        else
            high = middle;
    }
    ws_loaded_page *page = reader->error.code ? NULL : page_of(reader, file, low);
    if (!page)
        return NULL;
    page->used = ++reader->uses;
    return &page->channels[channel];
}

/* Samples come nearly evenly, so the search spreads from a guess. */
static size_t last_until(const ws_sample_list *samples, int64_t time) {
    const ws_sample *items = samples->items;
    size_t last = samples->count - 1;
    if (time >= items[last].time || time <= items[0].time)
        return time >= items[last].time ? last : 0;
    double part = (double)(time - items[0].time) / (double)(items[last].time - items[0].time);
    size_t low = WS_MIN((size_t)(part * (double)last), last - 1);
    size_t high = low + 1;
    for (size_t stride = 1; items[low].time > time; stride *= 2) {
        high = low;
        low -= WS_MIN(stride, low);
    }
    for (size_t stride = 1; items[high].time <= time; stride *= 2) {
        low = high;
        high = WS_MIN(high + stride, last);
    }
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(items[middle].time <= time ? &low : &high) = middle;
    }
    return low;
}

static void stand_still(ws_sample totals, int64_t from, int64_t to, ws_sample pair[2]) {
    pair[0] = pair[1] = totals;
    pair[0].time = from;
    pair[1].time = to;
}

void ws_samples_around(ws_sample_reader *reader, const ws_file *file, size_t channel, int64_t time,
                       ws_sample pair[2]) {
    const ws_sampled *all = &file->samples.channels[channel];
    if (time < all->first.time) {
        stand_still(all->first, -WS_MAX_TIME, all->first.time, pair);
        return;
    }
    const ws_sample_list *samples =
        time < all->last.time ? list_around(reader, file, channel, time) : NULL;
    if (!samples) {
        stand_still(all->last, WS_MIN(time, all->last.time), WS_MAX_TIME, pair);
        return;
    }
    size_t low = last_until(samples, time);
    pair[0] = samples->items[low];
    pair[1] = low + 1 < samples->count ? samples->items[low + 1] : all->last;
}

ws_sample ws_sample_at(ws_sample_reader *reader, const ws_file *file, size_t channel,
                       int64_t time) {
    const ws_sampled *all = &file->samples.channels[channel];
    if (time <= all->first.time || time >= all->last.time)
        return time <= all->first.time ? all->first : all->last;
    ws_sample pair[2];
    ws_samples_around(reader, file, channel, time, pair);
    double part = (double)(time - pair[0].time) / (double)(pair[1].time - pair[0].time);
    return (ws_sample){.time = time,
                       .joules = pair[0].joules + (pair[1].joules - pair[0].joules) * part,
                       .missed = pair[0].missed + (pair[1].missed - pair[0].missed) * part};
}

bool ws_sample_reader_close(ws_sample_reader *reader, wattspan_error *error) {
    for (size_t i = 0; i < reader->page_count; i++) {
        for (size_t channel = 0; channel < reader->pages[i].channel_capacity; channel++)
            free(reader->pages[i].channels[channel].items);
        free(reader->pages[i].channels);
    }
    free(reader->pages);
    if (reader->error.code && error)
        *error = reader->error;
    return !reader->error.code;
}
