/* Where a replay puts its spans: into a summary, or else to visitors in batches. It also holds the
 * replay's failure. */
#pragma once

#include "reader/resumed_steps.h"
#include "replay/summary.h"

enum { WS_BATCH = 128 }; /* fits the fastest cache */

/* What the user gave a span, or the calls of a fold. */
typedef struct ws_span_details {
    char *metadata;
    ws_unit_totals work;
} ws_span_details;

void ws_span_details_free(ws_span_details *details);

/* Start zeroed, and set `error`, `to` and either `summary` or the visitors. */
typedef struct ws_span_sink {
    ws_process_summary *summary;
    const ws_span_visitor *visitors;
    size_t visitor_count;
    int64_t from; /* the window, on the process's clock; `to` is INT64_MAX for none */
    int64_t to;
    ws_rewind rewind; /* corrects the steps that the visitors get */
    wattspan_error *error;
    bool failed; /* and `error` is set */

    size_t count;
    ws_span batch[WS_BATCH];
    ws_span_details *owned[WS_BATCH]; /* the batch's */
    size_t owned_count;
} ws_span_sink;

/* Takes over `owned`, which is NULL or the span's details. All else that the span points to must
 * last until the next flush. */
void ws_sink_put(ws_span_sink *sink, const ws_span *span, ws_span_details *owned);

bool ws_sink_divides_joules(const ws_span_sink *sink);

/* Gives the visitors every span so far. */
void ws_sink_flush(ws_span_sink *sink);

/* Returns false. */
bool ws_sink_fail_memory(ws_span_sink *sink);
