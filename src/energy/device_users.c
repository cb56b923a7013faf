#include "energy/device_users.h"

#include <stdlib.h>

enum { DEEPEST_NESTING = 8 };

static bool is_log(const ws_run_entry *entry) {
    return entry->is_log && !entry->detached && entry->file->header;
}

/* With `given`, only logs that are not kept in the run's folder count. */
static bool any_log_replaces(const ws_run *run, bool given) {
    for (size_t i = 0; i < run->files->paths.count; i++) {
        const ws_run_entry *entry = &run->files->entries[i];
        if (is_log(entry) && (!given || entry->file->descriptor >= 0) &&
            strcmp(entry->file->header->process.job, WS_LOG_ADDS) != 0)
            return true;
    }
    return false;
}

typedef struct assignment {
    ws_run *run;
    ws_names rows; /* a key for each of the run's channels */
    ws_buffer key;
    ws_process **host; /* the processes of the host in hand */
    size_t host_count;
    const ws_file **logs; /* in use */
    size_t log_count;
    bool recorded;
} assignment;

static const char *device_of(const ws_channel_record *record) {
    return *record->device ? record->device : record->name;
}

static const char *row_key(assignment *work, const char *owner, const char *device) {
    ws_buffer_truncate(&work->key, 0);
    ws_buffer_printf(&work->key, "%zu:%s%s", strlen(owner), owner, device);
    return ws_buffer_string(&work->key);
}

static bool add_use(assignment *work, ws_process *process, ws_channel_use use) {
    ws_run *run = work->run;
    ws_process_energy *energy = process->energy;
    const ws_channel_record *record = ws_file_channel(use.file, use.channel);
    const char *host = use.file->header->process.host;
    const char *key = use.is_log ? row_key(work, use.file->path, record->name)
                                 : row_key(work, host, device_of(record));
    use.row = ws_names_add(&work->rows, key);
    if (use.row == WS_NO_NAME || work->key.failed ||
        !WS_RESERVE(run->channels, run->files->channel_capacity, use.row + 1) ||
        !WS_RESERVE(energy->uses, energy->use_capacity, energy->use_count + 1))
        return false;
    ws_source source = record->flags & WS_CHANNEL_ESTIMATED ? WS_ESTIMATED : WS_MEASURED;
    if (use.row == run->channel_count)
        run->channels[run->channel_count++] =
            (ws_channel){.host = host,
                         .record = record,
                         .source = use.is_log ? WS_FROM_LOG : source,
                         .log = use.is_log ? use.file->header->process.run_name : NULL,
                         .notes = &use.file->notes};
    use.to = WS_MAX(use.from, use.to);
    energy->uses[energy->use_count++] = use;
    return true;
}

/* The use that `process` can make of what `reader` recorded. */
static ws_channel_use use_of(const ws_process *process, const ws_process *reader, size_t channel) {
    const ws_sampled *sampled = ws_sample_index_channel(&reader->file->samples, channel);
    int64_t ahead = reader->header->start_wall - process->header->start_wall;
    ws_channel_use use = {
        .file = reader->file,
        .channel = (uint32_t)channel,
        .stands_for = (uint32_t)channel,
        .counted = !(ws_file_channel(reader->file, channel)->flags & WS_CHANNEL_UNCOUNTED)};
    if (sampled) {
        use.from = WS_MIN(WS_MAX(sampled->first.time + ahead, 0), process->end);
        use.to = WS_MIN(WS_MIN(sampled->last.time, reader->end) + ahead, process->end);
        use.to = WS_MAX(use.from, use.to);
    }
    return use;
}

/* The counted readings of `device` that last longest beside the process; `file` is NULL if none. */
static ws_channel_use find_reader(const assignment *work, const ws_process *process,
                                  const char *device) {
    ws_channel_use best = {0};
    for (size_t i = 0; *device && i < work->host_count; i++) {
        const ws_process *reader = work->host[i];
        for (size_t channel = 0; channel < reader->file->channel_capacity; channel++) {
            const ws_channel_record *record = ws_file_channel(reader->file, channel);
            if (!record || strcmp(device_of(record), device) != 0)
                continue;
            ws_channel_use use = use_of(process, reader, channel);
            if (use.counted && use.to - use.from > best.to - best.from)
                best = use;
        }
    }
    return best;
}

static ws_channel_use find_outermost(const assignment *work, const ws_process *process,
                                     ws_channel_use own) {
    ws_channel_use outermost = own;
    for (int depth = 0; depth < DEEPEST_NESTING; depth++) {
        const char *inside = ws_file_channel(outermost.file, outermost.channel)->inside;
        ws_channel_use outer = find_reader(work, process, inside);
        if (!outer.file)
            break;
        outermost = outer;
    }
    return outermost;
}

/* While a channel that includes its own is being read, the process shares that one instead. */
static bool add_own(assignment *work, ws_process *process, size_t channel) {
    ws_channel_use own = use_of(process, process, channel);
    ws_channel_use outer = own.counted ? find_outermost(work, process, own) : own;
    if (outer.file == own.file && outer.channel == own.channel)
        return add_use(work, process, own);
    ws_channel_use before = own;
    ws_channel_use after = own;
    before.to = WS_MIN(own.to, outer.from);
    after.from = WS_MAX(own.from, outer.to);
    outer.stands_for = own.channel;
    own.counted = false;
    bool apart = outer.file != own.file;
    bool outlives = apart && (before.from < before.to || after.from < after.to);
    return (!apart || add_use(work, process, outer)) &&
           (outlives ? add_use(work, process, before) && add_use(work, process, after)
                     : add_use(work, process, own));
}

static bool borrow(assignment *work, ws_process *process, const ws_process *wrapper) {
    for (size_t channel = 0; channel < wrapper->file->channel_capacity; channel++) {
        if (!ws_file_channel(wrapper->file, channel))
            continue;
        ws_channel_use use = use_of(process, wrapper, channel);
        if (use.counted && use.from < use.to && !add_use(work, process, use))
            return false;
    }
    return true;
}

static bool add_recorded(assignment *work, ws_process *process) {
    for (size_t channel = 0; channel < process->file->channel_capacity; channel++)
        if (ws_file_channel(process->file, channel) && !add_own(work, process, channel))
            return false;
    for (size_t i = 0; !process->energy->use_count && i < work->host_count; i++)
        if (work->host[i]->rank < 0 && process->rank >= 0 && !borrow(work, process, work->host[i]))
            return false;
    return true;
}

static bool add_log(assignment *work, ws_process *process, const ws_file *log) {
    const char *host = log->header->process.host;
    if (*host && strcmp(host, process->header->host) != 0)
        return true;
    for (uint32_t channel = 0; channel < log->channel_capacity; channel++) {
        const ws_channel_record *record = ws_file_channel(log, channel);
        if (!record)
            continue;
        bool repeats = work->recorded && find_reader(work, process, record->device).file;
        ws_channel_use use = {.file = log,
                              .channel = channel,
                              .is_log = true,
                              .counted = !(record->flags & WS_CHANNEL_UNCOUNTED) && !repeats,
                              .to = ws_sample_index_channel(&log->samples, channel) ? process->end
                                                                                    : 0};
        if (!add_use(work, process, use))
            return false;
    }
    return true;
}

static bool assign(assignment *work, ws_process *process) {
    if (!process->energy && !(process->energy = calloc(1, sizeof *process->energy)))
        return false;
    process->energy->share_count = process->energy->use_count = 0;
    if (work->recorded && !add_recorded(work, process))
        return false;
    for (size_t i = 0; i < work->log_count; i++)
        if (!add_log(work, process, work->logs[i]))
            return false;
    return true;
}

static int by_host(const void *left, const void *right) {
    const ws_process *a = *(ws_process *const *)left;
    const ws_process *b = *(ws_process *const *)right;
    int order = strverscmp(a->header->host, b->header->host);
    if (order == 0 && a->rank != b->rank)
        order = (uint64_t)a->rank < (uint64_t)b->rank ? -1 : 1;
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

bool ws_assign_channels(ws_run *run) {
    ws_process **sorted = calloc(run->process_count, sizeof *sorted);
    assignment work = {.run = run,
                       .recorded = !any_log_replaces(run, false),
                       .logs = calloc(run->files->paths.count, sizeof *work.logs)};
    bool ok = sorted && work.logs;
    bool kept_logs = !any_log_replaces(run, true);
    run->recorded_replaced = !work.recorded;
    for (size_t i = 0; ok && i < run->files->paths.count; i++) {
        const ws_run_entry *entry = &run->files->entries[i];
        if (is_log(entry) && (entry->file->descriptor >= 0 || kept_logs))
            work.logs[work.log_count++] = entry->file;
    }
    if (ok) {
        memcpy(sorted, run->processes, run->process_count * sizeof *sorted);
        qsort(sorted, run->process_count, sizeof *sorted, by_host);
    }
    run->channel_count = 0;
    for (size_t first = 0; ok && first < run->process_count; first += work.host_count) {
        work.host = sorted + first;
        for (work.host_count = 1; first + work.host_count < run->process_count; work.host_count++)
            if (strcmp(work.host[0]->header->host, work.host[work.host_count]->header->host) != 0)
                break;
        for (size_t i = 0; ok && i < work.host_count; i++)
            ok = assign(&work, work.host[i]);
    }
    ws_names_free(&work.rows);
    ws_buffer_free(&work.key);
    free(work.logs);
    free(sorted);
    return ok;
}
