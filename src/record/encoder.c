#include "record/encoder.h"

#include <stdlib.h>

static ws_live_track *track_for(ws_encoder *encoder, uint32_t lane) {
    if (WS_LIKELY(lane == 0))
        return &encoder->own;
    if (!WS_RESERVE(encoder->tasks, encoder->task_capacity, lane + 1))
        return NULL;
    if (!encoder->tasks[lane] && (encoder->tasks[lane] = malloc(sizeof(ws_live_track))))
        ws_track_init(encoder->tasks[lane], encoder->context, WS_TRACK_TASK);
    if (encoder->tasks[lane])
        ws_track_prepare(encoder->tasks[lane]);
    return encoder->tasks[lane];
}

/* False if its span is not open. */
static bool play_stop(ws_encoder *encoder, const ws_stop *stop) {
    ws_live_track *track = track_for(encoder, stop->lane);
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

/* A stop whose span is not open waits for its start, until events have passed `give_up_before`. */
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
    ws_live_track *track = track_for(encoder, encoder->lane);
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
                    .lane = encoder->lane,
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

static void play_span_event(ws_encoder *encoder, const ws_event *event) {
    if (encoder->context) {
        if (encoder->waiting)
            play_stops_until(encoder, event->number, event->number);
        if ((event->tag & WS_TAG_KIND_MASK) == WS_EVENT_START)
            play_start_event(encoder, event);
        else
            play_stop_event(encoder, event);
    }
    if (encoder->metadata) {
        *encoder->metadata_bytes -= (int64_t)strlen(encoder->metadata);
        free(encoder->metadata);
    }
    if (encoder->mark)
        ws_gpu_mark_release(encoder->mark);
    encoder->metadata = NULL;
    encoder->mark = NULL;
    encoder->lane = 0;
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
        if (kind <= WS_EVENT_STOP)
            play_span_event(encoder, event);
        else if (kind == WS_EVENT_NEXT_CHUNK)
            break;
        else if (kind == WS_EVENT_STEP)
            encoder->step = event->number;
        else if (kind == WS_EVENT_LANE)
            encoder->lane = (uint32_t)event->number;
        else if (kind == WS_EVENT_ABANDON)
            encoder->abandon = true;
        else if (kind == WS_EVENT_METADATA)
            encoder->metadata = event->pointer;
        else
            encoder->mark = event->pointer;
        qualified = kind > WS_EVENT_STEP;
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
    for (size_t lane = 0; lane < encoder->task_capacity; lane++)
        if (encoder->tasks[lane])
            visit(encoder->tasks[lane], context);
    for (ws_gpu_track *gpu = encoder->gpu_tracks; gpu; gpu = gpu->next)
        visit(&gpu->track, context);
}

void ws_encoder_end(ws_encoder *encoder) {
    ws_encoder_play_stops(encoder, true);
    ws_track_free(&encoder->own);
    for (size_t lane = 0; lane < encoder->task_capacity; lane++) {
        if (encoder->tasks[lane])
            ws_track_free(encoder->tasks[lane]);
        free(encoder->tasks[lane]);
    }
    free(encoder->tasks);
    ws_gpu_tracks_free(encoder->gpu_tracks);
    *encoder = (ws_encoder){
        .metadata_bytes = encoder->metadata_bytes, .chunk = encoder->chunk, .next = encoder->next};
}
