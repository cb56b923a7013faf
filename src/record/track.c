#include "record/track.h"

#include "support/clock.h"
#include "support/cpu.h"

#include <assert.h>
#include <stdlib.h>

enum {
    FRAME_BYTES = 16 << 10,
    /* A fold costs as much as some dozens of spans, so it waits for that many in a row. */
    HOT_STREAK = 64,
    PLAIN_EVENT_BYTES = 2 * WS_VARINT_MAX
};

#define FOLD_TIME (100 * WS_MILLISECOND)

void ws_track_init(ws_live_track *track, ws_track_context *context, ws_track_kind kind) {
    *track = (ws_live_track){.context = context,
                             .head = {.track = context->tracks_made++, .kind = kind},
                             .next_serial = 1};
}

void ws_track_free(ws_live_track *track) {
    ws_buffer_free(&track->out.bytes);
    ws_fold_free(&track->fold);
    free(track->open);
}

static void put_state(ws_live_track *track) {
    ws_spans_put_state(&track->out, track->next_serial, track->open_count);
    for (size_t i = 0; i < track->open_count; i++)
        ws_spans_put_open(&track->out, &track->open[i].stated);
}

static bool has_frame(const ws_live_track *track) {
    return track->out.bytes.size || track->out.bytes.failed;
}

static void begin_frame(ws_live_track *track, int64_t time) {
    if (has_frame(track))
        return;
    track->head.start = track->out.at.time = track->time = time;
    put_state(track);
}

static void end_fold(ws_live_track *track) {
    if (!track->folding)
        return;
    ws_fold_put(&track->fold, &track->out, track->time);
    put_state(track);
    ws_fold_put_work(&track->fold, &track->out, track->open_count);
    if (track->fold.calls < HOT_STREAK)
        track->hot_streak = 0;
    ws_fold_free(&track->fold);
    track->folding = false;
}

void ws_track_seal(ws_live_track *track) {
    end_fold(track);
    if (!has_frame(track))
        return;
    track->head.end = track->out.at.time;
    ws_buffer head = {0};
    ws_spans_put_head(&head, &track->head);
    ws_writer_put(track->context->writer, WS_FRAME_SPANS, &head, &track->out.bytes);
    ws_buffer_free(&head);
    ws_buffer_truncate(&track->out.bytes, 0);
}

static void begin_fold(ws_live_track *track, int64_t time) {
    if (track->behind)
        ws_track_seal(track);
    begin_frame(track, time);
    track->fold_is_whole = track->behind && track->open_count == 0;
    for (size_t i = 0; i < track->open_count; i++) {
        ws_live_span *span = &track->open[i];
        span->fold_index = ws_fold_open(&track->fold, span->stated.place, track->time);
        if (span->fold_index == WS_NOT_FOLDED) {
            ws_fold_free(&track->fold);
            return;
        }
    }
    track->folding = true;
}

/* Decides how the start or stop at `time` is kept, and moves the track on to it. */
static inline void advance(ws_live_track *track, int64_t time, bool hot) {
    assert(time >= track->time);
    if (track->folding && !track->behind && (!hot || time - track->out.at.time > FOLD_TIME))
        end_fold(track);
    track->hot_streak = hot ? WS_MIN(track->hot_streak + 1, HOT_STREAK) : 0;
    if (!track->folding && (track->behind || track->hot_streak == HOT_STREAK))
        begin_fold(track, time);
    if (!track->folding)
        begin_frame(track, time);
    else if (track->open_count)
        track->fold.places[track->open[track->open_count - 1].fold_index].entry.self +=
            time - track->time;
    track->time = time;
}

static bool make_room(ws_live_track *track) {
    bool too_many = track->open_count == WS_MAX_OPEN_SPANS;
    if (!too_many && WS_RESERVE(track->open, track->open_capacity, track->open_count + 1))
        return true;
    ws_notice_raise(track->context->notices, too_many ? WS_NOTICE_MANY_OPEN : WS_NOTICE_MEMORY);
    return false;
}

static inline ws_open_span child_of_innermost(const ws_live_track *track, uint64_t key) {
    const ws_open_span *parent =
        track->open_count ? &track->open[track->open_count - 1].stated : &(ws_open_span){0};
    return (ws_open_span){
        .place = ws_places_child(track->context->places, parent->place, ws_key_timer(key)),
        .serial = track->next_serial,
        .parent_serial = parent->serial};
}

ws_live_span *ws_track_start(ws_live_track *track, const ws_start *start) {
    if (WS_UNLIKELY(track->open_count == track->open_capacity) && !make_room(track))
        return NULL;
    ws_live_span span = {.key = start->key, .has_metadata = start->metadata != NULL};
    span.stated = start->host_span ? *start->host_span : child_of_innermost(track, start->key);
    span.stated.start = WS_MAX(start->time, track->time);
    if (!span.stated.place)
        return NULL;
    span.hot = (start->key & WS_TAG_ACCUMULATES) && !start->metadata && !start->host_span &&
               ws_place_heat(&track->context->places->items[span.stated.place], span.stated.start);
    advance(track, span.stated.start, span.hot);
    if (track->folding) {
        span.fold_index = ws_fold_open(&track->fold, span.stated.place, track->time);
        if (span.fold_index == WS_NOT_FOLDED)
            end_fold(track);
    }
    span.metadata_lost = span.has_metadata && track->folding;
    if (!track->folding) {
        if (start->metadata)
            ws_spans_put_metadata(&track->out, start->metadata);
        if (start->host_span)
            ws_spans_put_link(&track->out, span.stated.serial, span.stated.parent_serial);
        ws_spans_put_start(&track->out, track->time, span.stated.place);
    }
    track->next_serial++;
    track->open[track->open_count] = span;
    return &track->open[track->open_count++];
}

ws_live_span *ws_track_find(const ws_live_track *track, uint64_t key) {
    for (size_t i = track->open_count; i-- > 0;)
        if (track->open[i].key == key)
            return &track->open[i];
    return NULL;
}

void ws_track_stop(ws_live_track *track, ws_live_span *span, int64_t time, int64_t step,
                   ws_ending ending) {
    assert(span >= track->open && span < track->open + track->open_count);
    time = WS_MAX(time, span->stated.start);
    advance(track, WS_MAX(time, track->time), span->hot);
    size_t above = (size_t)(track->open + track->open_count - 1 - span);
    if (ending == WS_ENDED)
        ws_places_note_time(track->context->places, span->stated.place, time - span->stated.start);
    if (span->has_metadata && (track->folding || span->metadata_lost))
        ++*track->context->lost_points;
    if (track->folding) {
        ws_fold_close(&track->fold, span->fold_index, track->time);
        if (!ws_fold_close_work(&track->fold, (size_t)(span - track->open), track->open_count,
                                span->fold_index))
            ws_notice_raise(track->context->notices, WS_NOTICE_MEMORY);
        if (ending == WS_ENDED)
            ws_fold_count(&track->fold, span->fold_index, time - span->stated.start, !span->hot);
        track->out.at.step = step;
    } else if (above == 0 && ending == WS_ENDED && time == track->time) {
        ws_spans_put_stop(&track->out, time, step);
    } else {
        ws_spans_put_step(&track->out, step);
        ws_spans_put_any_stop(&track->out, track->time, above, ending, track->time - time);
    }
    if (above)
        memmove(span, span + 1, above * sizeof *span);
    track->open_count--;
}

/* For what takes no time on the track. It begins a frame or a fold, at `time`, only if it must. */
static void get_ready(ws_live_track *track, int64_t time) {
    time = WS_MAX(time, track->time);
    if (track->behind && !track->folding)
        begin_fold(track, time);
    begin_frame(track, time);
}

void ws_track_count(ws_live_track *track, int64_t time, uint32_t unit, double amount) {
    if (!track->open_count)
        return;
    get_ready(track, time);
    if (!track->folding)
        ws_spans_put_count(&track->out, unit, amount);
    else if (!ws_fold_add_work(&track->fold, track->open_count, unit, amount))
        ws_notice_raise(track->context->notices, WS_NOTICE_MEMORY);
}

void ws_track_annotate(ws_live_track *track, ws_live_span *span, int64_t time, const char *json) {
    if (!track->behind)
        end_fold(track);
    get_ready(track, time);
    track->hot_streak = 0;
    span->hot = false;
    span->has_metadata = true;
    span->metadata_lost = track->folding;
    if (!track->folding)
        ws_spans_put_annotation(&track->out, (size_t)(track->open + track->open_count - 1 - span),
                                json);
}

/* The same bytes as ws_track_start and ws_track_stop write, with the state held in registers. */
WS_INLINE const ws_event *take_plain(ws_live_track *track, const ws_event *event,
                                     const ws_event *end, int64_t step) {
    ws_buffer *bytes = &track->out.bytes;
    if (track->folding || track->behind || !bytes->size || step != track->out.at.step ||
        !ws_buffer_reserve(bytes, (size_t)(end - event) * PLAIN_EVENT_BYTES))
        return event;
    const ws_event *const first = event;
    ws_places *const places = track->context->places;
    const int64_t origin = track->context->origin;
    ws_live_span *const open = track->open;
    const size_t capacity = track->open_capacity;
    uint8_t *out = bytes->data + bytes->size;
    size_t count = track->open_count;
    uint64_t serial = track->next_serial;
    int64_t now = track->time;
    uint32_t ended_place = 0; /* calls in a row of one place are noted together */
    int64_t ended_time = 0;
    for (; event != end; event++) {
        uint64_t tag = event->tag;
        uint64_t kind = tag & (WS_TAG_KIND_MASK | WS_TAG_ACCUMULATES);
        if (kind > WS_EVENT_STOP || event->number - origin < now)
            break;
        int64_t time = event->number - origin;
        uint64_t elapsed = (uint64_t)(time - now) << 2;
        if (kind == WS_EVENT_START) {
            uint32_t parent = count ? open[count - 1].stated.place : 0;
            uint32_t place = ws_places_child(places, parent, ws_key_timer(tag));
            if (count == capacity || !place)
                break;
            open[count] = (ws_live_span){
                .stated = {place, time, serial++, count ? open[count - 1].stated.serial : 0},
                .key = ws_span_key(tag, event->number)};
            count++;
            out = ws_varint_put(ws_varint_put(out, elapsed | WS_CODE_START), place);
        } else {
            if (!count || open[count - 1].key != tag - WS_EVENT_STOP || open[count - 1].gpu_track ||
                open[count - 1].metadata_lost)
                break;
            count--;
            if (open[count].stated.place != ended_place) {
                ws_places_note_time(places, ended_place, ended_time);
                ended_place = open[count].stated.place;
                ended_time = 0;
            }
            ended_time += time - open[count].stated.start;
            out = ws_varint_put(out, elapsed | WS_CODE_STOP);
        }
        now = time;
    }
    ws_places_note_time(places, ended_place, ended_time);
    bytes->size = (size_t)(out - bytes->data);
    track->open_count = count;
    track->next_serial = serial;
    track->time = track->out.at.time = now;
    if (event != first)
        track->hot_streak = 0;
    return event;
}

WS_BIT_INSTRUCTIONS static const ws_event *
take_plain_faster(ws_live_track *track, const ws_event *event, const ws_event *end, int64_t step) {
    return take_plain(track, event, end, step);
}

const ws_event *ws_track_take_plain(ws_live_track *track, const ws_event *event,
                                    const ws_event *end, int64_t step) {
    return ws_cpu_has_bit_instructions() ? take_plain_faster(track, event, end, step)
                                         : take_plain(track, event, end, step);
}

void ws_track_prepare(ws_live_track *track) {
    bool behind = ws_writer_is_behind(track->context->writer);
    if (behind)
        ws_notice_raise_disk(track->context->notices, 0);
    /* A frame restates the open spans, so many of those call for longer frames. */
    bool full = track->out.bytes.size > FRAME_BYTES + track->open_count * 64;
    if (behind != track->behind || (full && !behind))
        ws_track_seal(track);
    track->behind = behind;
}

static bool tally_work(ws_track_context *context, const ws_fold_place *folded) {
    uint32_t place = folded->entry.place;
    return !folded->work.count ||
           (WS_RESERVE(context->work_tallies, context->work_tally_capacity, place + 1) &&
            ws_amounts_merge(&context->work_tallies[place], &folded->work));
}

void ws_track_retire(ws_live_track *track) {
    if (!track->folding || !track->fold_is_whole || !ws_writer_is_behind(track->context->writer)) {
        ws_track_seal(track);
        return;
    }
    for (size_t i = 0; i < track->fold.count; i++) {
        const ws_fold_entry *entry = &track->fold.places[i].entry;
        ws_places_tally_ended(track->context->places, entry->place, entry->calls, entry->total);
        if (!tally_work(track->context, &track->fold.places[i]))
            ws_notice_raise(track->context->notices, WS_NOTICE_MEMORY);
    }
}

void ws_track_abandon_all(ws_live_track *track, int64_t time) {
    while (track->open_count)
        ws_track_stop(track, &track->open[track->open_count - 1], time, track->out.at.step,
                      WS_ABANDONED);
}
