/* wattspan_start and wattspan_stop, which keep the open span for the caller: one for each timer
 * and thread, in the thread's stream. */
#include "record/span.h"

static void warn(wattspan_timer *timer, ws_mistake mistake) {
    char message[WS_MAX_NAME_BYTES + 256];
    if (ws_timer_describe_mistake(timer, mistake, NULL, message, sizeof message))
        ws_notices_say(&timer->run->notices, "%s", message);
}

static bool take(ws_stream *stream, const wattspan_timer *timer, ws_begun_span *span) {
    if (timer->id >= stream->named_capacity)
        return false;
    ws_named_span *named = &stream->named[timer->id];
    int64_t start = atomic_exchange(&named->start, 0);
    *span = (ws_begun_span){.start = start < 0 ? -start : start,
                            .stream = start < 0 ? 0 : stream->id,
                            .nvtx_range = named->nvtx_range};
    return start != 0;
}

static bool take_from_any_thread(const wattspan_timer *timer, ws_begun_span *span) {
    wattspan_run *run = timer->run;
    pthread_mutex_lock(&run->streams_lock);
    ws_stream *stream = run->streams;
    while (stream && !take(stream, timer, span))
        stream = stream->next_of_run;
    pthread_mutex_unlock(&run->streams_lock);
    return stream != NULL;
}

static bool make_room_for(ws_stream *stream, const wattspan_timer *timer) {
    if (timer->id < stream->named_capacity)
        return true;
    pthread_mutex_lock(&stream->run->streams_lock);
    bool made = WS_RESERVE(stream->named, stream->named_capacity, timer->id + 1);
    pthread_mutex_unlock(&stream->run->streams_lock);
    stream->named_by_cycles = ws_clock_counts_cycles() ? stream->named_capacity : 0;
    return made;
}

void wattspan_start_with(wattspan_timer *timer, const char *metadata_json) {
    if (!timer || !ws_run_is_open(timer->run))
        return;
    ws_stream *stream = ws_stream_of(timer->run);
    if (!stream || !make_room_for(stream, timer)) {
        ws_notice_raise(&timer->run->notices, WS_NOTICE_MEMORY);
        return;
    }
    ws_begun_span span;
    bool restarts = take(stream, timer, &span);
    if (restarts)
        ws_span_end_with(timer, &span, WATTSPAN_AUTO_STEP, &(ws_span_extras){.abandon = true});
    ws_span_begin_with(timer, &span, &(ws_span_extras){.metadata = metadata_json});
    stream->named[timer->id].nvtx_range = span.nvtx_range;
    stream->named[timer->id].start = span.stream ? span.start : -span.start;
    if (restarts)
        warn(timer, WS_STARTED_TWICE);
}

__attribute__((noinline)) static double stop_slowly(wattspan_timer *timer, int64_t step) {
    if (!timer || !ws_run_is_open(timer->run))
        return 0;
    ws_stream *stream = ws_stream_find(timer->run);
    ws_begun_span span;
    if ((stream && take(stream, timer, &span)) || take_from_any_thread(timer, &span))
        return ws_seconds(ws_span_end_with(timer, &span, step, &ws_no_extras));
    if (!timer->run->finishing)
        warn(timer, WS_NOT_RUNNING);
    return 0;
}

/* The fast paths use no atomic exchange, so two threads that stop one span at the same instant
 * count it twice. With the cycle counter they make only tail calls, and so save no registers.
 *
 * Each is compiled twice. The exported one reads the cycle counter without asking whether it may:
 * where it may not, `capacity` is 0, which sends every call on to the one for any clock. */

WS_INLINE bool is_fast(const ws_stream *stream, const ws_event *slot, const wattspan_timer *timer,
                       size_t capacity) {
    return timer && timer->id < capacity && slot != stream->limit &&
           atomic_load_explicit(&stream->fast_path_run, memory_order_relaxed) == timer->run;
}

WS_INLINE bool start(wattspan_timer *timer, bool by_cycles) {
    ws_stream *stream = ws_latest_stream;
    ws_event *slot = atomic_load_explicit(&stream->write, memory_order_relaxed);
    size_t capacity = by_cycles ? stream->named_by_cycles : stream->named_capacity;
    if (WS_UNLIKELY(!is_fast(stream, slot, timer, capacity)))
        return false;
    _Atomic int64_t *named = &stream->named[timer->id].start;
    if (WS_UNLIKELY(atomic_load_explicit(named, memory_order_relaxed) != 0))
        return false;
    int64_t now = by_cycles ? ws_now_by_cycles() : ws_now();
    atomic_store_explicit(named, ws_publish(stream, slot, timer->tag, now), memory_order_release);
    return true;
}

__attribute__((noinline)) static void start_by_any_clock(wattspan_timer *timer) {
    if (!start(timer, false))
        wattspan_start_with(timer, NULL);
}

void wattspan_start(wattspan_timer *timer) {
    if (!start(timer, true))
        start_by_any_clock(timer);
}

__attribute__((noinline)) static double add_to_sum(wattspan_timer *timer, int64_t from,
                                                   int64_t to) {
    return ws_seconds(ws_count_duration(timer, from, to));
}

WS_INLINE double stop(wattspan_timer *timer, int64_t step, bool by_cycles,
                      double (*otherwise)(wattspan_timer *timer, int64_t step)) {
    ws_stream *stream = ws_latest_stream;
    ws_event *slot = atomic_load_explicit(&stream->write, memory_order_relaxed);
    size_t capacity = by_cycles ? stream->named_by_cycles : stream->named_capacity;
    if (WS_UNLIKELY(!is_fast(stream, slot, timer, capacity) ||
                    ws_step_or_latest(timer, step) != stream->step))
        return otherwise(timer, step);
    _Atomic int64_t *named = &stream->named[timer->id].start;
    int64_t from = atomic_load_explicit(named, memory_order_relaxed);
    if (WS_UNLIKELY(from <= 0))
        return otherwise(timer, step);
    atomic_store_explicit(named, 0, memory_order_relaxed);
    uint64_t tag = timer->tag;
    int64_t to = ws_publish(stream, slot, ws_span_key(tag, from) | WS_EVENT_STOP,
                            by_cycles ? ws_now_by_cycles() : ws_now());
    if (WS_UNLIKELY(tag & WS_TAG_ACCUMULATES || to < from))
        return add_to_sum(timer, from, to);
    return ws_seconds(to - from);
}

__attribute__((noinline)) static double stop_by_any_clock(wattspan_timer *timer, int64_t step) {
    return stop(timer, step, false, stop_slowly);
}

double wattspan_stop(wattspan_timer *timer) {
    return stop(timer, WATTSPAN_AUTO_STEP, true, stop_by_any_clock);
}

double wattspan_stop_at(wattspan_timer *timer, int64_t step) {
    return stop(timer, step, true, stop_by_any_clock);
}

void ws_timers_warn_running(wattspan_run *run) {
    run->finishing = true;
    ws_begun_span span;
    for (wattspan_timer *timer = run->newest_timer; timer; timer = timer->older)
        if (take_from_any_thread(timer, &span))
            warn(timer, WS_RUNNING_AT_FINISH);
}
