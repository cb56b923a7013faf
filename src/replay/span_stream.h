/* The one pass over a run's spans, with their joules. Reports, findings, scalars, views and exports
 * all subscribe to it. Its memory does not grow with the number of spans. */
#pragma once

#include "reader/stored_run.h"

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
    WS_SPAN_OPEN,  /* not stopped: `calls` is 0, and `duration` runs to the process's end */
    WS_SPAN_BUNDLE /* see ws_terms: `calls` in a row, their `duration` and `self` summed, the last
                      of which ended at `start` */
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
    uint64_t id;        /* unique in the run; from 1, below 2^63 */
    uint64_t parent_id; /* 0 for none. A parent that was folded or given up is never delivered */
    const ws_track *track;
    union {
        const char *metadata; /* of a call or an open span: JSON as recorded, or NULL */
        const ws_fold *fold;  /* of a fold; NULL for a tally */
    };
} ws_span;

static inline const char *ws_span_metadata(const ws_span *span) {
    return span->kind == WS_SPAN_FOLD ? NULL : span->metadata;
}

/* One process at one node, with the spans still open. */
typedef struct ws_usage {
    double self; /* seconds */
    double busy; /* seconds with any call open */
    double joules;
    double self_joules;
    bool on_gpu;
} ws_usage;

/* A process so far. Only a walk with no window has true figures here. */
typedef struct ws_totals {
    const ws_usage *nodes; /* by node; those from `node_count` on are unused */
    size_t node_count;
    double timed;     /* seconds with any span open */
    double joules;    /* the nodes' self_joules and the untimed rest; NAN if unknown */
    uint64_t damaged; /* bytes in sound frames that made no sense */
    bool final;       /* false if a later ws_span_stream_advance may come back to this process */
} ws_totals;

/* What a visitor would miss nothing of, if a node's next calls came as one bundle. Most calls
 * then cost a few additions. */
typedef struct ws_terms {
    uint64_t calls; /* at most so many, none with a greater duration or self time than these */
    int64_t duration;
    int64_t self;
    ws_histogram *durations; /* for the walk to count them in, or NULL; one visitor may set it */
} ws_terms;

/* Processes come one at a time, in the run's order: `begin`, `spans` any number of times, `end`.
 * Spans come in batches in the order of their ends, so children before parents; then tallies, then
 * the open spans of each track, outermost first. What a batch points to lasts for the call.
 * Any callback may be NULL. One that returns false stops the walk, and has set `error`. */
typedef struct ws_span_visitor {
    void *context;
    bool (*begin)(void *context, const ws_process *process, wattspan_error *error);
    bool (*spans)(void *context, const ws_span *spans, size_t count, wattspan_error *error);
    bool (*end)(void *context, const ws_process *process, const ws_totals *totals,
                wattspan_error *error);
    /* Narrows `terms`. There are bundles only if all visitors that have `spans` have this. */
    void (*terms)(void *context, uint32_t node, ws_terms *terms);
} ws_span_visitor;

typedef struct ws_stream_options {
    int64_t rank;           /* or WS_ALL_RANKS */
    const ws_process *only; /* or NULL for all processes of that rank */
    /* Unless both are 0: only spans that overlap this window, reading little else. They are whole,
     * but one that reaches outside it may lack its metadata and part of its `self`. */
    int64_t from_wall;
    int64_t to_wall;
    /* For a walk that is advanced again after each ws_run_refresh. It stays a moment behind a
     * running process, where all tracks and readings are in. */
    bool follow;
} ws_stream_options;

bool ws_stream_spans(const ws_run *run, ws_stream_options options, const ws_span_visitor *visitors,
                     size_t count, wattspan_error *error);

/* The same in rounds. Each round delivers the spans that ended since the one before, and again all
 * that are open. A process is passed over once its totals were final. */
typedef struct ws_span_stream ws_span_stream;

ws_span_stream *ws_span_stream_open(const ws_run *run, ws_stream_options options,
                                    wattspan_error *error);
bool ws_span_stream_advance(ws_span_stream *walk, const ws_span_visitor *visitors, size_t count,
                            wattspan_error *error);
void ws_span_stream_close(ws_span_stream *walk);
