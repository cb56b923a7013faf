#include "record/encoder.h"

#include <assert.h>
#include <stdlib.h>

static ws_live_track *track_for(ws_encoder *encoder, uint32_t task_slot) {
    if (WS_LIKELY(task_slot == 0))
        return &encoder->own;
    if (!WS_RESERVE(encoder->tasks, encoder->task_capacity, task_slot + 1))
        return NULL;
    if (!encoder->tasks[task_slot] && (encoder->tasks[task_slot] = malloc(sizeof(ws_live_track))))
        ws_track_init(encoder->tasks[task_slot], encoder->context, WS_TRACK_TASK);
    if (encoder->tasks[task_slot])
        ws_track_prepare(encoder->tasks[task_slot]);
    return encoder->tasks[task_slot];
}

/* False if its span is not open. */
static bool play_stop(ws_encoder *encoder, const ws_stop *stop) {
    ws_live_track *track = track_for(encoder, stop->task_slot);
    ws_live_span *span = track ? ws_track_find(track, stop->key) : NULL;
    if (!span)
        return false;
    int64_t time = stop->time - encoder->context->origin;
    bool on_gpu = span->gpu_track && stop->mark && stop->ending == WS_ENDED;
    if (span->gpu_track)
        ws_gpu_track_stop(span, time, stop->step, on_gpu ? stop->mark : NULL);
    if (stop->mark && !on_gpu)
        ws_gpu_mark_release(stop->mark);
    ws_track_stop(track, span, time, stop->step, on_gpu ? WS_ON_GPU : stop->ending);
    return true;
}

static void tally_stop(ws_encoder *encoder, const ws_stop *stop) {
    ws_gpu_mark_release(stop->mark);
    ws_places *places = encoder->context->places;
    if (stop->ending == WS_ENDED)
        ws_places_tally(places, ws_places_child(places, 0, ws_key_timer(stop->key)), 1,
                        WS_MAX(stop->time - stop->start, 0));
}

void ws_encoder_add_stops(ws_encoder *encoder, ws_stop *stops) {
    for (ws_stop *next; stops; stops = next) {
        next = stops->next;
        ws_stop **link = &encoder->waiting;
        while (*link && (*link)->time < stops->time)
            link = &(*link)->next;
        stops->next = *link;
        *link = stops;
    }
}

/* Plays the remote stops up to `time`. One whose span is not open yet stays in the list, unless it
 * started before `give_up_before`: its start was then lost, and the call goes to a tally. */
static void play_stops_until(ws_encoder *encoder, int64_t time, int64_t give_up_before) {
    for (ws_stop **link = &encoder->waiting; *link && (*link)->time <= time;) {
        ws_stop *stop = *link;
        bool played = play_stop(encoder, stop);
        if (!played && stop->start >= give_up_before) {
            link = &stop->next;
            continue;
        }
        if (!played)
            tally_stop(encoder, stop);
        *link = stop->next;
        free(stop);
    }
}

void ws_encoder_play_stops(ws_encoder *encoder, bool all) {
    play_stops_until(encoder, INT64_MAX, all ? INT64_MAX : 0);
}

static void play_start_event(ws_encoder *encoder, const ws_event *event) {
    ws_live_track *track = track_for(encoder, encoder->task_slot);
    ws_start start = {.time = event->number - encoder->context->origin,
                      .key = ws_span_key(event->tag, event->number),
                      .metadata = encoder->metadata};
    if (track && start.metadata)
        ws_track_prepare(track);
    ws_live_span *span = track ? ws_track_start(track, &start) : NULL;
    if (span && encoder->mark) {
        ws_gpu_tracks_start(&encoder->gpu_tracks, track, span, encoder->mark);
        encoder->mark = NULL;
    }
}

static void play_stop_event(ws_encoder *encoder, const ws_event *event) {
    ws_stop stop = {.key = event->tag - WS_EVENT_STOP,
                    .task_slot = encoder->task_slot,
                    .ending = encoder->abandon ? WS_ABANDONED : WS_ENDED,
                    .time = event->number,
                    .step = encoder->step,
                    .mark = encoder->mark};
    encoder->mark = NULL;
    if (play_stop(encoder, &stop))
        return;
    /* The key holds enough of the start for a span of up to 4.8 hours. */
    uint64_t elapsed = ws_span_key(stop.key % (1 << WS_TAG_START_SHIFT), stop.time) - stop.key;
    stop.start = stop.time - (int64_t)(elapsed >> WS_TAG_START_SHIFT);
    tally_stop(encoder, &stop);
}

static void play_annotation(ws_encoder *encoder, const ws_event *event) {
    ws_live_track *track = track_for(encoder, encoder->task_slot);
    ws_live_span *span = track ? ws_track_find(track, event->tag - WS_EVENT_ANNOTATE) : NULL;
    if (!span) {
        ++*encoder->context->lost_points;
        return;
    }
    ws_track_prepare(track);
    ws_track_annotate(track, span, event->number - encoder->context->origin, encoder->metadata);
}

/* Counts in a row on the thread's own track are summed by unit, so that a loop which only counts
 * does not fill the file. Returns the last one that it took. */
static const ws_event *play_counts(ws_encoder *encoder, const ws_event *first,
                                   const ws_event *end) {
    uint32_t task_slot = encoder->task_slot;
    encoder->task_slot = 0;
    if (!encoder->context)
        return first;
    const ws_event *last = first;
    if (encoder->waiting)
        play_stops_until(encoder, ws_count_time(first), 0);
    else
        while (!task_slot && last + 1 != end && (last[1].tag & WS_TAG_KIND_MASK) == WS_EVENT_COUNT)
            last++;
    ws_live_track *track = track_for(encoder, task_slot);
    bool done[WS_MAX_UNITS] = {false};
    for (const ws_event *event = first; event <= last; event++) {
        uint32_t unit = ws_count_unit(event);
        if (done[unit])
            continue;
        done[unit] = true;
        double amount = 0;
        int64_t time = 0;
        for (const ws_event *same = event; same <= last; same++) {
            if (ws_count_unit(same) == unit) {
                amount = ws_amount_sum(amount, same->amount);
                time = ws_count_time(same);
            }
        }
        ws_unit_add_work(encoder->context->units->items[unit], amount, time);
        if (track)
            ws_track_count(track, time - encoder->context->origin, unit, amount);
    }
    return last;
}

static void play_span_event(ws_encoder *encoder, const ws_event *event) {
    if (encoder->context) {
        if (encoder->waiting)
            play_stops_until(encoder, event->number, event->number);
        if ((event->tag & WS_TAG_KIND_MASK) == WS_EVENT_START)
            play_start_event(encoder, event);
        else if ((event->tag & WS_TAG_KIND_MASK) == WS_EVENT_STOP)
            play_stop_event(encoder, event);
        else
            play_annotation(encoder, event);
    }
    if (encoder->metadata) {
        *encoder->metadata_bytes -= (int64_t)strlen(encoder->metadata);
        free(encoder->metadata);
    }
    if (encoder->mark)
        ws_gpu_mark_release(encoder->mark);
    encoder->metadata = NULL;
    encoder->mark = NULL;
    encoder->task_slot = 0;
    encoder->abandon = false;
}

/* Plays up to `end` or the link to the next chunk, and returns where it stopped. */
static const ws_event *play_chunk(ws_encoder *encoder, const ws_event *event, const ws_event *end) {
    if (encoder->context)
        ws_track_prepare(&encoder->own);
    for (bool qualified = false; event != end; event++) {
        if (!qualified && (event->tag & (WS_TAG_KIND_MASK | WS_TAG_ACCUMULATES)) <= WS_EVENT_STOP &&
            encoder->context && !encoder->waiting &&
            (event = ws_track_take_plain(&encoder->own, event, end, encoder->step)) == end)
            break;
        ws_event_kind kind = event->tag & WS_TAG_KIND_MASK;
        if (kind <= WS_EVENT_ANNOTATE)
            play_span_event(encoder, event);
        else if (kind == WS_EVENT_COUNT)
            event = play_counts(encoder, event, end);
        else if (kind == WS_EVENT_NEXT_CHUNK)
            break;
        else if (kind == WS_EVENT_STEP)
            encoder->step = event->number;
        else if (event->tag == WS_EVENT_TASK_SLOT)
            encoder->task_slot = (uint32_t)event->number;
        else if (event->tag == WS_EVENT_ABANDON)
            encoder->abandon = true;
        else if (event->tag == WS_EVENT_METADATA)
            encoder->metadata = event->pointer;
        else
            encoder->mark = event->pointer;
        qualified = kind == WS_EVENT_QUALIFIER;
    }
    return event;
}

bool ws_encoder_play(ws_encoder *encoder, const ws_event *end, size_t most_chunks) {
    for (; encoder->chunk && most_chunks > 0; most_chunks--) {
        bool last = (uintptr_t)end - (uintptr_t)encoder->chunk < sizeof(ws_chunk);
        encoder->next = play_chunk(encoder, encoder->next,
                                   last ? end : encoder->chunk->events + WS_CHUNK_EVENTS);
        if (last)
            return true;
        assert(encoder->next->tag == WS_EVENT_NEXT_CHUNK);
        ws_chunk *following = encoder->next->pointer;
        ws_chunk_give_back(encoder->chunk);
        encoder->chunk = following;
        encoder->next = following->events;
    }
    return !encoder->chunk;
}

void ws_encoder_each_track(ws_encoder *encoder, void (*visit)(ws_live_track *track, void *context),
                           void *context) {
    visit(&encoder->own, context);
    for (size_t task_slot = 0; task_slot < encoder->task_capacity; task_slot++)
        if (encoder->tasks[task_slot])
            visit(encoder->tasks[task_slot], context);
    for (ws_gpu_track *gpu = encoder->gpu_tracks; gpu; gpu = gpu->next)
        visit(&gpu->track, context);
}

void ws_encoder_end(ws_encoder *encoder) {
    ws_encoder_play_stops(encoder, true);
    ws_track_free(&encoder->own);
    for (size_t task_slot = 0; task_slot < encoder->task_capacity; task_slot++) {
        if (encoder->tasks[task_slot])
            ws_track_free(encoder->tasks[task_slot]);
        free(encoder->tasks[task_slot]);
    }
    free(encoder->tasks);
    ws_gpu_tracks_free(encoder->gpu_tracks);
    *encoder = (ws_encoder){
        .metadata_bytes = encoder->metadata_bytes, .chunk = encoder->chunk, .next = encoder->next};
}
