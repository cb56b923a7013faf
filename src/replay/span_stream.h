/* Each span of a run, with its joules, for those that need more than a summary: exports, scalars
 * and the viewer's timeline. Its memory does not grow with the number of spans. */
#pragma once

#include "replay/span.h"

typedef struct ws_stream_options {
    int64_t rank;           /* or WS_ALL_RANKS */
    const ws_process *only; /* or NULL for all processes of that rank */
    /* Unless both are 0: only spans that overlap this window, reading little else. They are whole,
     * but one that reaches outside it may lack its metadata and part of its `self`. */
    int64_t from_wall;
    int64_t to_wall;
    /* For a stream that is advanced again after each ws_run_refresh. It stays a moment behind a
     * running process, where all tracks and readings are in. */
    bool follow;
} ws_stream_options;

bool ws_stream_spans(const ws_run *run, ws_stream_options options, const ws_span_visitor *visitors,
                     size_t count, wattspan_error *error);

/* The same in rounds. Each round gives the spans that ended since the one before, and again all
 * that are open. A process that has ended is in one last round. */
typedef struct ws_span_stream ws_span_stream;

ws_span_stream *ws_span_stream_open(const ws_run *run, ws_stream_options options,
                                    wattspan_error *error);
bool ws_span_stream_advance(ws_span_stream *stream, const ws_span_visitor *visitors, size_t count,
                            wattspan_error *error);
void ws_span_stream_close(ws_span_stream *stream);
