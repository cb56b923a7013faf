#include "record/stream.h"

#include "record/run.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A wake is a system call, so it is made for many chunks at once. */
enum { CHUNKS_PER_WAKE = 32, CHUNKS_PER_HELP = 2 };

static ws_stream no_stream;
WS_THREAD_LOCAL ws_stream *ws_latest_stream = &no_stream;

/* Holds the list of this thread's streams, and lets them go when it ends. */
static pthread_key_t streams_key;
static bool has_streams_key;

void ws_stream_let_go(ws_stream *stream) {
    assert(stream->holders > 0);
    if (--stream->holders > 0)
        return;
    ws_encoder_play(&stream->encoder, stream->write, SIZE_MAX);
    ws_chunk_give_back(stream->encoder.chunk);
    pthread_mutex_destroy(&stream->encoder_lock);
    free(stream->named);
    free(stream);
}

static void end_thread(void *list) {
    ws_latest_stream = &no_stream;
    for (ws_stream *stream = list, *next; stream; stream = next) {
        next = stream->next_of_thread;
        stream->thread_ended = true;
        ws_stream_let_go(stream);
    }
}

static void make_streams_key(void) {
    has_streams_key = pthread_key_create(&streams_key, end_thread) == 0;
}

void ws_streams_forget(void) {
    ws_latest_stream = &no_stream;
    if (has_streams_key)
        pthread_setspecific(streams_key, NULL);
}

static ws_chunk *count_chunk(wattspan_run *run, ws_chunk *chunk) {
    if (!chunk)
        ws_notice_raise(&run->notices, WS_NOTICE_MEMORY);
    if (++run->chunks_taken % CHUNKS_PER_WAKE == 0)
        ws_drain_wake(&run->drain);
    return chunk;
}

static ws_stream *create(wattspan_run *run) {
    ws_chunk *chunk = ws_chunk_take();
    chunk = count_chunk(run, chunk ? chunk : ws_chunk_borrow());
    ws_stream *stream = chunk ? aligned_alloc(_Alignof(ws_stream), sizeof *stream) : NULL;
    if (!stream) {
        ws_chunk_give_back(chunk);
        return NULL;
    }
    *stream = (ws_stream){
        .write = chunk->events,
        .limit = chunk->events + WS_CHUNK_EVENTS - 1,
        .run = run,
        .encoder = {.metadata_bytes = &run->metadata_bytes, .chunk = chunk, .next = chunk->events},
        .holders = 1};
    pthread_mutex_init(&stream->encoder_lock, NULL);
    return stream;
}

static void join_run(ws_stream *stream) {
    wattspan_run *run = stream->run;
    stream->is_main = syscall(SYS_gettid) == getpid();
    pthread_mutex_lock(&run->streams_lock);
    if (ws_run_is_open(run)) {
        stream->encoder.context = &run->tracks;
        ws_track_init(&stream->encoder.own, &run->tracks,
                      stream->is_main ? WS_TRACK_MAIN : WS_TRACK_THREAD);
        stream->id = stream->encoder.own.head.track + 1;
        stream->holders++;
        stream->next_of_run = run->streams;
        run->streams = stream;
    }
    pthread_mutex_unlock(&run->streams_lock);
}

/* Start-up is stored only once it is over, so that it is never the parent of a timer. */
static void end_startup(ws_stream *stream) {
    uint64_t tag = atomic_exchange(&stream->run->startup, 0);
    if (!tag--)
        return;
    int64_t start = stream->run->tracks.origin;
    ws_event *slot = stream->write;
    slot[0] = (ws_event){.tag = tag, .number = start};
    slot[1] = (ws_event){.tag = ws_span_key(tag, start) | WS_EVENT_STOP, .number = ws_now()};
    atomic_store_explicit(&stream->write, slot + 2, memory_order_release);
}

static ws_stream *without_ended_runs(ws_stream *list) {
    for (ws_stream **link = &list; *link;) {
        ws_stream *stream = *link;
        if (ws_run_is_open(stream->run)) {
            link = &stream->next_of_thread;
        } else {
            *link = stream->next_of_thread;
            ws_stream_let_go(stream);
        }
    }
    return list;
}

static ws_stream *streams_of_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_streams_key);
    return has_streams_key ? pthread_getspecific(streams_key) : NULL;
}

ws_stream *ws_stream_find(wattspan_run *run) {
    if (!ws_run_is_open(run))
        return NULL;
    ws_stream *stream = ws_latest_stream->run == run ? ws_latest_stream : streams_of_thread();
    while (stream && stream->run != run)
        stream = stream->next_of_thread;
    if (stream) {
        atomic_store_explicit(&stream->fast_path_run, run->nvtx ? NULL : run, memory_order_relaxed);
        ws_latest_stream = stream;
    }
    return stream;
}

ws_stream *ws_stream_of(wattspan_run *run) {
    ws_stream *stream = ws_stream_find(run);
    if (stream || !ws_run_is_open(run) || !has_streams_key || !(stream = create(run)))
        return stream;
    ws_stream *others = streams_of_thread();
    if (pthread_setspecific(streams_key, stream) != 0) {
        ws_stream_let_go(stream);
        return NULL;
    }
    ws_latest_stream = &no_stream;
    stream->next_of_thread = without_ended_runs(others);
    join_run(stream);
    end_startup(stream);
    return ws_stream_find(run);
}

void ws_stream_play(ws_stream *stream, size_t most_chunks) {
    /* `write` is read first: a remote stop sent before one of these events is then seen with it. */
    const ws_event *end = atomic_load_explicit(&stream->write, memory_order_acquire);
    ws_encoder_add_stops(&stream->encoder, atomic_exchange(&stream->remote_stops, NULL));
    ws_encoder_play(&stream->encoder, end, most_chunks);
}

void ws_stream_help(ws_stream *stream) {
    if (pthread_mutex_trylock(&stream->encoder_lock) != 0)
        return;
    ws_stream_play(stream, CHUNKS_PER_HELP);
    pthread_mutex_unlock(&stream->encoder_lock);
}

bool ws_stream_make_room(ws_stream *stream, size_t count) {
    ws_event *write = atomic_load_explicit(&stream->write, memory_order_relaxed);
    assert(count < WS_CHUNK_EVENTS && write <= stream->limit);
    if ((size_t)(stream->limit - write) >= count)
        return true;
    ws_chunk *chunk = ws_chunk_take();
    if (!chunk) {
        ws_stream_help(stream);
        chunk = ws_chunk_take();
    }
    chunk = count_chunk(stream->run, chunk ? chunk : ws_chunk_borrow());
    if (!chunk)
        return false;
    *write = (ws_event){.tag = WS_EVENT_NEXT_CHUNK, .pointer = chunk};
    stream->limit = chunk->events + WS_CHUNK_EVENTS - 1;
    atomic_store_explicit(&stream->write, chunk->events, memory_order_release);
    return true;
}

bool ws_stream_send(wattspan_run *run, uint64_t id, const ws_stop *stop) {
    ws_stop *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = *stop;
    pthread_mutex_lock(&run->streams_lock);
    ws_stream *stream = ws_run_is_open(run) ? run->streams : NULL;
    while (stream && stream->id != id)
        stream = stream->next_of_run;
    if (stream) {
        ws_stop *newest = atomic_load(&stream->remote_stops);
        do
            copy->next = newest;
        while (!atomic_compare_exchange_weak(&stream->remote_stops, &newest, copy));
    }
    pthread_mutex_unlock(&run->streams_lock);
    if (!stream)
        free(copy);
    return stream != NULL;
}
