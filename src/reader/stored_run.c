#include "reader/stored_run.h"

#include "format/limits.h"
#include "reader/attempts.h"
#include "reader/index_cache.h"
#include "store/folder.h"
#include "support/clock.h"
#include "support/parallel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Pulses come every second, but a network file system may hold them back for half a minute. */
#define STALE_HEARTBEAT (60 * WS_SECOND)

enum { KEPT_SAMPLES = (8 << 20) / sizeof(ws_sample) };

const char *ws_status_name(ws_status status) {
    static const char *const names[] = {"finished", "crashed", "failed", "running"};
    return names[status];
}

const char *ws_source_name(unsigned sources) {
    static const char *const names[] = {
        [WS_MEASURED] = "measured", [WS_FROM_LOG] = "log", [WS_ESTIMATED] = "estimated"};
    return sources & (sources - 1) ? "mixed" : names[sources];
}

static ws_run_entry *add_entry(ws_run_files *files, const char *path, int descriptor, bool is_log) {
    ws_file *file = ws_file_new(path, descriptor);
    if (!file || !WS_RESERVE(files->entries, files->entry_capacity, files->paths.count + 1) ||
        ws_names_add(&files->paths, path) == WS_NO_NAME) {
        ws_file_free(file);
        return NULL;
    }
    file->number = (uint32_t)files->paths.count - 1;
    ws_run_entry *entry = &files->entries[file->number];
    *entry = (ws_run_entry){.file = file, .is_log = is_log};
    return entry;
}

static bool discover(ws_run *run, const char *suffix, bool are_logs, wattspan_error *error) {
    ws_paths paths;
    if (!ws_list_folder(run->folder, suffix, &paths, error))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < paths.count; i++)
        if (ws_names_find(&run->files->paths, paths.items[i]) == WS_NO_NAME)
            ok = add_entry(run->files, paths.items[i], -1, are_logs) != NULL;
    ws_paths_free(&paths);
    return ok || ws_fail_memory(error);
}

static bool has_fresh_heartbeat(const ws_file *file) {
    int64_t now = ws_system_time(CLOCK_REALTIME);
    int64_t beat = file->header->process.start_wall + file->end +
                   ws_wall_clock_drift(&file->clock, file->end, NULL);
    if (beat > now + STALE_HEARTBEAT)
        beat = file->identity.modified;
    return beat > now - STALE_HEARTBEAT;
}

static ws_status status_of(const ws_run_files *files, const ws_file *file) {
    if (file->pulse.state != WS_RUNNING)
        return file->pulse.state == WS_FINISHED ? WS_STATUS_FINISHED : WS_STATUS_FAILED;
    ws_liveness liveness = ws_process_liveness(&files->here, &file->header->process);
    bool alive = liveness == WS_ELSEWHERE ? has_fresh_heartbeat(file) : liveness == WS_ALIVE;
    return alive ? WS_STATUS_RUNNING : WS_STATUS_CRASHED;
}

static bool has_grown(ws_run_entry *entry) {
    struct stat status;
    if (entry->file->descriptor < 0 && stat(entry->file->path, &status) == 0)
        entry->size = (uint64_t)status.st_size;
    return entry->size > entry->file->size;
}

static bool scan_entry(void *context, size_t number, wattspan_error *error) {
    const ws_run *run = context;
    const ws_run_entry *entry = &run->files->entries[number];
    bool index_spans = run->options.depth == WS_INDEXED;
    if (entry->size <= entry->file->size)
        return true;
    return entry->file->size ? ws_file_scan(entry->file, index_spans, error)
                             : ws_file_scan_cached(entry->file, index_spans, run->cache,
                                                   &run->options.cache, error);
}

static bool link_entry(void *context, size_t number, wattspan_error *error) {
    ws_run *run = context;
    return ws_file_link(run->files->entries[number].file, &run->tree, &run->files->track_count) ||
           ws_fail_memory(error);
}

/* Threads take a file each. They are linked in order, so nodes and tracks get the same numbers. */
static bool scan_grown_files(ws_run *run, bool *changed, wattspan_error *error) {
    ws_run_files *files = run->files;
    size_t count = files->paths.count;
    size_t large_count = 0;
    uint64_t unread = 0;
    for (ws_run_entry *entry = files->entries; entry && entry < files->entries + count; entry++) {
        unread += has_grown(entry) ? entry->size - entry->file->size : 0;
        large_count += entry->size >= WS_WORTH_A_THREAD;
    }
    for (ws_run_entry *entry = files->entries; entry && entry < files->entries + count; entry++) {
        entry->file->has_spare_thread =
            entry->size >= WS_WORTH_A_THREAD && large_count < run->options.threads;
        if (!entry->file->size && run->options.depth == WS_INDEXED)
            entry->file->samples.room = KEPT_SAMPLES / count;
    }
    *changed |= unread > 0;
    ws_tasks scans = {count, run, scan_entry, link_entry};
    bool ok = ws_run_tasks(&scans, unread < WS_WORTH_A_THREAD ? 1 : run->options.threads, error);
    ws_cache_trim(run->cache);
    return ok;
}

static bool rank_has_header(const ws_run_files *files, uint64_t rank) {
    for (size_t i = 0; i < files->paths.count; i++) {
        const ws_record *header = files->entries[i].file->header;
        if (header && !files->entries[i].is_log && header->process.rank == rank)
            return true;
    }
    return false;
}

/* A file that lost every copy of its header is taken for the first rank that has no file. */
static bool guess_header(const ws_run *run, ws_file *file) {
    const char *slash = strrchr(run->folder, '/');
    int64_t start = WS_MIN(WS_MAX(file->identity.modified, file->end) - file->end, WS_MAX_TIME);
    ws_record guess = {.kind = WS_RECORD_PROCESS,
                       .process = {.run_id = slash ? slash + 1 : run->folder,
                                   .start_wall = start,
                                   .timing_prefix = "timing",
                                   .system_prefix = "system"}};
    for (size_t i = 0; i < run->files->paths.count; i++)
        if (run->files->entries[i].file->header && !run->files->entries[i].is_log)
            guess = *run->files->entries[i].file->header;
    guess.process.role = WS_ROLE_RANK;
    guess.process.pid = 0;
    for (guess.process.rank = 0; rank_has_header(run->files, guess.process.rank);)
        guess.process.rank++;
    file->header_guessed = true;
    return (file->header = ws_record_copy(&guess)) != NULL;
}

static bool add_process(ws_run *run, ws_run_entry *entry) {
    if ((!entry->file->header && !guess_header(run, entry->file)) ||
        !WS_RESERVE(run->processes, run->files->process_capacity, run->process_count + 1) ||
        !(entry->process = calloc(1, sizeof *entry->process)))
        return false;
    *entry->process = (ws_process){.index = run->process_count, .file = entry->file};
    run->processes[run->process_count++] = entry->process;
    return true;
}

/* A wrapper lives as long as its command. If that made other runs too, the wrapper's time, energy
 * and exit status are not this run's, and its file only supplies readings to the ranks. */
static bool wraps_other_runs(const ws_run *run, const ws_process *process) {
    if (process->file->header->process.role != WS_ROLE_WRAPPER)
        return false;
    bool has_ranks = false;
    for (size_t i = 0; !has_ranks && i < run->files->paths.count; i++) {
        const ws_run_entry *entry = &run->files->entries[i];
        const ws_record *header = entry->file->header;
        has_ranks = header && !entry->is_log && header->process.role == WS_ROLE_RANK;
    }
    ws_paths siblings = {0};
    bool found = has_ranks && ws_list_folder(run->folder, WS_SIBLING_SUFFIX, &siblings, NULL) &&
                 siblings.count > 0;
    ws_paths_free(&siblings);
    return found;
}

static bool update_process(ws_run *run, ws_process *process, bool *changed, wattspan_error *error) {
    ws_status status = status_of(run->files, process->file);
    if (status == WS_STATUS_CRASHED) {
        /* It may have finished and left since its file was read. */
        uint32_t number = process->file->number;
        *changed |= has_grown(&run->files->entries[number]);
        if (!scan_entry(run, number, error) || !link_entry(run, number, error))
            return false;
        status = status_of(run->files, process->file);
    }
    int64_t end = process->file->end;
    if (wraps_other_runs(run, process)) {
        status = WS_STATUS_FINISHED;
        end = 0;
    }
    *changed |= status != process->status || end != process->end;
    process->status = status;
    process->header = &process->file->header->process;
    process->end = end;
    return true;
}

static bool fail_empty(const ws_run *run, wattspan_error *error) {
    const ws_run_entry *first = run->files->paths.count ? &run->files->entries[0] : NULL;
    if (!first || first->is_log)
        return ws_fail(error, WATTSPAN_BAD_INPUT, "%s is not a wattspan run: it has no %s file",
                       run->folder, WS_RUN_FILE_SUFFIX);
    return ws_fail(error, WATTSPAN_BAD_INPUT, "%s %s", first->file->path,
                   first->file->size ? "is not a wattspan run file, or is damaged throughout"
                                     : "is empty");
}

static bool settle(ws_run *run, wattspan_error *error) {
    run->version++;
    run->damaged = 0;
    for (size_t i = 0; i < run->files->paths.count; i++) {
        const ws_run_entry *entry = &run->files->entries[i];
        bool growing = entry->process && entry->process->status == WS_STATUS_RUNNING;
        run->damaged += entry->file->damaged;
        run->damaged += growing ? 0 : entry->file->size - entry->file->offset;
    }
    return ws_settle_attempts(run) || ws_fail_memory(error);
}

bool ws_stored_run_read(ws_run *run, wattspan_error *error) {
    ws_run_files *files = run->files;
    bool changed = false;
    if (!discover(run, WS_RUN_FILE_SUFFIX, false, error) ||
        !discover(run, WS_LOG_FILE_SUFFIX, true, error) || !scan_grown_files(run, &changed, error))
        return false;
    for (size_t i = 0; i < files->paths.count; i++) {
        ws_run_entry *entry = &files->entries[i];
        if (entry->is_log && !entry->detached && entry->file->descriptor < 0)
            changed |= entry->detached = access(entry->file->path, F_OK) != 0;
    }
    for (size_t i = 0; i < files->paths.count; i++) {
        ws_run_entry *entry = &files->entries[i];
        if (!entry->process && !entry->is_log && entry->file->frames && !add_process(run, entry))
            return ws_fail_memory(error);
        if (entry->process && !update_process(run, entry->process, &changed, error))
            return false;
    }
    if (run->process_count == 0)
        return fail_empty(run, error);
    return !changed || settle(run, error);
}

bool ws_stored_run_adopt_log(ws_run *run, int descriptor, wattspan_error *error) {
    char name[48];
    snprintf(name, sizeof name, "temporary file %zu", run->files->paths.count);
    ws_run_entry *entry = add_entry(run->files, name, descriptor, true);
    if (!entry)
        return ws_fail_memory(error);
    entry->file->samples.room = KEPT_SAMPLES / run->files->paths.count;
    return ws_file_scan(entry->file, run->options.depth == WS_INDEXED, error) &&
           link_entry(run, entry->file->number, error) && settle(run, error);
}

ws_run *ws_stored_run_new(const char *folder, ws_read_options options, wattspan_error *error) {
    ws_run *run = calloc(1, sizeof *run);
    if (!run || !(run->files = calloc(1, sizeof *run->files)) || !(run->folder = strdup(folder)) ||
        !ws_tree_init(&run->tree)) {
        ws_stored_run_free(run);
        (void)ws_fail_memory(error);
        return NULL;
    }
    for (size_t length = strlen(folder); length > 1 && run->folder[length - 1] == '/';)
        run->folder[--length] = 0;
    run->options = options;
    run->cache = ws_cache_open(&options.cache);
    ws_host_identify(&run->files->here);
    return run;
}

void ws_stored_run_free(ws_run *run) {
    if (!run)
        return;
    for (size_t i = 0; i < run->process_count; i++)
        free(run->processes[i]);
    if (run->files) {
        for (size_t i = 0; i < run->files->paths.count; i++)
            ws_file_free(run->files->entries[i].file);
        ws_names_free(&run->files->paths);
        free(run->files->entries);
    }
    ws_cache_close(run->cache);
    ws_tree_free(&run->tree);
    free(run->files);
    free(run->processes);
    free(run->channels);
    free(run->folder);
    free(run);
}

bool ws_run_check_indexed(const ws_run *run, wattspan_error *error) {
    return run->options.depth == WS_INDEXED ||
           ws_fail(error, WATTSPAN_BAD_ARGUMENT, "the outline of a run has no spans");
}

bool ws_run_check_rank(const ws_run *run, int64_t rank, wattspan_error *error) {
    int64_t lowest = INT64_MAX;
    int64_t highest = 0;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (ws_process_in(process, rank))
            return true;
        lowest = process->rank < 0 ? lowest : WS_MIN(lowest, process->rank);
        highest = WS_MAX(highest, process->rank);
    }
    if (lowest == highest)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "run %s has no rank %" PRId64 ": its only rank is %" PRId64,
                       run->header.run_id, rank, lowest);
    return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                   "run %s has no rank %" PRId64 ": it has %zu ranks, from %" PRId64 " to %" PRId64,
                   run->header.run_id, rank, run->rank_count, lowest, highest);
}
