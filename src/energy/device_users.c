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
    ws_group_channels shared; /* of that host */
    bool has_module;
    const ws_file **logs; /* in use */
    size_t log_count;
    bool recorded;
} assignment;

/* A log keeps wall time, so its shift changes wherever the process's wall clock did. */
int64_t ws_use_shift(const ws_process *process, const ws_channel_use *use, int64_t time,
                     int64_t *until) {
    return use->is_log ? use->link.shift + ws_wall_clock_drift(&process->file->clock, time, until)
                       : ws_clock_link_shift(use->link, time, until);
}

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

/* The time in which `process` can use one of the channels of `owner`, which may be itself. */
typedef struct channel_view {
    const ws_process *owner; /* NULL for none */
    uint32_t channel;
    uint32_t stands_for;
    bool counted;
    int64_t from;
    int64_t to;
} channel_view;

static int64_t lead_of(const ws_process *owner, const ws_process *process) {
    return owner->header->start_wall - process->header->start_wall;
}

static const ws_channel_record *record_of(channel_view view) {
    return ws_file_channel(view.owner->file, view.channel);
}

/* Sources come by channel, so this visits each channel once. */
static bool begins_channel(const ws_sample_sources *sources, size_t at) {
    return at == 0 || sources->items[at].own_channel != sources->items[at - 1].own_channel;
}

static channel_view view_of(const ws_process *process, const ws_process *owner, uint32_t channel) {
    channel_view view = {owner, channel, channel};
    view.counted = !(record_of(view)->flags & WS_CHANNEL_UNCOUNTED);
    const ws_sample_sources *sources = &owner->energy->sources;
    bool found = false;
    for (size_t i = 0; i < sources->count; i++) {
        const ws_sample_source *source = &sources->items[i];
        if (source->own_channel != channel || source->from == source->to)
            continue;
        int64_t lead = lead_of(owner, process);
        if (!found)
            view.from = WS_MIN(WS_MAX(source->from + lead, 0), process->end);
        view.to = WS_MAX(view.from, WS_MIN(source->to + lead, process->end));
        found = true;
    }
    return view;
}

/* One use for each source of samples in the view's time, or an empty one if there is none. */
static bool add_view(assignment *work, ws_process *process, channel_view view) {
    ws_process_energy *energy = process->energy;
    const ws_sample_sources *sources = &view.owner->energy->sources;
    int64_t lead = lead_of(view.owner, process);
    size_t first = energy->use_count;
    ws_channel_use use = {.stands_for = view.stands_for, .counted = view.counted};
    for (size_t i = 0; i < sources->count; i++) {
        const ws_sample_source *source = &sources->items[i];
        use.from = WS_MAX(source->from + lead, view.from);
        use.to = WS_MIN(source->to + lead, view.to);
        if (source->own_channel != view.channel || use.from >= use.to)
            continue;
        use.file = source->reader->file;
        use.channel = source->channel;
        use.being_stored = source->reader->status == WS_STATUS_RUNNING;
        use.link = (ws_clock_link){source->link.shift - lead -
                                       (int64_t)(source->link.drift * (double)lead),
                                   source->link.drift};
        if (energy->use_count > first)
            energy->uses[energy->use_count - 1].continued = true;
        if (!add_use(work, process, use))
            return false;
    }
    return energy->use_count > first || add_use(work, process,
                                                (ws_channel_use){.file = view.owner->file,
                                                                 .channel = view.channel,
                                                                 .stands_for = view.stands_for,
                                                                 .counted = view.counted,
                                                                 .from = view.from,
                                                                 .to = view.from});
}

/* The counted readings that last longest beside the process, of `device` or else of any channel
 * with `flag`. */
static channel_view find_reader(const assignment *work, const ws_process *process,
                                const char *device, uint64_t flag) {
    channel_view best = {0};
    for (size_t i = 0; (*device || flag) && i < work->host_count; i++) {
        const ws_process *owner = work->host[i];
        const ws_sample_sources *sources = &owner->energy->sources;
        for (size_t at = 0; at < sources->count; at++) {
            uint32_t channel = sources->items[at].own_channel;
            const ws_channel_record *record = ws_file_channel(owner->file, channel);
            if (!begins_channel(sources, at) ||
                !(*device ? strcmp(device_of(record), device) == 0 : record->flags & flag))
                continue;
            channel_view view = view_of(process, owner, channel);
            if (view.counted && view.to - view.from > best.to - best.from)
                best = view;
        }
    }
    return best;
}

static channel_view find_outermost(const assignment *work, const ws_process *process,
                                   channel_view own) {
    channel_view outermost = own;
    for (int depth = 0; depth < DEEPEST_NESTING; depth++) {
        const ws_channel_record *record = record_of(outermost);
        bool in_module = work->has_module && record->flags & WS_CHANNEL_IN_MODULE;
        channel_view outer =
            find_reader(work, process, record->inside, in_module ? WS_CHANNEL_MODULE : 0);
        if (!outer.owner)
            break;
        outermost = outer;
    }
    return outermost;
}

/* With automatic timers a process is dated back to before its own estimate began. Until then its
 * CPU time was in the estimate of the wrapper around it, so it uses that. */
static bool add_wrappers_estimate(assignment *work, ws_process *process, channel_view own) {
    if (process->rank < 0 || own.from == 0 || !(record_of(own)->flags & WS_CHANNEL_PER_PROCESS))
        return true;
    for (size_t i = 0; i < work->host_count; i++) {
        const ws_process *wrapper = work->host[i];
        if (wrapper->rank >= 0 || wrapper->end == 0) /* with no time, it is around other runs too */
            continue;
        const ws_sample_sources *sources = &wrapper->energy->sources;
        for (size_t at = 0; at < sources->count; at++) {
            channel_view view = view_of(process, wrapper, sources->items[at].own_channel);
            view.stands_for = own.channel;
            view.to = WS_MIN(view.to, own.from);
            if (!begins_channel(sources, at) || !view.counted || view.from >= view.to ||
                !(record_of(view)->flags & WS_CHANNEL_PER_PROCESS))
                continue;
            if (!add_view(work, process, view))
                return false;
            process->energy->uses[process->energy->use_count - 1].continued = true;
        }
    }
    return true;
}

/* While a channel that includes its own is being read, the process shares that one instead. */
static bool add_own(assignment *work, ws_process *process, uint32_t channel) {
    channel_view own = view_of(process, process, channel);
    channel_view outer = own.counted ? find_outermost(work, process, own) : own;
    if (outer.owner == own.owner && outer.channel == own.channel)
        return (!own.counted || add_wrappers_estimate(work, process, own)) &&
               add_view(work, process, own);
    channel_view before = own;
    channel_view after = own;
    before.to = WS_MIN(own.to, outer.from);
    after.from = WS_MAX(own.from, outer.to);
    outer.stands_for = own.channel;
    own.counted = false;
    bool apart = outer.owner != own.owner;
    bool outlives = apart && (before.from < before.to || after.from < after.to);
    return (!apart || add_view(work, process, outer)) &&
           (outlives ? add_view(work, process, before) && add_view(work, process, after)
                     : add_view(work, process, own));
}

static bool borrow(assignment *work, ws_process *process, const ws_process *wrapper) {
    const ws_sample_sources *sources = &wrapper->energy->sources;
    for (size_t at = 0; at < sources->count; at++) {
        if (!begins_channel(sources, at))
            continue;
        channel_view view = view_of(process, wrapper, sources->items[at].own_channel);
        if (view.counted && view.from < view.to && !add_view(work, process, view))
            return false;
    }
    return true;
}

static bool add_recorded(assignment *work, ws_process *process) {
    const ws_sample_sources *sources = &process->energy->sources;
    for (size_t at = 0; at < sources->count; at++)
        if (begins_channel(sources, at) && !add_own(work, process, sources->items[at].own_channel))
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
        bool repeats = work->recorded && find_reader(work, process, record->device, 0).owner;
        ws_channel_use use = {
            .file = log,
            .channel = channel,
            .is_log = true,
            .link = {process->header->start_wall - log->header->process.start_wall},
            .counted = !(record->flags & WS_CHANNEL_UNCOUNTED) && !repeats,
            .to = ws_sample_index_channel(&log->samples, channel) ? process->end : 0};
        if (!add_use(work, process, use))
            return false;
    }
    return true;
}

static bool find_sources(assignment *work) {
    if (!ws_group_channels_list(&work->shared, work->host, work->host_count))
        return false;
    work->has_module = false;
    for (size_t i = 0; i < work->host_count; i++) {
        ws_process *process = work->host[i];
        if ((!process->energy && !(process->energy = calloc(1, sizeof *process->energy))) ||
            !ws_find_sample_sources(&work->shared, process, &process->energy->sources))
            return false;
        for (size_t id = 0; id < process->file->channel_capacity; id++) {
            const ws_channel_record *record = ws_file_channel(process->file, id);
            work->has_module |= record && record->flags & WS_CHANNEL_MODULE;
        }
    }
    return true;
}

static bool assign(assignment *work, ws_process *process) {
    process->energy->share_count = process->energy->use_count = 0;
    if (process->rank < 0 && process->end == 0) /* a wrapper that only lends its samples */
        return true;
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
        ok = find_sources(&work);
        for (size_t i = 0; ok && i < work.host_count; i++)
            ok = assign(&work, work.host[i]);
    }
    ws_names_free(&work.rows);
    ws_buffer_free(&work.key);
    free(work.shared.items);
    free(work.logs);
    free(sorted);
    return ok;
}
