/* A rank's scalars: those that it logged, its timers, its power and its gauges. */
#pragma once

#include "reader/stored_run.h"

typedef enum ws_point_kind {
    WS_POINT_LOGGED = 1,
    WS_POINT_CALL = 2, /* a timer's span; the only kind that needs a stream over the spans */
    WS_POINT_SUM = 4,  /* an accumulating timer's flush */
    WS_POINT_POWER = 8,
    WS_POINT_GAUGE = 16,
    WS_POINT_WORK = 32, /* see work_points.h. A stream in rounds has none */
    WS_ALL_POINTS = 63
} ws_point_kind;

typedef struct ws_point {
    const char *key; /* with its prefix; it lasts for the stream */
    uint32_t key_id; /* small, and the same for the same key throughout the stream */
    ws_point_kind kind;
    int64_t step;
    int64_t wall;
    double value;   /* seconds for a timer, watts for power */
    uint64_t calls; /* of a timer's point */
    double joules;  /* of a call; else NAN */
} ws_point;

/* False stops the stream, and has set `error`. */
typedef bool ws_point_visitor(void *context, const ws_point *point, wattspan_error *error);

/* The points of `key`, or with NULL of all keys, whose kind is in the set `kinds`. Each key's come
 * in the order in which they were logged, less those that a later attempt replaced. */
bool ws_visit_scalars(const ws_run *run, int64_t rank, const char *key, unsigned kinds,
                      ws_point_visitor *visit, void *context, wattspan_error *error);

typedef struct ws_last_scalar {
    bool found;
    double value; /* NAN if not found */
} ws_last_scalar;

/* The last of the points that ws_visit_scalars gives for `key`. */
bool ws_find_last_scalar(const ws_run *run, int64_t rank, const char *key, unsigned kinds,
                         ws_last_scalar *last, wattspan_error *error);

/* ws_visit_scalars in rounds, for a live run: each gives the points that are new since the one
 * before. See `follow` in span_stream.h. Which points a later attempt replaced is settled in the
 * first round.
 */
typedef struct ws_scalar_stream ws_scalar_stream;

ws_scalar_stream *ws_scalar_stream_open(const ws_run *run, int64_t rank, const char *key,
                                        unsigned kinds, bool follow, wattspan_error *error);
bool ws_scalar_stream_advance(ws_scalar_stream *stream, ws_point_visitor *visit, void *context,
                              wattspan_error *error);

/* True once a later round has replaced points that an earlier one gave: open a new stream. */
bool ws_scalar_stream_outdated(const ws_scalar_stream *stream);

void ws_scalar_stream_close(ws_scalar_stream *stream);

/* Makes `key` that of the points of a logged key, a timer, a channel, or a channel's `gauge`. */
void ws_put_scalar_key(ws_buffer *key, const ws_process *process, ws_point_kind kind,
                       const char *name, const char *gauge);

/* Whether the process has points of a timer with these flags; and one for each call of a timer. */
bool ws_logs_timer(const ws_process *process, uint64_t flags);
bool ws_calls_are_points(const ws_process *process, size_t timer_id);
