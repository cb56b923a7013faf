/* One thread's events for one run. The thread appends without a lock; the drain, or the thread
 * itself when chunks run out, encodes them. */
#pragma once

#include "record/encoder.h"

#include <pthread.h>

/* Where it is safe: other C libraries cannot give a loaded library static TLS, and on ARM the
 * default is as fast. */
#if defined(__GLIBC__) && defined(__x86_64__)
#define WS_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define WS_THREAD_LOCAL _Thread_local
#endif

/* A span begun by wattspan_start, which another thread may take. */
typedef struct ws_named_span {
    _Atomic int64_t start; /* 0: none. Negated if its start is not in the stream */
    _Atomic uint64_t nvtx_range;
} ws_named_span;

typedef struct ws_stream {
    /* The stream's run while its thread may take the fast path. Any thread may set it to NULL, to
     * make the next call take the slow path, which delivers notices and sees that a run ended. */
    _Atomic(wattspan_run *) fast_path_run;
    _Atomic(ws_event *) write; /* released by the thread; all before it may be read */
    ws_event *limit;           /* the chunk's last event, kept for the link to the next */
    int64_t step;
    uint64_t id;            /* from 1 */
    ws_named_span *named;   /* by timer; grows under the run's stream lock */
    size_t named_by_cycles; /* its capacity if the clock is the cycle counter, else 0 */
    size_t named_capacity;
    wattspan_run *run;
    struct ws_stream *next_of_thread;

    _Alignas(64) pthread_mutex_t encoder_lock;
    ws_encoder encoder;
    _Atomic(ws_stop *) remote_stops; /* of this thread's spans, made on other threads */
    bool is_main;
    atomic_bool thread_ended;
    atomic_int holders; /* the thread and the run */
    struct ws_stream *next_of_run;
} ws_stream;

/* The stream that this thread used last. Never NULL. */
extern __attribute__((visibility("hidden"))) WS_THREAD_LOCAL ws_stream *ws_latest_stream;

/* This thread's stream. NULL if the run is not open, or the thread has none. */
ws_stream *ws_stream_find(wattspan_run *run);

/* The same, made at first use. */
ws_stream *ws_stream_of(wattspan_run *run);

/* Room for `count` events at `write`. False if there is no memory for them. */
bool ws_stream_make_room(ws_stream *stream, size_t count);

/* Encodes a little of the thread's own backlog, unless the drain is at it. */
void ws_stream_help(ws_stream *stream);

/* With the encoder's lock: plays what was appended so far, up to so many chunks. */
void ws_stream_play(ws_stream *stream, size_t most_chunks);

/* Hands a stop to the stream with this id. False if it is gone, or out of memory. */
bool ws_stream_send(wattspan_run *run, uint64_t id, const ws_stop *stop);

void ws_stream_let_go(ws_stream *stream);

/* In a forked child, whose streams are copies that nobody drains. */
void ws_streams_forget(void);
