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
    warn(timer, WS_NOT_RUNNING);
    return 0;
}

/* The fast paths use no atomic exchange, so two threads that stop one span at the same instant
 * count it twice. With the cycle counter they make only tail calls, and so save no registers. */

WS_INLINE void start(wattspan_timer *timer, int64_t (*now)(void)) {
    ws_stream *stream = ws_latest_stream;
    ws_event *slot = timer ? ws_fast_slot(stream, timer->run) : NULL;
    if (WS_LIKELY(slot && timer->id < stream->named_capacity)) {
        _Atomic int64_t *named = &stream->named[timer->id].start;
        if (WS_LIKELY(atomic_load_explicit(named, memory_order_relaxed) == 0)) {
            atomic_store_explicit(named, ws_publish(stream, slot, timer->tag, now()),
                                  memory_order_release);
            return;
        }
    }
    wattspan_start_with(timer, NULL);
}

__attribute__((noinline)) static void start_by_any_clock(wattspan_timer *timer) {
    start(timer, ws_now);
}

void wattspan_start(wattspan_timer *timer) {
    if (ws_clock_counts_cycles())
        start(timer, ws_now_by_cycles);
    else
        start_by_any_clock(timer);
}

__attribute__((noinline)) static double add_to_sum(wattspan_timer *timer, int64_t from,
                                                   int64_t to) {
    return ws_seconds(ws_count_duration(timer, from, to));
}

WS_INLINE double stop(wattspan_timer *timer, int64_t step, int64_t (*now)(void)) {
    ws_stream *stream = ws_latest_stream;
    ws_event *slot = timer ? ws_fast_slot(stream, timer->run) : NULL;
    if (WS_LIKELY(slot && timer->id < stream->named_capacity &&
                  ws_step_or_latest(timer, step) == stream->step)) {
        _Atomic int64_t *named = &stream->named[timer->id].start;
        int64_t from = atomic_load_explicit(named, memory_order_relaxed);
        if (WS_LIKELY(from > 0)) {
            atomic_store_explicit(named, 0, memory_order_relaxed);
            int64_t to =
                ws_publish(stream, slot, ws_span_key(timer->tag, from) | WS_EVENT_STOP, now());
            return timer->tag & WS_TAG_ACCUMULATES ? add_to_sum(timer, from, to)
                                                   : ws_seconds(WS_MAX(to - from, 0));
        }
    }
    return stop_slowly(timer, step);
}

__attribute__((noinline)) static double stop_by_any_clock(wattspan_timer *timer, int64_t step) {
    return stop(timer, step, ws_now);
}

double wattspan_stop(wattspan_timer *timer) {
    return ws_clock_counts_cycles() ? stop(timer, WATTSPAN_AUTO_STEP, ws_now_by_cycles)
                                    : stop_by_any_clock(timer, WATTSPAN_AUTO_STEP);
}

double wattspan_stop_at(wattspan_timer *timer, int64_t step) {
    return ws_clock_counts_cycles() ? stop(timer, step, ws_now_by_cycles)
                                    : stop_by_any_clock(timer, step);
}

void ws_timers_warn_running(wattspan_run *run) {
    ws_begun_span span;
    for (wattspan_timer *timer = run->newest_timer; timer; timer = timer->older)
        if (take_from_any_thread(timer, &span))
            warn(timer, WS_RUNNING_AT_FINISH);
}
