/* A span as a replay gives it out: with its place in the call tree, its self time and its joules.
 */
#pragma once

#include "reader/stored_run.h"
#include "stats/unit_totals.h"

typedef struct ws_track {
    const ws_process *process; /* has the rank and the attempt */
    uint64_t id;               /* within the process */
    ws_track_kind kind;        /* WS_TRACK_GPU has the GPU's clock, the others the host's */
    const char *device;        /* of a GPU track */
} ws_track;

typedef enum ws_span_kind {
    WS_SPAN_CALL,
    WS_SPAN_FOLD,  /* `calls` that ended from `start` to `fold->end`; `duration` is their total */
    WS_SPAN_TALLY, /* `calls` of which only the total is known: no time, self or joules */
    WS_SPAN_OPEN   /* not stopped: `calls` is 0, and `duration` runs to the process's end */
} ws_span_kind;

typedef struct ws_fold {
    int64_t end;
    uint64_t dropped;
    const ws_histogram *durations; /* may hold fewer than `calls` */
} ws_fold;

typedef struct ws_span {
    uint32_t node; /* in the run's tree */
    ws_span_kind kind;
    int64_t start; /* on the process's clock: see ws_wall_time */
    int64_t duration;
    int64_t self;
    int64_t gap;  /* of a call: from its track's previous start or stop to its start */
    int64_t tail; /* the same to its stop */
    int64_t step;
    uint64_t calls;
    double joules;      /* the rank's, or for a GPU span that GPU's; NAN if unknown */
    double own_joules;  /* its part of its timer's; see `divides_joules` */
    uint64_t id;        /* unique in the run; from 1, below 2^63 */
    uint64_t parent_id; /* 0 for none. A parent that was folded or given up is never delivered */
    const ws_track *track;
    const ws_unit_totals *work; /* by the unit's id in its process; or NULL */
    union {
        const char *metadata; /* of a call or an open span: JSON as recorded, or NULL */
        const ws_fold *fold;  /* of a fold; NULL for a tally */
    };
} ws_span;

static inline const char *ws_span_metadata(const ws_span *span) {
    return span->kind == WS_SPAN_FOLD ? NULL : span->metadata;
}

/* Processes come one at a time, in the run's order: `begin`, `spans` any number of times, `end`.
 * Spans come in batches in the order of their ends, so children before parents; then tallies, then
 * the open spans of each track, outermost first. What a batch points to lasts for the call.
 * Any callback may be NULL. One that returns false stops the stream, and has set `error`. */
typedef struct ws_span_visitor {
    void *context;
    bool (*begin)(void *context, const ws_process *process, wattspan_error *error);
    bool (*spans)(void *context, const ws_span *spans, size_t count, wattspan_error *error);
    bool (*end)(void *context, const ws_process *process, wattspan_error *error);
    /* Makes the stream slower, and gives each call and open span its `own_joules`: of each instant,
     * an equal part with the spans of its node that are open too. */
    bool divides_joules;
} ws_span_visitor;
