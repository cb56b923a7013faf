#include "analysis/system_points.h"

#include "energy/device_users.h"

#include <stdlib.h>

/* Throttle reasons are bits, which no chart can show. */
static const struct {
    const char *name;
    double unit;
} gauge_scalars[WS_GAUGE_COUNT] = {[WS_GAUGE_UTILIZATION] = {"utilization", 1000},
                                   [WS_GAUGE_MEMORY] = {"memory_bytes", 1},
                                   [WS_GAUGE_CLOCK] = {"clock_mhz", 1},
                                   [WS_GAUGE_TEMPERATURE] = {"temperature_c", 1},
                                   [WS_GAUGE_CORES] = {"cores", 1000}};

typedef struct channel_progress {
    const ws_sample_source
        *source; /* NULL if the process does not use it. Set anew in each visit */
    bool sampled;
    ws_sample_record last;
} channel_progress;

typedef struct ws_file_progress {
    const ws_process *reader;
    uint64_t offset;
    channel_progress *channels;
    size_t channel_capacity;
    /* Another process's records have its steps, so this one's come from its own pulses. */
    uint64_t pulse_offset;
    int64_t next_pulse_at;
    int64_t step, next_step;
} ws_file_progress;

typedef struct file_visit {
    const ws_process *process;
    ws_file_progress *read;
    ws_frame_file pulses;
    ws_system_point_visitor *visit;
    void *context;
} file_visit;

static int64_t own_step_at(file_visit *work, int64_t time) {
    ws_file_progress *read = work->read;
    ws_frame frame;
    ws_record record;
    while (read->next_pulse_at <= time) {
        read->step = read->next_step;
        if (!ws_frame_file_next(&work->pulses, WS_FRAME_BIT(WS_FRAME_PULSE), &frame))
            break;
        if (ws_record_next(&frame.payload, &record) != WS_DECODED || record.kind != WS_RECORD_PULSE)
            continue;
        read->next_step = WS_MAX(record.pulse.next_step, 1) - 1;
        read->step = read->next_pulse_at ? read->step : read->next_step;
        read->next_pulse_at = (int64_t)record.pulse.time;
    }
    return read->step;
}

static bool deliver(file_visit *work, ws_system_point point) {
    if (work->read->reader != work->process)
        point.step = own_step_at(work, point.time);
    return work->visit(work->context, &point);
}

static int64_t own_time(const ws_sample_source *source, uint64_t time) {
    return ws_clock_link_back(source->link, (int64_t)time);
}

static size_t series_id(size_t source, size_t gauge) {
    return source * (WS_GAUGE_COUNT + 1) + gauge;
}

static bool is_in_use(const ws_process *process, const ws_sample_source *source, int64_t from,
                      int64_t to) {
    if (!ws_file_channel(process->file, source->own_channel)->group)
        return true;
    /* Its reader's file may be a little ahead of its own. */
    bool goes_on = process->status == WS_STATUS_RUNNING && source->to == process->end;
    return to > source->from && (from < source->to || goes_on);
}

static bool visit_sample(file_visit *work, const ws_sample_record *sample) {
    if (sample->channel >= work->read->channel_capacity)
        return true;
    channel_progress *channel = &work->read->channels[sample->channel];
    const ws_sample_source *source = channel->source;
    ws_sample_record last = channel->last;
    bool follows_one = channel->sampled;
    channel->last = *sample;
    channel->sampled = true;
    int64_t missed = sample->missed > last.missed ? (int64_t)(sample->missed - last.missed) : 0;
    int64_t known = (int64_t)sample->time - (int64_t)last.time - missed;
    if (!source || !follows_one || known <= 0 || sample->microjoules < last.microjoules)
        return true;
    int64_t time = own_time(source, sample->time);
    if (!is_in_use(work->process, source, own_time(source, last.time), time))
        return true;
    double watts = (double)(sample->microjoules - last.microjoules) * 1e3 / (double)known;
    return deliver(
        work,
        (ws_system_point){.id = series_id(source->own_channel + 1, WS_GAUGE_COUNT),
                          .source = ws_file_channel(work->process->file, source->own_channel)->name,
                          .time = time,
                          .step = sample->step,
                          .value = watts});
}

static bool visit_gauges(file_visit *work, const ws_gauge_record *gauges) {
    const ws_process *process = work->process;
    ws_system_point point = {.source = "cpu", .time = (int64_t)gauges->time, .step = gauges->step};
    size_t own_source = 0;
    if (gauges->source) {
        const ws_sample_source *source = gauges->source <= work->read->channel_capacity
                                             ? work->read->channels[gauges->source - 1].source
                                             : NULL;
        if (!source)
            return true;
        own_source = source->own_channel + 1;
        point.source = ws_file_channel(process->file, source->own_channel)->name;
        point.time = own_time(source, gauges->time);
    } else if (work->read->reader != process) {
        return true;
    }
    if (point.time < 0 || (point.time > process->end && process->status != WS_STATUS_RUNNING))
        return true;
    for (ws_gauge gauge = 0; gauge < WS_GAUGE_COUNT; gauge++) {
        if (!gauge_scalars[gauge].name || !ws_gauge_is_known(gauges, gauge))
            continue;
        point.id = series_id(own_source, gauge);
        point.gauge = gauge_scalars[gauge].name;
        point.value = (double)gauges->values[gauge] / gauge_scalars[gauge].unit;
        if (!deliver(work, point))
            return false;
    }
    return true;
}

static bool find_sources(ws_file_progress *read, const ws_process *process) {
    if (!WS_RESERVE(read->channels, read->channel_capacity, read->reader->file->channel_capacity))
        return false;
    for (size_t i = 0; i < read->channel_capacity; i++)
        read->channels[i].source = NULL;
    const ws_sample_sources *sources = &process->energy->sources;
    for (size_t i = 0; i < sources->count; i++)
        if (sources->items[i].reader == read->reader)
            read->channels[sources->items[i].channel].source = &sources->items[i];
    return true;
}

static bool visit_file(file_visit *work, wattspan_error *error) {
    ws_file_progress *read = work->read;
    const ws_file *file = read->reader->file;
    ws_frame_file frames;
    if (!find_sources(read, work->process))
        return ws_fail_memory(error);
    if (!ws_file_open_frames(file, &frames, error))
        return false;
    if (!ws_file_open_frames(work->process->file, &work->pulses, error)) {
        ws_frame_file_close(&frames);
        return false;
    }
    frames.read_ahead = work->pulses.read_ahead = WS_SKIMMING_READ;
    frames.offset = read->offset;
    work->pulses.offset = read->pulse_offset;
    bool going = true;
    ws_frame frame;
    ws_record record;
    while (going && ws_frame_file_next(&frames, WS_FRAME_BIT(WS_FRAME_ENERGY), &frame))
        while (going && ws_record_next(&frame.payload, &record) == WS_DECODED)
            going = record.kind == WS_RECORD_SAMPLE   ? visit_sample(work, &record.sample)
                    : record.kind == WS_RECORD_GAUGES ? visit_gauges(work, &record.gauges)
                                                      : true;
    read->offset = frames.size;
    read->pulse_offset = work->pulses.offset;
    going = ws_file_close_frames(work->process->file, &work->pulses, going ? error : NULL) && going;
    return ws_file_close_frames(file, &frames, going ? error : NULL) && going;
}

static bool add_reader(ws_system_progress *progress, const ws_process *reader) {
    for (size_t i = 0; i < progress->count; i++)
        if (progress->files[i].reader == reader)
            return true;
    if (!WS_RESERVE(progress->files, progress->capacity, progress->count + 1))
        return false;
    progress->files[progress->count++] = (ws_file_progress){.reader = reader};
    return true;
}

/* A reader keeps a device until it ends, so this is the order in which they read it. */
static int by_end(const void *left, const void *right) {
    const ws_process *a = ((const ws_file_progress *)left)->reader;
    const ws_process *b = ((const ws_file_progress *)right)->reader;
    int64_t a_end = ws_wall_time(a, a->file->end);
    int64_t b_end = ws_wall_time(b, b->file->end);
    return (a_end > b_end) - (a_end < b_end);
}

bool ws_visit_system_points(ws_system_progress *progress, const ws_process *process,
                            ws_system_point_visitor *visit, void *context, wattspan_error *error) {
    const ws_sample_sources *sources = &process->energy->sources;
    bool ok = add_reader(progress, process);
    for (size_t i = 0; ok && i < sources->count; i++)
        ok = add_reader(progress, sources->items[i].reader);
    if (!ok)
        return ws_fail_memory(error);
    qsort(progress->files, progress->count, sizeof *progress->files, by_end);
    for (size_t i = 0; ok && i < progress->count; i++)
        ok = visit_file(&(file_visit){process, &progress->files[i], {0}, visit, context}, error);
    return ok;
}

void ws_system_progress_free(ws_system_progress *progress) {
    for (size_t i = 0; i < progress->count; i++)
        free(progress->files[i].channels);
    free(progress->files);
    *progress = (ws_system_progress){0};
}

static bool visit_gauge_series(const char *source, uint64_t known, ws_system_point_visitor *visit,
                               void *context) {
    for (ws_gauge gauge = 0; gauge < WS_GAUGE_COUNT; gauge++)
        if (gauge_scalars[gauge].name && known >> gauge & 1 &&
            !visit(context,
                   &(ws_system_point){.source = source, .gauge = gauge_scalars[gauge].name}))
            return false;
    return true;
}

bool ws_visit_system_series(const ws_process *process, ws_system_point_visitor *visit,
                            void *context) {
    const ws_sample_sources *sources = &process->energy->sources;
    for (size_t i = 0; i < sources->count; i++) {
        const ws_file *file = sources->items[i].reader->file;
        uint32_t channel = sources->items[i].channel;
        const char *name = ws_file_channel(process->file, sources->items[i].own_channel)->name;
        bool has_power =
            channel < file->samples.channel_count && file->samples.channels[channel].was_read;
        uint64_t known = channel < file->gauge_capacity ? file->gauges[channel].known : 0;
        if ((has_power && !visit(context, &(ws_system_point){.source = name})) ||
            !visit_gauge_series(name, known, visit, context))
            return false;
    }
    return visit_gauge_series("cpu", process->file->own_gauges.known, visit, context);
}
