#include "analysis/sweep/shared_devices.h"

#include "energy/device_users.h"
#include "reader/sample_reader.h"

#include <stdlib.h>
#include <string.h>

typedef struct adding {
    ws_shared_devices *devices;
    const ws_run *run;
    const ws_process *process;
    ws_sample_reader samples;
    ws_buffer text;
    double joules[WS_ESTIMATED + 1]; /* by source */
} adding;

/* A UUID names a GPU everywhere, also in containers that have host names of their own. */
static void put_key(ws_buffer *key, const ws_channel *channel) {
    const ws_channel_record *record = channel->record;
    if (channel->source == WS_ESTIMATED)
        ws_buffer_printf(key, "estimate\n%s\n%s", channel->host, record->name);
    else if (strncmp(record->device, "GPU-", 4) == 0 || strncmp(record->device, "MIG-", 4) == 0)
        ws_buffer_text(key, record->device);
    else
        ws_buffer_printf(key, "%s\n%s\n%s", channel->log ? channel->log : "", channel->host,
                         *record->device ? record->device : record->name);
}

static const char *model_of(const ws_channel *channel) {
    static const char *const kinds[] = {NULL, "GPU", "CPU", "memory", "platform"};
    const ws_channel_record *record = channel->record;
    if (*record->model && channel->source != WS_ESTIMATED)
        return record->model;
    return record->kind && record->kind < WS_COUNT(kinds) ? kinds[record->kind] : record->name;
}

static const char *keep(ws_shared_devices *devices, const char *text) {
    uint32_t number = ws_names_add(&devices->texts, text);
    return number == WS_NO_NAME ? NULL : devices->texts.texts[number];
}

/* NULL if out of memory. */
static ws_shared_device *device_of(adding *work, const ws_channel *channel) {
    ws_shared_devices *devices = work->devices;
    size_t count = devices->keys.count;
    ws_buffer_truncate(&work->text, 0);
    put_key(&work->text, channel);
    const char *key = ws_buffer_string(&work->text);
    ws_shared_device fresh = {keep(devices, model_of(channel)),
                              keep(devices, channel->record->model), channel->record->kind,
                              channel->source};
    if (work->text.failed || !fresh.model || !fresh.method ||
        !WS_RESERVE(devices->items, devices->capacity, count + 1))
        return NULL;
    uint32_t number = ws_names_add(&devices->keys, key);
    if (number == WS_NO_NAME)
        return NULL;
    if (number == count)
        devices->items[number] = fresh;
    else if (*fresh.method && !*devices->items[number].method)
        devices->items[number].model = fresh.model;
    return &devices->items[number];
}

/* What to add to a time of the process to get its host's wall time. It holds until `*until`. */
static int64_t wall_shift(const ws_process *process, int64_t time, int64_t *until) {
    return process->header->start_wall + ws_wall_clock_drift(&process->file->clock, time, until);
}

static ws_sample sample_at(adding *work, const ws_channel_share *share, int64_t time) {
    return ws_sample_at(&work->samples, share->file, share->channel, time + share->shift);
}

/* Adds a period with readings, on the process's clock. */
static bool add_read(adding *work, ws_shared_device *device, const ws_channel_share *share,
                     ws_time_range period, ws_source source) {
    for (int64_t from = period.from, to; from < period.to; from = to) {
        int64_t shift = wall_shift(work->process, from, &to);
        to = WS_MIN(to, period.to);
        ws_time_range wall = {from + shift, to + shift};
        for (ws_time_range gap = {.to = wall.from}; gap.to < wall.to;) {
            gap = ws_time_set_first_gap(&device->read, (ws_time_range){gap.to, wall.to});
            work->joules[source] +=
                share->weight * (sample_at(work, share, gap.to - shift).joules -
                                 sample_at(work, share, gap.from - shift).joules);
        }
        if (!ws_time_set_add(&device->read, wall) ||
            (source == WS_FROM_LOG && !ws_time_set_add(&device->used, wall)))
            return false;
    }
    return true;
}

/* Time in which the sensor failed is left open, as another run may have readings of it. */
static bool add_share(adding *work, ws_shared_device *device, const ws_channel_share *share,
                      ws_source source) {
    ws_sample first = sample_at(work, share, share->from);
    ws_sample last = sample_at(work, share, share->to);
    ws_time_range period = {WS_MAX(first.time - share->shift, share->from),
                            WS_MIN(last.time - share->shift, share->to)};
    if (last.missed == first.missed)
        return add_read(work, device, share, period, source);
    for (int64_t from = period.from, to; from < period.to; from = to) {
        ws_sample pair[2];
        ws_samples_around(&work->samples, share->file, share->channel, from + share->shift, pair);
        to = pair[1].time - share->shift;
        to = to > from ? WS_MIN(to, period.to) : period.to;
        bool failed = pair[1].missed > pair[0].missed && pair[1].joules == pair[0].joules;
        if (!failed && !add_read(work, device, share, (ws_time_range){from, to}, source))
            return false;
    }
    return true;
}

/* A device is in use while the process lives, whether or not its sensor answers. */
static bool add_life(const ws_process *process, ws_shared_device *device) {
    for (int64_t from = 0, to; from < process->end; from = to) {
        int64_t shift = wall_shift(process, from, &to);
        to = WS_MIN(to, process->end);
        if (!ws_time_set_add(&device->used, (ws_time_range){from + shift, to + shift}))
            return false;
    }
    return true;
}

/* Every share was cut from one of the process's uses. */
static const ws_channel *channel_of(const adding *work, const ws_channel_share *share) {
    const ws_channel_use *use = work->process->energy->uses;
    while (use->file != share->file || use->channel != share->channel)
        use++;
    return &work->run->channels[use->row];
}

static bool add_process(adding *work) {
    const ws_process_energy *energy = work->process->energy;
    for (size_t i = 0; i < energy->use_count; i++) {
        const ws_channel_use *use = &energy->uses[i];
        if (!use->counted || use->is_log)
            continue;
        ws_shared_device *device = device_of(work, &work->run->channels[use->row]);
        if (!device || !add_life(work->process, device))
            return false;
    }
    for (size_t i = 0; i < energy->share_count; i++) {
        const ws_channel_share *share = &energy->shares[i];
        const ws_channel *channel = channel_of(work, share);
        if (channel->source == WS_ESTIMATED) {
            work->joules[WS_ESTIMATED] += share->joules;
            continue;
        }
        ws_shared_device *device = device_of(work, channel);
        if (!device || !add_share(work, device, share, channel->source))
            return false;
    }
    return true;
}

bool ws_shared_devices_add_run(ws_shared_devices *devices, const ws_run *run,
                               wattspan_error *error) {
    adding work = {devices, run, .samples = {.most_pages = 32}};
    bool ok = true;
    for (size_t i = 0; ok && i < run->process_count; i++) {
        work.process = run->processes[i];
        ok = add_process(&work);
    }
    ws_buffer_free(&work.text);
    ok = ws_sample_reader_close(&work.samples, error) && (ok || ws_fail_memory(error));
    for (size_t i = 0; i < devices->keys.count; i++) {
        ws_shared_device *device = &devices->items[i];
        if (!ok) {
            device->read.count = device->read.settled;
            device->used.count = device->used.settled;
        }
        ws_time_set_settle(&device->read);
        ws_time_set_settle(&device->used);
    }
    if (ok) {
        devices->measured_joules += work.joules[WS_MEASURED];
        devices->logged_joules += work.joules[WS_FROM_LOG];
        devices->estimated_joules += work.joules[WS_ESTIMATED];
    }
    return ok;
}

void ws_shared_devices_free(ws_shared_devices *devices) {
    for (size_t i = 0; i < devices->keys.count; i++) {
        ws_time_set_free(&devices->items[i].read);
        ws_time_set_free(&devices->items[i].used);
    }
    free(devices->items);
    ws_names_free(&devices->keys);
    ws_names_free(&devices->texts);
    *devices = (ws_shared_devices){0};
}
