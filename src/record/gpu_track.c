#include "record/gpu_track.h"

#include "support/clock.h"

#include <assert.h>
#include <stdlib.h>

static ws_gpu_track *track_for(ws_gpu_track **list, const ws_live_track *host,
                               const ws_gpu_mark *mark) {
    ws_gpu_stream stream = ws_gpu_mark_stream(mark);
    for (ws_gpu_track *gpu = *list; gpu; gpu = gpu->next)
        if (gpu->stream.device == stream.device && gpu->stream.handle == stream.handle &&
            gpu->track.head.host_track == host->head.track)
            return gpu;
    ws_gpu_track *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return NULL;
    *gpu = (ws_gpu_track){.next = *list, .stream = stream};
    ws_track_init(&gpu->track, host->context, WS_TRACK_GPU);
    gpu->track.head.host_track = host->head.track;
    *list = gpu;
    return gpu;
}

void ws_gpu_tracks_start(ws_gpu_track **list, const ws_live_track *host, ws_live_span *span,
                         ws_gpu_mark *mark) {
    ws_gpu_track *gpu = track_for(list, host, mark);
    if (!gpu || !WS_RESERVE(gpu->line, gpu->capacity, gpu->end + gpu->stops_owed + 2)) {
        ws_gpu_mark_release(mark);
        return;
    }
    gpu->line[gpu->end++] = (ws_gpu_step){
        .mark = mark, .key = span->key, .host_span = span->stated, .host_time = span->stated.start};
    gpu->stops_owed++;
    span->gpu_track = gpu;
}

void ws_gpu_track_stop(const ws_live_span *span, int64_t time, int64_t step, ws_gpu_mark *mark) {
    ws_gpu_track *gpu = span->gpu_track;
    assert(gpu->stops_owed > 0 && gpu->end < gpu->capacity);
    gpu->stops_owed--;
    gpu->line[gpu->end++] = (ws_gpu_step){.mark = mark,
                                          .is_stop = true,
                                          .key = span->key,
                                          .host_span = span->stated,
                                          .host_time = WS_MAX(time, span->stated.start),
                                          .step = step};
}

/* Times are since the run's start. A stop follows from its span's start and own length. */
static ws_mark_state poll_step(const ws_live_track *track, const ws_gpu_step *step, int64_t *time) {
    int64_t origin = track->context->origin;
    ws_mark_state state = step->mark ? ws_gpu_mark_poll(step->mark, time) : WS_MARK_LOST;
    const ws_live_span *span = step->is_stop ? ws_track_find(track, step->key) : NULL;
    if (state == WS_MARK_REACHED && span)
        *time = ws_gpu_mark_span_end(step->mark, span->stated.start + origin);
    /* A start that was placed late can put its stop ahead of us, and so past the run's end. */
    bool ahead = state == WS_MARK_REACHED && *time > ws_now();
    *time -= origin;
    return ahead ? WS_MARK_PENDING : state;
}

static void record_step(ws_live_track *track, const ws_gpu_step *step, bool reached, int64_t time) {
    if (!step->is_stop) {
        if (!reached)
            return;
        track->head.device = ws_gpu_mark_device(step->mark);
        ws_track_start(track,
                       &(ws_start){.time = time, .key = step->key, .host_span = &step->host_span});
        return;
    }
    ws_live_span *span = ws_track_find(track, step->key);
    if (span)
        ws_track_stop(track, span, reached ? time : step->host_time, step->step,
                      reached ? WS_ENDED : WS_ABANDONED);
    if (step->mark && !(span && reached))
        ws_places_tally(track->context->places, step->host_span.place, 1,
                        step->host_time - step->host_span.start);
}

int64_t ws_gpu_track_collect(ws_gpu_track *gpu, bool give_up) {
    ws_track_prepare(&gpu->track);
    for (; gpu->first < gpu->end; gpu->first++) {
        const ws_gpu_step *step = &gpu->line[gpu->first];
        int64_t time = 0;
        ws_mark_state state = poll_step(&gpu->track, step, &time);
        if (state == WS_MARK_PENDING && !give_up)
            break;
        record_step(&gpu->track, step, state == WS_MARK_REACHED, time);
        ws_gpu_mark_release(step->mark);
    }
    if (gpu->first > 0) {
        gpu->end -= gpu->first;
        memmove(gpu->line, gpu->line + gpu->first, gpu->end * sizeof *gpu->line);
        gpu->first = 0;
    }
    return gpu->end ? gpu->line[0].host_time : INT64_MAX;
}

void ws_gpu_tracks_free(ws_gpu_track *list) {
    for (ws_gpu_track *next; list; list = next) {
        next = list->next;
        for (size_t i = list->first; i < list->end; i++)
            ws_gpu_mark_release(list->line[i].mark);
        ws_track_free(&list->track);
        free(list->line);
        free(list);
    }
}
