#include "record/span.h"

#include "gpu/nvtx.h"

#include <stdlib.h>

enum {
    MOST_EVENTS = 5, /* a start or stop with all its qualifiers */
    METADATA_WAKE_BYTES = 1 << 20,
    METADATA_HELP_BYTES = 4 << 20,
    MOST_METADATA_BYTES = 64 << 20
};

const ws_span_extras ws_no_extras;
void (*ws_span_catcher)(const wattspan_timer *timer, int64_t start, int64_t end);

static char *copy_metadata(ws_stream *stream, const char *json) {
    wattspan_run *run = stream->run;
    int64_t size = (int64_t)strnlen(json, WS_MAX_METADATA_BYTES + 1);
    if (run->metadata_bytes > METADATA_HELP_BYTES)
        ws_stream_help(stream);
    bool too_large = size > WS_MAX_METADATA_BYTES;
    char *copy = too_large || run->metadata_bytes > MOST_METADATA_BYTES ? NULL : strdup(json);
    if (!copy) {
        run->journal.lost_points++;
        ws_notice_raise(&run->notices, too_large ? WS_NOTICE_LARGE_METADATA : WS_NOTICE_MEMORY);
        return NULL;
    }
    int64_t before = atomic_fetch_add(&run->metadata_bytes, size);
    if (before / METADATA_WAKE_BYTES != (before + size) / METADATA_WAKE_BYTES)
        ws_drain_wake(&run->drain);
    return copy;
}

static ws_event *put_qualifiers(ws_event *slot, uint32_t task_slot, const ws_span_extras *extras) {
    if (task_slot)
        *slot++ = (ws_event){.tag = WS_EVENT_TASK_SLOT, .number = task_slot};
    if (extras->abandon)
        *slot++ = (ws_event){.tag = WS_EVENT_ABANDON};
    if (extras->mark)
        *slot++ = (ws_event){.tag = WS_EVENT_GPU_MARK, .pointer = extras->mark};
    return slot;
}

void ws_span_begin_with(wattspan_timer *timer, ws_begun_span *span, const ws_span_extras *extras) {
    wattspan_run *run = timer->run;
    *span =
        (ws_begun_span){.task_slot = extras->task_slot < WS_MAX_TASK_SLOTS ? extras->task_slot : 0};
    ws_stream *stream = ws_stream_of(run);
    if (stream && run->nvtx)
        span->nvtx_range = ws_nvtx_start(timer->name);
    if (stream && ws_stream_make_room(stream, MOST_EVENTS)) {
        char *metadata = extras->metadata ? copy_metadata(stream, extras->metadata) : NULL;
        ws_event *slot = put_qualifiers(stream->write, span->task_slot, extras);
        if (metadata)
            *slot++ = (ws_event){.tag = WS_EVENT_METADATA, .pointer = metadata};
        span->stream = stream->id;
        span->start = ws_publish(stream, slot, timer->tag, ws_now() - extras->head_start);
    } else {
        ws_gpu_mark_release(extras->mark);
        span->start = ws_now();
    }
    if (stream)
        ws_notices_deliver(&run->notices);
}

void ws_span_annotate(wattspan_timer *timer, const ws_begun_span *span, const char *json) {
    ws_stream *stream = ws_stream_find(timer->run);
    if (!stream || stream->id != span->stream)
        return;
    char *metadata = ws_stream_make_room(stream, MOST_EVENTS) ? copy_metadata(stream, json) : NULL;
    if (metadata) {
        ws_event *slot = put_qualifiers(stream->write, span->task_slot, &ws_no_extras);
        *slot++ = (ws_event){.tag = WS_EVENT_METADATA, .pointer = metadata};
        ws_publish(stream, slot, ws_span_key(timer->tag, span->start) | WS_EVENT_ANNOTATE,
                   ws_now());
    }
    ws_notices_deliver(&timer->run->notices);
}

static bool append_stop(wattspan_run *run, const ws_begun_span *span, const ws_stop *stop,
                        const ws_span_extras *extras) {
    ws_stream *stream = ws_stream_find(run);
    if (!stream || stream->id != span->stream || !ws_stream_make_room(stream, MOST_EVENTS))
        return false;
    ws_event *slot = stream->write;
    if (stream->step != stop->step)
        *slot++ = (ws_event){.tag = WS_EVENT_STEP, .number = stream->step = stop->step};
    slot = put_qualifiers(slot, span->task_slot, extras);
    *slot = (ws_event){.tag = stop->key | WS_EVENT_STOP, .number = stop->time};
    atomic_store_explicit(&stream->write, slot + 1, memory_order_release);
    return true;
}

int64_t ws_span_end_with(wattspan_timer *timer, const ws_begun_span *span, int64_t step,
                         const ws_span_extras *extras) {
    wattspan_run *run = timer->run;
    ws_stop stop = {.time = ws_now(),
                    .key = ws_span_key(timer->tag, span->start),
                    .task_slot = span->task_slot,
                    .ending = extras->abandon ? WS_ABANDONED : WS_ENDED,
                    .start = span->start,
                    .step = ws_step_or_latest(timer, step),
                    .mark = extras->mark};
    int64_t duration = extras->abandon ? 0 : ws_count_duration(timer, span->start, stop.time);
    if (span->nvtx_range && run->state != WS_RUN_FORKED)
        ws_nvtx_end(span->nvtx_range);
    bool open = ws_run_is_open(run);
    if (!open || !span->stream ||
        !(append_stop(run, span, &stop, extras) || ws_stream_send(run, span->stream, &stop))) {
        ws_gpu_mark_release(extras->mark);
        if (open && !extras->abandon) {
            ws_tally_add(&timer->tally, 1, duration);
            run->timers_have_tallies = true;
        }
    }
    if (open)
        ws_notices_deliver(&run->notices);
    else if (ws_span_catcher && !extras->abandon)
        ws_span_catcher(timer, span->start, stop.time);
    return duration;
}

_Static_assert(sizeof(ws_begun_span) <= sizeof((wattspan_scope){0}.opaque), "a scope holds a span");

wattspan_scope wattspan_enter(wattspan_timer *timer) {
    if (!timer || !ws_run_is_open(timer->run))
        return (wattspan_scope){0};
    ws_begun_span span;
    ws_span_begin(timer, &span);
    return (wattspan_scope){
        timer, {span.start, (int64_t)span.stream, (int64_t)span.nvtx_range, span.task_slot}};
}

double wattspan_leave(wattspan_scope *scope) {
    if (!scope || !scope->timer)
        return 0;
    ws_begun_span span = {scope->opaque[0], (uint64_t)scope->opaque[1], (uint64_t)scope->opaque[2],
                          0};
    wattspan_timer *timer = scope->timer;
    scope->timer = NULL;
    return ws_seconds(ws_span_end(timer, &span, WATTSPAN_AUTO_STEP));
}
