#include "reader/sample_reader.h"

#include "format/plain_records.h"
#include "support/cpu.h"

#include <stdlib.h>

_Static_assert((int)WS_RECORD_PADDING <= (int)WS_PAYLOAD_PADDING,
               "records are read past a payload");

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

/* False, having done nothing, if the channel's list is full. */
WS_INLINE bool add_to_page(ws_sample_list *lists, const ws_sampled *channels, size_t channel_count,
                           const ws_sample_record *record) {
    if (WS_UNLIKELY(record->channel >= channel_count))
        return true;
    ws_sample_list *samples = &lists[record->channel];
    size_t count = samples->count;
    if (WS_UNLIKELY(count == samples->capacity))
        return false;
    ws_sample *next = &samples->items[count];
    if (WS_LIKELY(ws_sample_after(&channels[record->channel], next - 1, record, next)))
        samples->count = count + 1;
    return true;
}

/* Any next record. At damage, the payload ends. False if out of memory. */
static bool add_record_to_page(ws_loaded_page *page, ws_cursor *payload) {
    const ws_sample_index *index = &page->file->samples;
    ws_record record;
    if (ws_record_next(payload, &record) != WS_DECODED) {
        payload->at = payload->end;
        return true;
    }
    if (record.kind != WS_RECORD_SAMPLE || record.sample.channel >= index->channel_count)
        return true;
    ws_sample_list *samples = &page->channels[record.sample.channel];
    return WS_RESERVE(samples->items, samples->capacity, samples->count + 1) &&
           add_to_page(page->channels, index->channels, index->channel_count, &record.sample);
}

WS_INLINE bool fill_page(ws_loaded_page *page, ws_frame_file *frames) {
    ws_sample_list *lists = page->channels;
    const ws_sampled *channels = page->file->samples.channels;
    size_t channel_count = page->file->samples.channel_count;
    for (ws_frame frame; ws_frame_file_next(frames, WS_FRAME_BIT(WS_FRAME_ENERGY), &frame);)
        for (const uint8_t *at = frame.payload.at, *end = frame.payload.end; at != end;) {
            ws_cursor bytes = {at, end};
            ws_sample_record sample;
            if (WS_LIKELY(ws_take_plain_sample(&bytes, &sample) &&
                          add_to_page(lists, channels, channel_count, &sample))) {
                at = bytes.at;
                continue;
            }
            ws_cursor rest = {at, end};
            if (!add_record_to_page(page, &rest))
                return false;
            at = rest.at;
        }
    return true;
}

WS_BIT_INSTRUCTIONS static bool fill_page_with_bit_instructions(ws_loaded_page *page,
                                                                ws_frame_file *frames) {
    return fill_page(page, frames);
}

static bool load(ws_loaded_page *page, wattspan_error *error) {
    const ws_sample_index *index = &page->file->samples;
    bool ok = WS_RESERVE(page->channels, page->channel_capacity, index->channel_count);
    for (size_t i = 0; ok && i < index->channel_count; i++) {
        page->channels[i].count = 0;
        ok = ws_sample_list_add(&page->channels[i], sample_before(index, page->number, i));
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
    ok = ws_cpu_has_bit_instructions() ? fill_page_with_bit_instructions(page, &frames)
                                       : fill_page(page, &frames);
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

size_t ws_samples_from(ws_sample_reader *reader, const ws_file *file, size_t channel, int64_t time,
                       ws_sample *samples, size_t most) {
    const ws_sampled *all = &file->samples.channels[channel];
    if (time < all->first.time) {
        stand_still(all->first, -WS_MAX_TIME, all->first.time, samples);
        return 2;
    }
    const ws_sample_list *list =
        time < all->last.time ? list_around(reader, file, channel, time) : NULL;
    if (!list) {
        stand_still(all->last, WS_MIN(time, all->last.time), WS_MAX_TIME, samples);
        return 2;
    }
    size_t low = last_until(list, time);
    size_t count = WS_MIN(list->count - low, most);
    memcpy(samples, &list->items[low], count * sizeof *samples);
    if (count == 1) /* the file no longer has the rest of the page */
        samples[count++] = all->last;
    return count;
}

void ws_samples_around(ws_sample_reader *reader, const ws_file *file, size_t channel, int64_t time,
                       ws_sample pair[2]) {
    ws_samples_from(reader, file, channel, time, pair, 2);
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
