#include "energy/sample_sources.h"

#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

/* Clocks' rates are measured to a few parts in a million, and NTP may bend that by 500. */
#define MOST_DRIFT 2e-3
/* Two readers' samples that meet this closely have no gap between them, but for rounding. */
#define SEAM (5 * WS_MILLISECOND)

typedef struct ws_group_channel {
    uint64_t group;
    const ws_process *reader;
    uint32_t channel;
} ws_group_channel;

static int64_t power_of_two_below(int64_t value) {
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)WS_MAX(value, 1)));
}

/* The stretches of one shift grow with the run's length too, which keeps their number small. */
int64_t ws_clock_link_shift(ws_clock_link link, int64_t time, int64_t *until) {
    time = WS_MIN(WS_MAX(time, 0), WS_LONGEST_RUN);
    double steady = fmin((double)WS_MILLISECOND / fabs(link.drift), (double)(2 * WS_LONGEST_RUN));
    int64_t length = power_of_two_below(WS_MAX((int64_t)steady, time / 512));
    int64_t start = time / length * length;
    if (until)
        *until = start + length;
    return link.shift + (int64_t)(link.drift * (double)start);
}

int64_t ws_clock_link_back(ws_clock_link link, int64_t time) {
    return time - ws_clock_link_shift(link, time - link.shift, NULL);
}

/* Both clocks are straight functions of the host's ticks. The wall clock would not do: it jumps. */
static ws_clock_link link_between(const ws_channel_record *own, const ws_channel_record *other) {
    double drift = other->tick_nanoseconds / own->tick_nanoseconds - 1;
    double shift = (double)(own->first_tick - other->first_tick) * other->tick_nanoseconds;
    double most = (double)WS_LONGEST_RUN;
    return (ws_clock_link){llround(fmax(fmin(shift, most), -most)),
                           fabs(drift) <= MOST_DRIFT ? drift : 0};
}

bool ws_are_one_device(const ws_channel_record *first, const ws_channel_record *second) {
    return first && second && first->group && second->group &&
           strcmp(first->device, second->device) == 0;
}

static int by_group(const void *left, const void *right) {
    uint64_t a = ((const ws_group_channel *)left)->group;
    uint64_t b = ((const ws_group_channel *)right)->group;
    return (a > b) - (a < b);
}

bool ws_group_channels_list(ws_group_channels *channels, ws_process *const *host, size_t count) {
    channels->count = 0;
    for (size_t i = 0; i < count; i++) {
        for (uint32_t id = 0; id < host[i]->file->channel_capacity; id++) {
            const ws_channel_record *record = ws_file_channel(host[i]->file, id);
            if (!record || !record->group || record->flags & WS_CHANNEL_FOLLOWED)
                continue;
            if (!WS_RESERVE(channels->items, channels->capacity, channels->count + 1))
                return false;
            channels->items[channels->count++] = (ws_group_channel){record->group, host[i], id};
        }
    }
    if (channels->count > 1)
        qsort(channels->items, channels->count, sizeof *channels->items, by_group);
    return true;
}

/* Where a channel's samples begin, on its file's clock. Damage may have taken the first ones. */
static int64_t first_time(const ws_file *file, size_t channel, const ws_sampled *sampled) {
    int64_t since = (int64_t)WS_MIN(ws_file_channel(file, channel)->since, WS_LONGEST_RUN);
    return WS_MAX(sampled->first.time, since > WS_PROMPT_START ? since : 0);
}

static int64_t last_time(const ws_file *file, size_t channel, const ws_sampled *sampled) {
    int64_t last = sampled->last.time;
    for (size_t later = channel + 1; later < file->channel_capacity; later++) {
        const ws_sampled *mended = ws_sample_index_channel(&file->samples, later);
        if (mended &&
            ws_are_one_device(ws_file_channel(file, channel), ws_file_channel(file, later)))
            last = WS_MIN(last, first_time(file, later, mended));
    }
    return last;
}

static bool add_source(ws_sample_sources *sources, const ws_process *process, uint32_t own_channel,
                       const ws_process *reader, uint32_t channel) {
    const ws_file *file = reader->file;
    ws_sample_source source = {own_channel, reader, channel};
    if (reader != process)
        source.link = link_between(ws_file_channel(process->file, own_channel),
                                   ws_file_channel(file, channel));
    const ws_sampled *sampled = ws_sample_index_channel(&file->samples, channel);
    if (sampled) {
        int64_t from = ws_clock_link_back(source.link, first_time(file, channel, sampled));
        int64_t to = ws_clock_link_back(source.link, last_time(file, channel, sampled));
        source.from = WS_MIN(WS_MAX(from, 0), process->file->end);
        source.to = WS_MAX(WS_MIN(to, process->file->end), source.from);
    }
    if (!WS_RESERVE(sources->items, sources->capacity, sources->count + 1))
        return false;
    sources->items[sources->count++] = source;
    return true;
}

static int by_start(const void *left, const void *right) {
    const ws_sample_source *a = left;
    const ws_sample_source *b = right;
    if (a->from != b->from)
        return a->from < b->from ? -1 : 1;
    if (a->to != b->to)
        return a->to < b->to ? -1 : 1;
    if (a->reader != b->reader)
        return a->reader->index < b->reader->index ? -1 : 1;
    return (a->channel > b->channel) - (a->channel < b->channel);
}

/* Each source serves from the end of the one before, which a new reader's first samples repeat. */
static void remove_overlaps(ws_sample_source *sources, size_t count) {
    qsort(sources, count, sizeof *sources, by_start);
    int64_t reached = 0;
    for (ws_sample_source *source = sources; source < sources + count; source++) {
        if (source->to <= WS_MAX(source->from, reached)) {
            source->from = source->to = 0;
            continue;
        }
        if (source->from - reached <= (reached ? SEAM : WS_PROMPT_START))
            source->from = reached;
        reached = source->to;
    }
}

static size_t first_of_group(const ws_group_channels *channels, uint64_t group) {
    size_t low = 0;
    for (size_t high = channels->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (channels->items[middle].group < group)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool add_device(const ws_group_channels *channels, const ws_process *process, uint32_t id,
                       ws_sample_sources *sources) {
    const ws_channel_record *own = ws_file_channel(process->file, id);
    size_t first = sources->count;
    bool ok = add_source(sources, process, id, process, id);
    if (!own->group)
        return ok;
    for (uint32_t earlier = 0; ok && earlier < id; earlier++)
        if (ws_are_one_device(own, ws_file_channel(process->file, earlier)))
            ok = add_source(sources, process, id, process, earlier);
    for (size_t i = first_of_group(channels, own->group);
         ok && i < channels->count && channels->items[i].group == own->group; i++) {
        ws_group_channel other = channels->items[i];
        if (other.reader != process &&
            ws_are_one_device(own, ws_file_channel(other.reader->file, other.channel)))
            ok = add_source(sources, process, id, other.reader, other.channel);
    }
    if (ok)
        remove_overlaps(sources->items + first, sources->count - first);
    return ok;
}

/* A mended device has several ids. It takes the place of its first, and the record of its last. */
static bool is_first_of_device(const ws_file *file, uint32_t id, uint32_t *last) {
    *last = id;
    for (uint32_t other = 0; ws_file_channel(file, id)->group && other < file->channel_capacity;
         other++) {
        if (!ws_are_one_device(ws_file_channel(file, id), ws_file_channel(file, other)))
            continue;
        if (other < id)
            return false;
        *last = other;
    }
    return true;
}

bool ws_find_sample_sources(const ws_group_channels *channels, const ws_process *process,
                            ws_sample_sources *sources) {
    sources->count = 0;
    for (uint32_t id = 0, last = 0; id < process->file->channel_capacity; id++)
        if (ws_file_channel(process->file, id) && is_first_of_device(process->file, id, &last) &&
            !add_device(channels, process, last, sources))
            return false;
    return true;
}
