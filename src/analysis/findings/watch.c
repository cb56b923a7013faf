#include "analysis/findings/watch.h"

#include <stdlib.h>

enum { MOST_TIMERS = 4096, LAPS_IN_A_ROW = 4, MOST_LOOKED_AHEAD = 4096 };

static ws_track_class class_of(const ws_span *span) {
    static const ws_track_class classes[] = {[WS_TRACK_MAIN] = WS_CLASS_MAIN,
                                             [WS_TRACK_THREAD] = WS_CLASS_OTHER,
                                             [WS_TRACK_TASK] = WS_CLASS_OTHER,
                                             [WS_TRACK_GPU] = WS_CLASS_GPU};
    return classes[span->track->kind];
}

void ws_watch_begin(ws_watch *watch, bool take_laps) {
    watch->open_count = 0;
    watch->takes_laps = take_laps;
}

/* Multiples of the golden ratio spread evenly, and keep time with nothing that a job repeats. */
static bool is_sampled(uint64_t call, uint32_t shift) {
    uint32_t position = (uint32_t)(call / LAPS_IN_A_ROW) * UINT32_C(2654435769);
    return position <= UINT32_MAX >> shift;
}

static void thin_laps(ws_timer_watch *timer) {
    size_t kept = 0;
    timer->sampling_shift++;
    for (size_t i = 0; i < timer->lap_count; i++)
        if (is_sampled(timer->laps[i].call, timer->sampling_shift))
            timer->laps[kept++] = timer->laps[i];
    timer->lap_count = kept;
}

static bool take_lap(ws_timer_watch *timer, const ws_span *span) {
    if (timer->self.calls == 0 || timer->self.calls > UINT32_MAX ||
        class_of(span) != timer->track_class)
        return true;
    if (!WS_RESERVE(timer->laps, timer->lap_capacity, timer->lap_count + 1))
        return false;
    timer->laps[timer->lap_count++] =
        (ws_lap){.call = (uint32_t)timer->self.calls,
                 .parts = {[WS_GAP] = (float)span->gap, [WS_TAIL] = (float)span->tail},
                 .start = span->start,
                 .end = span->start + span->duration};
    while (timer->lap_count == WS_MOST_LAPS)
        thin_laps(timer);
    return true;
}

static inline bool add_call(const ws_watch *watch, ws_timer_watch *timer, const ws_span *span) {
    if (watch->takes_laps && WS_UNLIKELY(is_sampled(timer->self.calls, timer->sampling_shift)) &&
        !take_lap(timer, span))
        return false;
    if (WS_LIKELY(timer->self.calls)) {
        timer->later_total += (double)span->duration;
        timer->later_longest = WS_MAX(timer->later_longest, span->duration);
    }
    timer->last_end = span->start + span->duration;
    return ws_series_add(&timer->self, (double)span->self,
                         (ws_call){span->start + span->duration, span->step, span->joules});
}

static bool add_many(ws_timer_watch *timer, const ws_span *span) {
    timer->later_total += (double)span->duration;
    timer->last_end = span->kind == WS_SPAN_FOLD ? span->fold->end : span->start;
    return ws_series_add_many(&timer->self, (double)span->self, span->calls);
}

static bool add_open(ws_watch *watch, const ws_span *span) {
    if (!WS_RESERVE(watch->open, watch->open_capacity, watch->open_count + 1))
        return false;
    watch->open[watch->open_count++] = (ws_open_call){span->node, span->track->id, class_of(span),
                                                      (double)span->duration / 1e9, span->joules};
    return true;
}

static bool add_timer(ws_watch *watch, const ws_span *span) {
    if (!WS_RESERVE(watch->timers, watch->timer_capacity, watch->timer_count + 1))
        return false;
    bool single = span->kind == WS_SPAN_CALL;
    watch->timers[watch->timer_count++] =
        (ws_timer_watch){.node = span->node,
                         .track_class = class_of(span),
                         .first_duration = single ? span->duration : 0,
                         .first_end = span->start + (single ? span->duration : 0)};
    watch->slots[span->node] = (uint16_t)watch->timer_count;
    return true;
}

/* All but a further call of a known timer. */
static bool add_rare(ws_watch *watch, const ws_span *span) {
    if (span->kind == WS_SPAN_TALLY)
        return true;
    watch->first_start = WS_MIN(watch->first_start, span->start);
    if (span->kind == WS_SPAN_OPEN)
        return add_open(watch, span);
    if (!watch->slots[span->node]) {
        if (span->node == WS_LOST_NODE || watch->timer_count == MOST_TIMERS)
            return true;
        if (!add_timer(watch, span))
            return false;
    }
    ws_timer_watch *timer = &watch->timers[watch->slots[span->node] - 1];
    watch->uses_main |= timer->track_class == WS_CLASS_MAIN;
    return span->kind == WS_SPAN_CALL ? add_call(watch, timer, span) : add_many(timer, span);
}

bool ws_watch_spans(ws_watch *watch, const ws_tree *tree, const ws_span *spans, size_t count) {
    if (!WS_RESERVE(watch->slots, watch->slot_capacity, tree->count))
        return false;
    for (const ws_span *span = spans; span < spans + count; span++) {
        unsigned slot = watch->slots[span->node];
        if (!(WS_LIKELY(slot && span->kind == WS_SPAN_CALL)
                  ? add_call(watch, &watch->timers[slot - 1], span)
                  : add_rare(watch, span)))
            return false;
    }
    return true;
}

static uint64_t calls_before_lap(ws_timer_watch *timer, uint64_t most) {
    uint64_t call = WS_MAX(timer->no_lap_before, timer->self.calls);
    while (call - timer->self.calls < most && !is_sampled(call, timer->sampling_shift))
        call += LAPS_IN_A_ROW - call % LAPS_IN_A_ROW;
    timer->no_lap_before = call;
    return WS_MIN(call - timer->self.calls, most);
}

void ws_watch_terms(ws_watch *watch, uint32_t node, ws_terms *terms) {
    unsigned slot = node < watch->slot_capacity ? watch->slots[node] : 0;
    ws_timer_watch *timer = slot ? &watch->timers[slot - 1] : NULL;
    if (!timer || !timer->self.calls) {
        terms->calls = 0;
        return;
    }
    terms->calls = WS_MIN(terms->calls, ws_series_room(&timer->self));
    if (watch->takes_laps)
        terms->calls = calls_before_lap(timer, WS_MIN(terms->calls, MOST_LOOKED_AHEAD));
    terms->duration = WS_MIN(terms->duration, timer->later_longest);
    terms->self = WS_MIN(terms->self, (int64_t)timer->self.open.peak.value);
}

static double time_in_laps(const ws_timer_watch *timer) {
    double sum = 0;
    for (const ws_lap *lap = timer->laps; lap && lap < timer->laps + timer->lap_count; lap++)
        sum += (double)(lap->parts[WS_GAP] + lap->parts[WS_TAIL]);
    return sum * (double)(UINT64_C(1) << timer->sampling_shift);
}

static int most_time_first(const void *left, const void *right) {
    double a = time_in_laps(left);
    double b = time_in_laps(right);
    return (a < b) - (a > b);
}

void ws_watch_retire(ws_watch *watch, size_t most) {
    if (watch->timer_count > most && most > 0)
        qsort(watch->timers, watch->timer_count, sizeof *watch->timers, most_time_first);
    for (size_t i = 0; i < watch->timer_count; i++) {
        ws_series_free(&watch->timers[i].self);
        if (i >= most)
            free(watch->timers[i].laps);
    }
    free(watch->slots);
    free(watch->open);
    *watch = (ws_watch){.process = watch->process,
                        .timers = watch->timers,
                        .timer_count = WS_MIN(watch->timer_count, most),
                        .first_start = watch->first_start,
                        .uses_main = watch->uses_main};
    ws_timer_watch *smaller = realloc(watch->timers, (watch->timer_count + 1) * sizeof *smaller);
    if (smaller)
        watch->timers = smaller;
}

void ws_watch_free(ws_watch *watch) {
    ws_watch_retire(watch, 0);
    free(watch->timers);
}

const ws_timer_watch *ws_watch_timer(const ws_watch *watch, uint32_t node) {
    if (watch->slots)
        return node < watch->slot_capacity && watch->slots[node]
                   ? &watch->timers[watch->slots[node] - 1]
                   : NULL;
    for (size_t i = 0; i < watch->timer_count; i++)
        if (watch->timers[i].node == node)
            return &watch->timers[i];
    return NULL;
}
