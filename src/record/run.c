#include "record/run.h"

#include "gpu/nvtx.h"
#include "record/timer.h"
#include "store/process.h"
#include "support/system.h"
#include "support/text.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static _Atomic(wattspan_run *) newest_run;

static void before_fork(void) { pthread_mutex_lock(&ws_names_lock); }

static void after_fork(void) { pthread_mutex_unlock(&ws_names_lock); }

/* The child has no drain, and other locks may be held for good: it must touch none of it. */
static void after_fork_in_child(void) {
    for (wattspan_run *run = newest_run; run; run = run->older)
        run->state = WS_RUN_FORKED;
    ws_streams_forget();
    after_fork();
}

static void append_failed_pulse(wattspan_run *run) {
    ws_pulse_record pulse = run->drain.pulse;
    pulse.state = WS_FAILED;
    ws_buffer frame = {0};
    size_t start = ws_frame_begin(&frame, WS_FRAME_PULSE, run->next_sequence);
    ws_record_put(&frame, WS_RECORD_PULSE, &pulse);
    ws_frame_end(&frame, start);
    ws_run_file file = ws_run_file_of(run->claim.path, -1);
    if (!frame.failed && access(file.path, W_OK) == 0)
        ws_run_file_write(&file, frame.data, frame.size);
    ws_run_file_close(&file);
    ws_buffer_free(&frame);
}

static void end_runs_at_exit(int status, void *unused) {
    (void)unused;
    for (wattspan_run *run = newest_run; run; run = run->older) {
        if (ws_run_is_open(run))
            (void)(status ? wattspan_fail(run, NULL) : wattspan_finish(run, NULL));
        else if (status && run->state == WS_RUN_ENDED && run->follows_exit_status &&
                 run->next_sequence)
            append_failed_pulse(run);
    }
}

#ifndef __GLIBC__
static void end_runs_without_status(void) { end_runs_at_exit(0, NULL); }
#endif

static void install_hooks(void) {
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
#ifdef __GLIBC__
    on_exit(end_runs_at_exit, NULL);
#else
    atexit(end_runs_without_status);
#endif
}

void ws_run_follow_exit_status(wattspan_run *run) { run->follows_exit_status = true; }

static void put_reading(void *context, const ws_record *record) {
    wattspan_run *run = context;
    ws_record stamped = *record;
    if (record->kind == WS_RECORD_SAMPLE)
        stamped.sample.step = run->latest_step;
    if (record->kind == WS_RECORD_GAUGES)
        stamped.gauges.step = run->latest_step;
    ws_journal_put(&run->journal, &stamped);
}

/* Alike for the processes that a report takes to be of one run and one host. Containers may have
 * the folder under different paths. A process with no file must not read for the others. */
static uint64_t reader_group_key(const wattspan_run *run) {
    const ws_process_record *header = &run->claim.header->process;
    struct stat folder;
    if (run->claim.descriptor < 0 || stat(run->claim.folder, &folder) != 0)
        return 0;
    uint64_t parts[] = {folder.st_ino, ws_hash(header->run_id, strlen(header->run_id)),
                        ws_hash(header->host, strlen(header->host))};
    return ws_hash(parts, sizeof parts);
}

static void start_sampler(wattspan_run *run, const wattspan_options *options, int64_t since) {
    run->sampler = ws_sampler_start(
        &(ws_sampler_options){.energy = options->energy,
                              .watts_per_core = options->watts_per_core,
                              .origin = run->tracks.origin,
                              .since = since,
                              .run_id = run->claim.header->process.run_id,
                              .group_key = reader_group_key(run),
                              .wraps = run->claim.header->process.role == WS_ROLE_WRAPPER,
                              .gauges = true,
                              .channel_count = &run->channel_count,
                              .put = put_reading,
                              .context = run});
    if (!run->sampler)
        ws_notices_say(&run->notices, "the sampler could not start: this run has no energy");
}

/* Takes over the claim's descriptor. */
static bool start_threads(wattspan_run *run, bool disabled, wattspan_error *error) {
    ws_run_file file = ws_run_file_of(disabled ? NULL : run->claim.path, run->claim.descriptor);
    run->tracks.places = ws_places_create(&run->notices);
    run->tracks.writer = run->tracks.places ? ws_writer_start(file, &run->notices) : NULL;
    if (run->tracks.writer && ws_drain_start(run))
        return true;
    ws_error_set_errno(error, "cannot start recording");
    if (run->tracks.writer)
        ws_writer_stop(run->tracks.writer, &run->next_sequence);
    else
        ws_run_file_close(&file);
    if (run->claim.descriptor >= 0)
        unlink(run->claim.path);
    ws_places_destroy(run->tracks.places);
    return false;
}

static bool read_options(const wattspan_options *given, wattspan_options *options,
                         wattspan_error *error) {
    *options = (wattspan_options){0};
    /* A later release must keep this at the size of the first. */
    size_t first_size = offsetof(wattspan_options, warn_context) + sizeof(void *);
    size_t size = given && given->size ? given->size : first_size;
    if (size < first_size)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "options.size must be sizeof(options), or 0");
    if (given)
        memcpy(options, given, WS_MIN(size, sizeof *options));
    return true;
}

static wattspan_run *open_since(int64_t age, const char *project, const wattspan_options *given,
                                ws_role role, wattspan_error *error) {
    static pthread_once_t hooks = PTHREAD_ONCE_INIT;
    pthread_once(&hooks, install_hooks);
    ws_clock_init();
    wattspan_options options;
    if (!read_options(given, &options, error))
        return NULL;
    wattspan_run *run = calloc(1, sizeof *run);
    if (!run) {
        (void)ws_fail_memory(error);
        return NULL;
    }
    if (!ws_claim_run_since(age, project, &options, role, &run->claim, error)) {
        free(run);
        return NULL;
    }
    options.energy = (int)run->claim.header->process.energy; /* it may be the wrapper's */
    run->next_step = run->claim.next_step;
    run->latest_step = WS_MAX(run->claim.next_step, 1) - 1;
    run->nvtx = (options.nvtx || ws_env_flag("WATTSPAN_NVTX")) && ws_nvtx_attach();
    run->notices = (ws_notices){
        .folder = run->claim.folder, .warn = options.warn, .context = options.warn_context};
    run->tracks = (ws_track_context){.notices = &run->notices,
                                     .units = &run->units,
                                     .lost_points = &run->journal.lost_points,
                                     .origin = run->claim.start.time};
    pthread_mutex_init(&run->streams_lock, NULL);
    pthread_mutex_init(&run->ending_lock, NULL);
    ws_journal_init(&run->journal, &run->notices);
    bool disabled = ws_env_flag("WATTSPAN_DISABLE");
    if (!start_threads(run, disabled, error)) {
        ws_claim_free(&run->claim);
        free(run);
        return NULL;
    }
    if (!disabled && options.energy != WATTSPAN_ENERGY_OFF)
        start_sampler(run, &options, 0);

    pthread_mutex_lock(&ws_names_lock);
    run->state = WS_RUN_OPEN;
    run->older = newest_run;
    newest_run = run;
    pthread_mutex_unlock(&ws_names_lock);

    if (run->claim.warning[0])
        ws_notices_say(&run->notices, "%s", run->claim.warning);
    if (!disabled && run->claim.descriptor < 0)
        ws_notice_raise_disk(&run->notices, run->claim.disk_errno);
    ws_notices_deliver(&run->notices);
    return run;
}

wattspan_run *ws_record_open(const char *project, const wattspan_options *options, ws_role role,
                             wattspan_error *error) {
    return open_since(0, project, options, role, error);
}

wattspan_run *ws_record_open_with_startup(const char *project, const wattspan_options *options,
                                          wattspan_error *error) {
    wattspan_run *run = open_since(ws_process_age(), project, options, WS_ROLE_RANK, error);
    const wattspan_timer *timer = run ? ws_timer_get(run, WS_STARTUP_TIMER, 0) : NULL;
    if (timer)
        run->startup = timer->tag + 1;
    return run;
}

wattspan_run *wattspan_open(const char *project, const wattspan_options *options,
                            wattspan_error *error) {
    return ws_record_open(project, options, options && options->job ? WS_ROLE_HELPER : WS_ROLE_RANK,
                          error);
}

const char *wattspan_run_id(const wattspan_run *run) {
    return run ? run->claim.header->process.run_id : NULL;
}

const char *wattspan_run_path(const wattspan_run *run) { return run ? run->claim.folder : NULL; }

/* False if the run is not open. */
static bool lock_open_run(wattspan_run *run) {
    if (!run || run->state == WS_RUN_FORKED)
        return false;
    pthread_mutex_lock(&run->ending_lock);
    if (ws_run_is_open(run))
        return true;
    pthread_mutex_unlock(&run->ending_lock);
    return false;
}

static int unlock_run(wattspan_run *run, bool written, wattspan_error *error) {
    if (!written)
        ws_error_set_errno(error, "cannot write %s", run->claim.path);
    pthread_mutex_unlock(&run->ending_lock);
    ws_notices_deliver(&run->notices);
    return written ? WATTSPAN_OK : WATTSPAN_SYSTEM;
}

void ws_run_restart_sampler(wattspan_run *run, const wattspan_options *options) {
    if (!lock_open_run(run))
        return;
    int64_t since = ws_now();
    ws_metrics_stop_sampler(run, since);
    if (options->energy != WATTSPAN_ENERGY_OFF && !ws_env_flag("WATTSPAN_DISABLE"))
        start_sampler(run, options, since);
    unlock_run(run, true, NULL);
}

int wattspan_flush(wattspan_run *run, wattspan_error *error) {
    if (!lock_open_run(run))
        return WATTSPAN_OK;
    ws_writer *writer = run->tracks.writer;
    /* Nothing is added to a backlog that cannot move, or memory would grow with each flush. */
    bool written = !ws_writer_is_behind(writer) || ws_writer_wait(writer);
    if (written) {
        ws_drain_flush(run);
        written = ws_writer_wait(writer);
    }
    return unlock_run(run, written, error);
}

static int end_run(wattspan_run *run, ws_process_state state, wattspan_error *error) {
    if (run && ws_run_is_open(run) && state == WS_FINISHED)
        ws_timers_warn_running(run);
    if (!lock_open_run(run))
        return WATTSPAN_OK;
    for (wattspan_timer *timer = run->newest_timer; timer; timer = timer->older)
        ws_timer_flush(timer, WATTSPAN_AUTO_STEP);
    pthread_mutex_lock(&run->streams_lock);
    run->state = WS_RUN_ENDED;
    pthread_mutex_unlock(&run->streams_lock);

    int64_t end = ws_drain_stop(run);
    ws_drain_end_streams(run, state, end);
    ws_metrics_stop_sampler(run, run->tracks.origin + end);
    ws_drain_end_file(run, state, end);
    ws_journal_close(&run->journal);
    ws_metrics_end(run, end);
    ws_places_destroy(run->tracks.places);
    uint64_t next_sequence;
    bool written = ws_writer_stop(run->tracks.writer, &next_sequence);
    run->next_sequence = written && run->claim.descriptor >= 0 ? next_sequence : 0;
    return unlock_run(run, written, error);
}

int wattspan_finish(wattspan_run *run, wattspan_error *error) {
    return end_run(run, WS_FINISHED, error);
}

int wattspan_fail(wattspan_run *run, wattspan_error *error) {
    return end_run(run, WS_FAILED, error);
}
