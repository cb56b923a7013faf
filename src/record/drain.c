#include "record/drain.h"

#include "record/run.h"
#include "record/timer.h"
#include "support/cpu.h"
#include "support/system.h"

#include <assert.h>
#include <sched.h>
#include <stdlib.h>

#define TICK (100 * WS_MILLISECOND)
#define WRITER_GRACE WS_SECOND
#define GPU_PATIENCE (10 * WS_SECOND)
/* How long a thread may usually be held up between reading the clock and publishing the event. */
#define PUBLISHING_SLACK (100 * WS_MILLISECOND)

/* What the tracks have not yet handed to the writer after a pass. */
typedef struct pending {
    bool seal;     /* asks the pass to end each track's frame */
    int64_t since; /* the earliest time in it, or INT64_MAX */
    size_t open_spans;
    bool awaits_gpu;
} pending;

static void visit_track(ws_live_track *track, void *context) {
    pending *held = context;
    if (held->seal)
        ws_track_seal(track);
    held->since = WS_MIN(held->since, ws_track_held_since(track));
    held->open_spans += track->open_count;
}

static void retire_track(ws_live_track *track, void *context) {
    (void)context;
    ws_track_retire(track);
}

static void abandon_track(ws_live_track *track, void *end) {
    ws_track_abandon_all(track, *(const int64_t *)end);
}

/* True if nothing more can come from the stream. */
static bool drain_stream(ws_stream *stream, pending *held, bool last) {
    ws_encoder *encoder = &stream->encoder;
    bool thread_ended = stream->thread_ended;
    pending own = {.seal = held->seal, .since = INT64_MAX};
    ws_stream_play(stream, SIZE_MAX);
    ws_encoder_play_stops(encoder, last || thread_ended);
    for (ws_gpu_track *gpu = encoder->gpu_tracks; gpu; gpu = gpu->next) {
        int64_t awaited = ws_gpu_track_collect(gpu, last);
        own.since = WS_MIN(own.since, awaited);
        own.awaits_gpu |= awaited != INT64_MAX;
    }
    ws_encoder_each_track(encoder, visit_track, &own);
    held->since = WS_MIN(held->since, own.since);
    held->awaits_gpu |= own.awaits_gpu;
    if (thread_ended) {
        ws_chunk_give_back(encoder->chunk);
        encoder->chunk = NULL;
    }
    return thread_ended && !own.open_spans && !own.awaits_gpu;
}

static ws_stream *first_stream(wattspan_run *run) {
    pthread_mutex_lock(&run->streams_lock);
    ws_stream *first = run->streams;
    pthread_mutex_unlock(&run->streams_lock);
    return first;
}

/* Takes a stream off the run's list, unless another thread has just sent it a stop. `before` is
 * still ahead of it in the list: only the drain removes streams, and others add at the head. */
static bool unlink_stream(wattspan_run *run, ws_stream *before, ws_stream *stream) {
    pthread_mutex_lock(&run->streams_lock);
    ws_stream **link = before ? &before->next_of_run : &run->streams;
    for (; *link != stream; link = &(*link)->next_of_run)
        assert(*link);
    bool idle = !stream->remote_stops;
    if (idle)
        *link = stream->next_of_run;
    pthread_mutex_unlock(&run->streams_lock);
    return idle;
}

static pending drain_streams(wattspan_run *run, bool seal, bool last) {
    pending held = {.seal = seal, .since = INT64_MAX};
    ws_stream *before = NULL;
    for (ws_stream *stream = first_stream(run), *next; stream; stream = next) {
        next = stream->next_of_run;
        pthread_mutex_lock(&stream->encoder_lock);
        bool done = drain_stream(stream, &held, last);
        pthread_mutex_unlock(&stream->encoder_lock);
        if (ws_notices_pending(&run->notices))
            stream->fast_path_run = NULL; /* the slow path delivers them */
        if (done && unlink_stream(run, before, stream)) {
            ws_encoder_each_track(&stream->encoder, retire_track, NULL);
            ws_encoder_end(&stream->encoder);
            ws_stream_let_go(stream);
        } else {
            before = stream;
        }
    }
    return held;
}

static void gather_timer_tallies(wattspan_run *run) {
    ws_places *places = run->tracks.places;
    if (!atomic_exchange(&run->timers_have_tallies, false))
        return;
    for (wattspan_timer *timer = run->newest_timer; timer; timer = timer->older) {
        uint64_t calls = atomic_exchange(&timer->tally.calls, 0);
        if (calls)
            ws_places_tally(places, ws_places_child(places, 0, timer->id), calls,
                            atomic_exchange(&timer->tally.total, 0));
    }
}

static void journal_work_tallies(wattspan_run *run, int64_t time) {
    ws_track_context *tracks = &run->tracks;
    for (size_t place = 0; place < tracks->work_tally_capacity; place++) {
        const ws_amounts *work = &tracks->work_tallies[place];
        for (size_t i = 0; i < work->count; i++)
            ws_journal_put(&run->journal,
                           &(ws_record){.kind = WS_RECORD_WORK_TALLY,
                                        .work_tally = {place, work->items[i].unit, (uint64_t)time,
                                                       work->items[i].amount}});
        free(work->items);
    }
    free(tracks->work_tallies);
    tracks->work_tallies = NULL;
    tracks->work_tally_capacity = 0;
}

static void journal_tallies(wattspan_run *run, int64_t time) {
    ws_places *places = run->tracks.places;
    journal_work_tallies(run, time);
    gather_timer_tallies(run);
    if (!atomic_exchange(&places->has_tallies, false))
        return;
    for (uint32_t id = 1; id <= places->last; id++) {
        ws_tally *tally = &places->items[id].tally;
        uint64_t calls = atomic_exchange(&tally->calls, 0);
        if (!calls)
            continue;
        int64_t total = atomic_exchange(&tally->total, 0);
        ws_record record = {.kind = WS_RECORD_TALLY,
                            .tally = {id, (uint64_t)time, calls, (uint64_t)total}};
        if (ws_journal_put(&run->journal, &record) == WS_JOURNAL_LOST)
            ws_places_tally_ended(places, id, calls, total);
    }
}

static void send_names(wattspan_run *run) {
    ws_places *places = run->tracks.places;
    for (uint32_t *named = &run->drain.places_named; *named < places->last; ++*named) {
        const ws_place *place = &places->items[*named + 1];
        if (!place->depth)
            break;
        ws_record record = {.kind = WS_RECORD_PLACE,
                            .place = {*named + 1, place->parent, place->timer}};
        if (ws_journal_put(&run->journal, &record) == WS_JOURNAL_LOST)
            break;
    }
    ws_journal_send_names(&run->journal, run->tracks.writer);
}

/* Writes a checkpoint. The next is due when the file has doubled or grown by 1 MiB, whichever is
 * first, but not before it has grown by 16 times this checkpoint's size. */
static void send_checkpoint(wattspan_run *run) {
    ws_writer *writer = run->tracks.writer;
    uint64_t before = ws_writer_bytes_queued_ever(writer);
    ws_journal_send_checkpoint(&run->journal, writer, run->claim.header);
    ws_units_journal(&run->units, &run->journal, run->tracks.origin, true);
    ws_journal_send_readings(&run->journal, writer);
    uint64_t after = ws_writer_bytes_queued_ever(writer);
    run->drain.checkpoint_due = after + WS_MAX(WS_MIN(after, 1 << 20), (after - before) * 16);
}

static void send_pulse(wattspan_run *run, ws_process_state state, int64_t time, int64_t complete) {
    ws_clock_pair now = ws_clock_pair_now();
    const ws_clock_pair *start = &run->claim.start;
    run->drain.pulse =
        (ws_pulse_record){.time = (uint64_t)time,
                          .wall_drift = (now.wall - start->wall) - (now.time - start->time),
                          .lag = (uint64_t)(time - WS_MAX(WS_MIN(complete, time), 0)),
                          .state = state,
                          .next_step = run->next_step,
                          .steps = run->steps,
                          .lost_points = run->journal.lost_points};
    ws_buffer record = {0};
    ws_record_put(&record, WS_RECORD_PULSE, &run->drain.pulse);
    ws_writer_put(run->tracks.writer, WS_FRAME_PULSE, &record, NULL);
    ws_buffer_free(&record);
}

static int64_t time_now(const wattspan_run *run) {
    return WS_MAX(ws_now() - run->tracks.origin, 0);
}

/* Hands over everything, with the names before the spans that use them. */
static void tick(wattspan_run *run, bool with_pulse) {
    ws_drain *drain = &run->drain;
    ws_writer *writer = run->tracks.writer;
    bool was_idle = ws_writer_bytes_queued_ever(writer) == drain->bytes_at_tick;
    int64_t began = time_now(run);
    ws_journal_repeat_names(&run->journal, writer);
    drain_streams(run, false, false);
    journal_tallies(run, began);
    send_names(run);
    uint64_t before_spans = ws_writer_bytes_queued_ever(writer);
    pending held = drain_streams(run, true, false);
    was_idle &= ws_writer_bytes_queued_ever(writer) == before_spans;
    send_names(run);
    ws_units_journal(&run->units, &run->journal, run->tracks.origin, false);
    ws_journal_send_readings(&run->journal, writer);
    if (ws_writer_take_replaced(writer) ||
        ws_writer_bytes_queued_ever(writer) >= drain->checkpoint_due)
        send_checkpoint(run);
    if (with_pulse || was_idle || run->steps != drain->pulse.steps ||
        began - (int64_t)drain->pulse.time >= WS_SECOND)
        send_pulse(run, WS_RUNNING, time_now(run), WS_MIN(held.since, began - PUBLISHING_SLACK));
    drain->bytes_at_tick = ws_writer_bytes_queued_ever(writer);
}

/* With the drain's lock. True if it was time for a tick. */
static bool pass(wattspan_run *run) {
    ws_writer *writer = run->tracks.writer;
    int64_t now = ws_system_time(CLOCK_MONOTONIC);
    bool on_time = now >= run->drain.due;
    if (on_time)
        run->drain.due = WS_MAX(run->drain.due + TICK, now + TICK / 2);
    bool behind = ws_writer_is_behind(writer);
    if (behind)
        ws_notice_raise_disk(&run->notices, 0);
    if (on_time && !behind) {
        tick(run, false);
    } else {
        drain_streams(run, false, false);
        if (!behind) {
            send_names(run);
            ws_journal_send_readings(&run->journal, writer);
        }
    }
    return on_time;
}

static bool pass_and_wake(wattspan_run *run) {
    pthread_mutex_lock(&run->drain.lock);
    bool ticked = pass(run);
    pthread_mutex_unlock(&run->drain.lock);
    if (ticked || ws_writer_has_batch(run->tracks.writer))
        ws_writer_wake(run->tracks.writer);
    return ticked;
}

/* The writer's thread runs each tick just before it writes, because waking the drain's thread as
 * well would cost more than the tick. Returns when the next is due. */
static int64_t tick_for_writer(void *context) {
    wattspan_run *run = context;
    int64_t now = ws_system_time(CLOCK_MONOTONIC);
    if (now >= run->drain.due && pthread_mutex_trylock(&run->drain.lock) == 0) {
        if (!run->drain.stopping)
            pass(run);
        pthread_mutex_unlock(&run->drain.lock);
    }
    return run->drain.stopping ? 0 : WS_MAX(run->drain.due, now + TICK / 20);
}

static void *drain_main(void *argument) {
    wattspan_run *run = argument;
    /* A recording thread wakes this one, and would otherwise often lose its core to it at once. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    for (int64_t grace = WRITER_GRACE;;) {
        ws_semaphore_wait_until(&run->drain.wake, run->drain.due + grace);
        if (run->drain.stopping)
            return NULL;
        grace = pass_and_wake(run) ? TICK / 10 : WRITER_GRACE;
    }
}

bool ws_drain_start(wattspan_run *run) {
    ws_cpu_has_bit_instructions(); /* it reads the environment, which only this thread safely can */
    sem_init(&run->drain.wake, 0, 0);
    pthread_mutex_init(&run->drain.lock, NULL);
    run->drain.due = ws_system_time(CLOCK_MONOTONIC) + TICK;
    if (run->claim.descriptor < 0)
        ws_journal_send_checkpoint(&run->journal, run->tracks.writer, run->claim.header);
    if (!ws_thread_start(&run->drain.thread, "wattspan-drain", drain_main, run))
        return false;
    ws_writer_set_job(run->tracks.writer, tick_for_writer, run);
    return true;
}

void ws_drain_flush(wattspan_run *run) {
    pthread_mutex_lock(&run->drain.lock);
    tick(run, true);
    pthread_mutex_unlock(&run->drain.lock);
}

void ws_drain_catch_up(wattspan_run *run) {
    drain_streams(run, false, false);
    gather_timer_tallies(run);
}

int64_t ws_drain_stop(wattspan_run *run) {
    pthread_mutex_lock(&run->drain.lock);
    run->drain.stopping = true;
    pthread_mutex_unlock(&run->drain.lock);
    ws_drain_wake(&run->drain);
    pthread_join(run->drain.thread, NULL);
    for (ws_stream *stream = first_stream(run); stream; stream = stream->next_of_run)
        stream->fast_path_run = NULL;
    int64_t deadline = ws_now() + GPU_PATIENCE;
    while (drain_streams(run, false, false).awaits_gpu && ws_now() < deadline) {
        pass_and_wake(run);
        struct timespec pause = ws_timespec(10 * WS_MILLISECOND);
        nanosleep(&pause, NULL);
    }
    return time_now(run);
}

void ws_drain_end_streams(wattspan_run *run, ws_process_state state, int64_t end) {
    drain_streams(run, false, true);
    send_names(run);
    pthread_mutex_lock(&run->streams_lock);
    ws_stream *streams = run->streams;
    run->streams = NULL;
    pthread_mutex_unlock(&run->streams_lock);
    for (ws_stream *next; streams; streams = next) {
        next = streams->next_of_run;
        pthread_mutex_lock(&streams->encoder_lock);
        /* What a failed run was inside is worth knowing, so it stays open. */
        if (state == WS_FINISHED)
            ws_encoder_each_track(&streams->encoder, abandon_track, &end);
        ws_encoder_each_track(&streams->encoder, visit_track, &(pending){.seal = true});
        ws_encoder_end(&streams->encoder);
        pthread_mutex_unlock(&streams->encoder_lock);
        ws_stream_let_go(streams);
    }
    ws_journal_send_readings(&run->journal, run->tracks.writer);
}

void ws_drain_end_file(wattspan_run *run, ws_process_state state, int64_t end) {
    journal_tallies(run, end);
    ws_units_journal(&run->units, &run->journal, run->tracks.origin, false);
    send_names(run);
    ws_journal_send_readings(&run->journal, run->tracks.writer);
    /* Twice, so that no one damaged frame makes a crash of a finished run. */
    send_pulse(run, state, end, end);
    send_checkpoint(run);
    send_pulse(run, state, end, end);
}
