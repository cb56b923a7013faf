#include "record/worker_spans.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_PACKED_BYTES = 16 << 20, MOST_TRACKS_OF_A_WORKER = 8 };

typedef struct ws_worker_track {
    int worker;
    ws_live_track live;
} worker_track;

/* A span's start or stop. Times are since the run's start. */
typedef struct edge {
    wattspan_timer *timer;
    int64_t start;
    int64_t end;
    bool stops;
} edge;

typedef struct edges {
    edge *items;
    size_t count;
    size_t capacity;
} edges;

void ws_worker_pack(ws_buffer *spans, const wattspan_timer *timer, int64_t start, int64_t end) {
    if (spans->size >= MOST_PACKED_BYTES)
        return;
    ws_string_put(spans, timer->name);
    ws_buffer_varint(spans, timer->flags & (WS_TIMER_ACCUMULATE | WS_TIMER_ALL_RANKS));
    ws_buffer_varint(spans, (uint64_t)start);
    ws_buffer_varint(spans, (uint64_t)WS_MAX(end - start, 1));
}

/* Each process has its own monotonic clock, but they share the wall clock. */
static int64_t wall_ahead(void) {
    ws_clock_pair now = ws_clock_pair_now();
    return now.wall - now.time;
}

void ws_worker_seal(ws_buffer *spans, ws_buffer *parcel) {
    if (spans->size && !spans->failed) {
        ws_buffer_varint(parcel, (uint64_t)wall_ahead());
        ws_buffer_append(parcel, spans->data, spans->size);
    }
    ws_buffer_truncate(spans, 0);
}

static int64_t time_of(const edge *at) { return at->stops ? at->end : at->start; }

/* At the same instant: stops first, inner ones before outer; then starts, outer before inner. */
static int by_time(const void *left, const void *right) {
    const edge *a = left;
    const edge *b = right;
    if (time_of(a) != time_of(b))
        return time_of(a) < time_of(b) ? -1 : 1;
    if (a->stops != b->stops)
        return a->stops ? -1 : 1;
    int64_t longer = (a->end - a->start) - (b->end - b->start);
    return ((longer > 0) - (longer < 0)) * (a->stops ? 1 : -1);
}

static void read_edges(wattspan_run *run, ws_cursor *parcel, edges *all) {
    int64_t shift = (int64_t)ws_cursor_varint(parcel) - wall_ahead() - run->tracks.origin;
    while (ws_cursor_left(parcel) && WS_RESERVE(all->items, all->capacity, all->count + 2)) {
        char name[WS_MAX_NAME_BYTES + 16];
        snprintf(name, sizeof name, "worker/%s", ws_string_get(parcel));
        unsigned flags = (unsigned)ws_cursor_varint(parcel);
        int64_t start = (int64_t)ws_cursor_varint(parcel) + shift;
        int64_t duration = (int64_t)ws_cursor_varint(parcel);
        if (parcel->failed)
            return;
        wattspan_timer *timer = ws_timer_get(run, name, flags);
        if (!timer || start < 0)
            continue;
        all->items[all->count++] = (edge){timer, start, start + duration, false};
        all->items[all->count++] = (edge){timer, start, start + duration, true};
    }
}

/* A new epoch's worker takes over the track of the last one's, so that tracks stay few. */
static ws_live_track *free_track(wattspan_run *run, ws_worker_tracks *tracks, int worker,
                                 int64_t from) {
    size_t busy = 0;
    for (size_t i = 0; i < tracks->count; i++) {
        worker_track *track = tracks->items[i];
        if (track->worker == worker && track->live.time <= from)
            return &track->live;
        busy += track->worker == worker;
    }
    worker_track *track = busy < MOST_TRACKS_OF_A_WORKER &&
                                  WS_RESERVE(tracks->items, tracks->capacity, tracks->count + 1)
                              ? malloc(sizeof *track)
                              : NULL;
    if (!track)
        return NULL;
    tracks->items[tracks->count++] = track;
    track->worker = worker;
    ws_track_init(&track->live, &run->tracks, WS_TRACK_THREAD);
    return &track->live;
}

/* Without a track, only the call and its duration are kept. */
static void play(wattspan_run *run, ws_live_track *track, const edge *at) {
    uint64_t key = ws_span_key(at->timer->tag, at->start);
    if (!at->stops) {
        if (track)
            ws_track_start(track, &(ws_start){.time = at->start, .key = key});
        return;
    }
    ws_live_span *span = track ? ws_track_find(track, key) : NULL;
    ws_places *places = run->tracks.places;
    if (span)
        ws_track_stop(track, span, at->end, run->latest_step, WS_ENDED);
    else
        ws_places_tally(places, ws_places_child(places, 0, at->timer->id), 1, at->end - at->start);
    if (at->timer->flags & WS_TIMER_ACCUMULATE)
        ws_timer_add_to_sum(at->timer, run->tracks.origin + at->start, at->end - at->start);
}

void ws_worker_unpack(wattspan_run *run, ws_worker_tracks *tracks, int worker, ws_cursor parcel) {
    edges all = {0};
    if (ws_run_is_open(run))
        read_edges(run, &parcel, &all);
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, by_time);
    /* The run cannot end while this lock is held. */
    pthread_mutex_lock(&run->streams_lock);
    if (all.count && ws_run_is_open(run)) {
        ws_live_track *track = free_track(run, tracks, worker, all.items[0].start);
        for (size_t i = 0; i < all.count; i++) {
            if (track)
                ws_track_prepare(track);
            play(run, track, &all.items[i]);
        }
        if (track)
            ws_track_seal(track);
    }
    pthread_mutex_unlock(&run->streams_lock);
    free(all.items);
}

void ws_worker_tracks_free(ws_worker_tracks *tracks) {
    for (size_t i = 0; i < tracks->count; i++) {
        ws_track_free(&tracks->items[i]->live);
        free(tracks->items[i]);
    }
    free(tracks->items);
    *tracks = (ws_worker_tracks){0};
}
