/* One track's open spans and its place in a frame: what the general replay and the fast path both
 * work on. Times are nanoseconds. */
#pragma once

#include "replay/attribution.h"
#include "replay/span_sink.h"

/* A span's id is its track's number and its serial. Folded rows are numbered apart. */
enum { WS_SERIAL_BITS = 40 };
#define WS_FOLD_SERIAL (UINT64_C(1) << (WS_SERIAL_BITS - 1))

typedef struct ws_stacked_span {
    uint32_t node;
    int64_t start;
    int64_t gap;
    uint64_t id;
    uint64_t parent_id;
    double start_joules; /* the curve's at `start` */
    ws_self self;
    ws_span_details *details; /* NULL until it has any, and for a summary */
    double own_joules;        /* until it ends, less its account's `joules_per_call` */
} ws_stacked_span;

typedef struct ws_awaiting_gpu {
    uint64_t id;
    ws_span_details *details;
} ws_awaiting_gpu;

typedef struct ws_track_stack {
    ws_track track;
    ws_track_share share;
    ws_stacked_span *spans; /* from 1; the entry at 0 takes the time with no span open */
    size_t depth;
    size_t capacity;
    ws_spans_reader reader;
    int64_t last_operation; /* the time of the last start or stop */
    uint64_t next_serial;
    uint64_t id_base;
    ws_awaiting_gpu *awaiting; /* see span_details.h */
    size_t awaiting_count;
    size_t awaiting_capacity;
} ws_track_stack;

static inline uint64_t ws_span_id(const ws_track_stack *stack, uint64_t serial) {
    return serial ? stack->id_base | (serial & (WS_FOLD_SERIAL - 1)) : 0;
}

/* The joules that go to a sink. A summary keeps them as they are, so that it stays true when the
 * run grows. Visitors get NAN for none at all, unless there were readings throughout. */
static inline double ws_joules_for(const ws_span_sink *sink, const ws_process *process,
                                   double joules) {
    return sink->summary ? WS_MAX(joules, 0) : ws_known_joules(process, joules);
}

/* Gives the sink a call that ends at `end`, where the curve has `slope`. */
static inline void ws_put_call(ws_span_sink *sink, const ws_track_stack *stack,
                               const ws_stacked_span *span, const ws_slope *slope, int64_t end,
                               int64_t tail, int64_t step) {
    double joules = ws_slope_joules_since(slope, span->start, span->start_joules, end);
    bool has_readings = span->start >= slope->from && slope->per_nanosecond > 0;
    ws_span call = {.node = span->node,
                    .kind = WS_SPAN_CALL,
                    .start = span->start,
                    .duration = end - span->start,
                    .self = span->self.time,
                    .gap = span->gap,
                    .tail = tail,
                    .step = step,
                    .calls = 1,
                    .joules =
                        has_readings ? joules : ws_joules_for(sink, stack->track.process, joules),
                    .own_joules = span->own_joules,
                    .id = span->id,
                    .parent_id = span->parent_id,
                    .track = &stack->track,
                    .work = span->details ? &span->details->work : NULL,
                    .metadata = span->details ? span->details->metadata : NULL};
    ws_sink_put(sink, &call, span->details);
}
