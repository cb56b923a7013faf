#include "energy/attached_logs.h"

#include "energy/device_shares.h"
#include "format/limits.h"
#include "store/folder.h"
#include "support/clock.h"
#include "support/system.h"
#include "support/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { FRAME_BYTES = 4 << 10, WRITE_BYTES = 256 << 10, RAMP_PIECES = 8 };
#define MARGIN (60 * WS_SECOND)
#define FINEST_STEP (100 * WS_MICROSECOND)
#define FINEST_RAMP_PIECE (10 * WS_MILLISECOND)

typedef struct range {
    int64_t from;
    int64_t to;
} range;

typedef struct conversion {
    int descriptor;
    bool failed; /* with errno */
    ws_buffer out;
    size_t frame; /* where the open one starts */
    uint64_t sequence;
    range run;  /* as its hosts' wall clocks saw it */
    range kept; /* `from` is time 0 of the file */
    bool overlaps;

    ws_sample_record totals; /* of the channel in hand, whose `time` is the last written */
    int64_t time;            /* how far `joules` has come; -1 before its first stretch */
    double joules;
} conversion;

static void write_out(conversion *work) {
    for (size_t done = 0; done < work->out.size && !work->failed;) {
        ssize_t wrote = write(work->descriptor, work->out.data + done, work->out.size - done);
        work->failed = wrote <= 0;
        done += (size_t)wrote;
    }
    work->failed |= work->out.failed;
    ws_buffer_truncate(&work->out, 0);
}

static void next_frame(conversion *work) {
    ws_frame_end(&work->out, work->frame);
    if (work->out.size >= WRITE_BYTES)
        write_out(work);
    work->frame = ws_frame_begin(&work->out, WS_FRAME_ENERGY, work->sequence++);
}

static void put_record(conversion *work, ws_record_kind kind, const void *fields) {
    if (work->out.size - work->frame >= FRAME_BYTES)
        next_frame(work);
    ws_record_put(&work->out, kind, fields);
}

static void put_sample(conversion *work) {
    work->totals.time = (uint64_t)work->time;
    work->totals.microjoules = (uint64_t)fmin(fmax(work->joules * 1e6 + 0.5, 0), 0x1p63);
    put_record(work, WS_RECORD_SAMPLE, &work->totals);
}

static void catch_up(conversion *work) {
    if (work->time > (int64_t)work->totals.time)
        put_sample(work);
}

/* Power is constant between samples here, so a stretch in which it changes much is cut up. */
static int64_t pieces_of(const ws_power_segment *stretch, int64_t length) {
    double change = fabs(stretch->end_watts - stretch->start_watts);
    bool ramps = change > 0.02 * fmax(stretch->start_watts, stretch->end_watts);
    return ramps ? WS_MAX(WS_MIN(RAMP_PIECES, length / FINEST_RAMP_PIECE), 1) : 1;
}

/* After a step back of the log's clock, its rows are passed over until they are new again. */
static void put_stretch(conversion *work, const ws_power_segment *stretch) {
    int64_t origin = work->kept.from;
    int64_t from = WS_MAX(stretch->start, origin + WS_MAX(work->time, 0));
    int64_t to = WS_MIN(stretch->end, work->kept.to);
    if (from >= to)
        return;
    work->overlaps |= from < work->run.to && to > work->run.from;
    if (from - origin > work->time) {
        catch_up(work);
        work->totals.missed += work->time < 0 ? 0 : (uint64_t)(from - origin - work->time);
        work->time = from - origin;
        put_sample(work);
    }
    for (int64_t left = pieces_of(stretch, to - from); left > 0; left--) {
        int64_t next = from + (to - from) / left;
        if (next - from >= FINEST_STEP)
            catch_up(work); /* shorter ones merge only with each other */
        work->joules += ws_power_segment_joules(stretch, from, next);
        work->time = next - origin;
        from = next;
        if (work->time - (int64_t)work->totals.time >= FINEST_STEP)
            put_sample(work);
    }
}

static void put_channel(conversion *work, const ws_log *log, size_t id) {
    const ws_log_channel *channel = &log->channels[id];
    ws_channel_record record = {
        .id = id,
        .name = channel->name,
        .device = channel->uuid,
        .backend = log->format,
        .kind = channel->kind,
        .flags = (channel->counted ? 0U : WS_CHANNEL_UNCOUNTED) |
                 (channel->counter ? WS_CHANNEL_COUNTER : 0U),
        .resolution = (uint64_t)WS_MIN(WS_MAX(channel->resolution, FINEST_STEP), WS_LONGEST_RUN),
        .samples = channel->samples};
    put_record(work, WS_RECORD_CHANNEL, &record);
    work->totals = (ws_sample_record){.channel = id};
    work->time = -1;
    work->joules = 0;
    bool overlapped = work->overlaps;
    ws_log_cursor cursor;
    ws_log_cursor_open(&cursor, log, id);
    for (ws_power_segment stretch; ws_log_cursor_next(&cursor, &stretch);)
        put_stretch(work, &stretch);
    catch_up(work);
    put_record(work, WS_RECORD_CHANNEL, &record);
    work->failed |= cursor.failed;
    work->overlaps = channel->counted ? work->overlaps : overlapped;
}

static void put_log(conversion *work, const ws_log *log, ws_log_use use) {
    ws_process_record header = {.version = WS_FORMAT_VERSION,
                                .run_name = log->path,
                                .job = use.add ? WS_LOG_ADDS : "",
                                .host = use.host,
                                .start_wall = work->kept.from};
    for (int copy = 0; copy < 2; copy++) {
        work->frame = ws_frame_begin(&work->out, WS_FRAME_HEADER, work->sequence++);
        ws_record_put(&work->out, WS_RECORD_PROCESS, &header);
        next_frame(work);
        for (size_t i = 0; i < log->warning_count; i++)
            put_record(work, WS_RECORD_NOTE, &(ws_note_record){log->format, log->warnings[i]});
        for (size_t i = 0; copy == 0 && i < log->channel_count; i++)
            put_channel(work, log, i);
        ws_frame_end(&work->out, work->frame);
    }
    write_out(work);
    ws_buffer_free(&work->out);
}

static void find_ranges(conversion *work, const ws_run *run, const char *host) {
    work->run = (range){INT64_MAX, 0};
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (host && strcmp(host, process->header->host) != 0)
            continue;
        int64_t start = process->header->start_wall;
        int64_t end = ws_wall_time(process, process->end) + process->skew;
        work->run.from = WS_MIN(work->run.from, WS_MIN(start, end - process->end));
        work->run.to = WS_MAX(work->run.to, WS_MAX(end, start + process->end));
    }
    work->kept.from = WS_MAX(work->run.from - MARGIN, 0);
    work->kept.to = work->kept.from + WS_LONGEST_RUN;
    if (run->status != WS_STATUS_RUNNING)
        work->kept.to = WS_MIN(work->kept.to, work->run.to + MARGIN);
}

typedef struct shown_time {
    char text[48];
} shown_time;

static shown_time show_time(int64_t wall) {
    shown_time shown = {"?"};
    struct tm parts;
    if (gmtime_r(&(time_t){wall / WS_SECOND}, &parts)) {
        size_t length = strftime(shown.text, 32, "%Y-%m-%d %H:%M:%S", &parts);
        snprintf(shown.text + length, 16, ".%03d", abs((int)(wall % WS_SECOND / WS_MILLISECOND)));
    }
    return shown;
}

static bool fail_apart(const conversion *work, const ws_log *log, wattspan_error *error) {
    bool in_gap = log->first < work->run.to && log->last > work->run.from;
    return ws_fail(error, WATTSPAN_BAD_INPUT,
                   "%s does not overlap the run: the log is from %s to %s UTC%s, and the run from "
                   "%s to %s UTC. If the log's clock or zone differs, give --offset or --tz",
                   log->path, show_time(log->first).text, show_time(log->last).text,
                   in_gap ? " with a gap" : "", show_time(work->run.from).text,
                   show_time(work->run.to).text);
}

static bool convert(conversion *work, const ws_log *log, ws_log_use use, const char *target,
                    wattspan_error *error) {
    if (work->descriptor >= 0)
        put_log(work, log, use);
    if (work->descriptor < 0 || work->failed)
        return ws_fail_errno(error, "cannot write %s", target);
    return work->overlaps || fail_apart(work, log, error);
}

static bool add_for_now(conversion *work, ws_run *run, const ws_log *log, ws_log_use use,
                        wattspan_error *error) {
    const char *folder = ws_env("TMPDIR") ? ws_env("TMPDIR") : "/tmp";
    work->descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (work->descriptor < 0)
        work->descriptor = memfd_create("wattspan-log", MFD_CLOEXEC);
    if (convert(work, log, use, "a temporary file", error))
        return ws_stored_run_adopt_log(run, work->descriptor, error) && ws_share_energy(run, error);
    if (work->descriptor >= 0)
        close(work->descriptor);
    return false;
}

/* The name ends alike for the same log, and starts anew, as a run's files never change. */
static void name_kept(const ws_log *log, ws_log_use use, ws_buffer *suffix) {
    char *absolute = realpath(log->path, NULL);
    ws_buffer_printf(suffix, "%s=%s", use.host ? use.host : "", absolute ? absolute : log->path);
    for (size_t i = 0; i < log->channel_count; i++)
        ws_buffer_printf(suffix, "=%s", log->channels[i].counted ? log->channels[i].name : "");
    uint64_t hash = ws_hash(suffix->data, suffix->size);
    ws_buffer_truncate(suffix, 0);
    ws_buffer_printf(suffix, "-%016" PRIx64 WS_LOG_FILE_SUFFIX, hash);
    free(absolute);
}

static bool remove_logs(const char *folder, const char *suffix, const char *spared, size_t *count,
                        wattspan_error *error) {
    ws_paths paths;
    if (!ws_list_folder(folder, suffix, &paths, error))
        return false;
    bool removed = true;
    for (size_t i = 0; removed && i < paths.count; i++)
        if (strcmp(paths.items[i], spared) != 0 && unlink(paths.items[i]) != 0)
            removed = ws_fail_errno(error, "cannot remove %s", paths.items[i]);
    *count = paths.count;
    ws_paths_free(&paths);
    return removed;
}

static bool keep(conversion *work, ws_run *run, const ws_log *log, ws_log_use use,
                 wattspan_error *error) {
    ws_buffer names[3] = {0};
    name_kept(log, use, &names[0]);
    const char *suffix = ws_buffer_string(&names[0]);
    ws_buffer_printf(&names[1], "%s/log-%" PRId64 "%s", run->folder, ws_system_time(CLOCK_REALTIME),
                     suffix);
    const char *path = ws_buffer_string(&names[1]);
    ws_buffer_printf(&names[2], "%s.part", path);
    const char *partial = ws_buffer_string(&names[2]);

    work->descriptor = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool kept = convert(work, log, use, path, error);
    bool closed = work->descriptor < 0 || close(work->descriptor) == 0;
    if (kept && (!closed || rename(partial, path) != 0))
        kept = ws_fail_errno(error, "cannot write %s", path);
    if (!kept && work->descriptor >= 0)
        unlink(partial);
    size_t count;
    kept = kept && remove_logs(run->folder, suffix, path, &count, error);
    for (size_t i = 0; i < WS_COUNT(names); i++)
        ws_buffer_free(&names[i]);
    return kept && ws_stored_run_read(run, error) && ws_share_energy(run, error);
}

bool ws_run_add_log(ws_run *run, const ws_log *log, ws_log_use use, wattspan_error *error) {
    if (log->channel_count > WS_MAX_CHANNELS)
        return ws_fail(error, WATTSPAN_BAD_INPUT,
                       "%s has %zu channels, and a run takes %d: choose with --channel or --column",
                       log->path, log->channel_count, WS_MAX_CHANNELS);
    conversion work = {0};
    find_ranges(&work, run, use.host);
    if (work.run.from > work.run.to)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "the run has no host %s", use.host);
    return use.keep ? keep(&work, run, log, use, error) : add_for_now(&work, run, log, use, error);
}

static bool is_short_for(const char *name, const char *full) {
    size_t length = strlen(name);
    return strncmp(name, full, length) == 0 && full[length] == '.';
}

const char *ws_run_find_host(const ws_run *run, const char *name) {
    const char *near = NULL;
    for (size_t i = 0; i < run->process_count; i++) {
        const char *host = run->processes[i]->header->host;
        if (strcmp(host, name) == 0)
            return host;
        near = is_short_for(name, host) || is_short_for(host, name) ? host : near;
    }
    return near;
}

bool ws_detach_logs(const char *folder, size_t *count, wattspan_error *error) {
    return remove_logs(folder, WS_LOG_FILE_SUFFIX, "", count, error);
}
