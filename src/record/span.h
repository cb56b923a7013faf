/* Beginning and ending spans: the hot path. The caller keeps each span between the two. */
#pragma once

#include "record/timer.h"

typedef struct ws_begun_span {
    int64_t start;
    uint64_t stream; /* its id; 0 if the start is in none */
    uint64_t nvtx_range;
    uint32_t task_slot;
} ws_begun_span;

/* What the plain calls do without. Zero is the default, and the mark is taken over. */
typedef struct ws_span_extras {
    uint32_t task_slot;   /* of a start */
    const char *metadata; /* of a start */
    int64_t head_start;   /* of a start: it is dated this many nanoseconds ago */
    bool abandon;         /* of an end: no call is counted */
    ws_gpu_mark *mark;
} ws_span_extras;

/* These always measure, and record if the run is open. An end returns nanoseconds. */
void ws_span_begin_with(wattspan_timer *timer, ws_begun_span *span, const ws_span_extras *extras);
int64_t ws_span_end_with(wattspan_timer *timer, const ws_begun_span *span, int64_t step,
                         const ws_span_extras *extras);

/* Replaces the metadata of a span that this thread began. */
void ws_span_annotate(wattspan_timer *timer, const ws_begun_span *span, const char *json);

extern __attribute__((visibility("hidden"))) const ws_span_extras ws_no_extras;

/* If set, it is given each call that ends with no open run to record it. */
extern __attribute__((visibility("hidden"))) void (*ws_span_catcher)(const wattspan_timer *timer,
                                                                     int64_t start, int64_t end);

/* Where this thread's next event goes, or NULL if it must take the slow path. */
static inline ws_event *ws_fast_slot(const ws_stream *stream, const wattspan_run *run) {
    /* Relaxed: only this thread moves `write`, and a NULL seen late only delays the slow path. */
    ws_event *write = atomic_load_explicit(&stream->write, memory_order_relaxed);
    bool open = atomic_load_explicit(&stream->fast_path_run, memory_order_relaxed) == run;
    return WS_LIKELY(open && write != stream->limit) ? write : NULL;
}

static inline int64_t ws_publish(ws_stream *stream, ws_event *slot, uint64_t tag, int64_t time) {
    *slot = (ws_event){.tag = tag, .number = time};
    atomic_store_explicit(&stream->write, slot + 1, memory_order_release);
    return time;
}

static inline int64_t ws_count_duration(wattspan_timer *timer, int64_t start, int64_t end) {
    int64_t duration = WS_MAX(end - start, 0);
    if (timer->tag & WS_TAG_ACCUMULATES)
        ws_timer_add_to_sum(timer, start, duration);
    return duration;
}

static inline int64_t ws_step_or_latest(const wattspan_timer *timer, int64_t step) {
    return step != WATTSPAN_AUTO_STEP
               ? step
               : atomic_load_explicit(&timer->run->latest_step, memory_order_relaxed);
}

static inline void ws_span_begin(wattspan_timer *timer, ws_begun_span *span) {
    ws_stream *stream = ws_latest_stream;
    ws_event *slot = ws_fast_slot(stream, timer->run);
    if (WS_LIKELY(slot))
        *span = (ws_begun_span){.start = ws_publish(stream, slot, timer->tag, ws_now()),
                                .stream = stream->id};
    else
        ws_span_begin_with(timer, span, &ws_no_extras);
}

static inline int64_t ws_span_end(wattspan_timer *timer, const ws_begun_span *span, int64_t step) {
    ws_stream *stream = ws_latest_stream;
    ws_event *slot = ws_fast_slot(stream, timer->run);
    if (WS_UNLIKELY(!slot || span->stream != stream->id || span->task_slot ||
                    ws_step_or_latest(timer, step) != stream->step))
        return ws_span_end_with(timer, span, step, &ws_no_extras);
    int64_t end =
        ws_publish(stream, slot, ws_span_key(timer->tag, span->start) | WS_EVENT_STOP, ws_now());
    return ws_count_duration(timer, span->start, end);
}
