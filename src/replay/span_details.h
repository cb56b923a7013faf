/* The metadata and the work of a track's open spans. A summary needs no metadata, and only each
 * timer's work, so only a stream keeps them for each span. Failures are kept in the sink. */
#pragma once

#include "replay/track_stack.h"

/* Replaces the metadata in `*details`, which may be NULL so far. */
void ws_details_describe(ws_span_details **details, ws_span_sink *sink, const char *json);

/* Adds work to a span of `node`. `details` is NULL if no row stands for that span. */
void ws_details_count(ws_span_details **details, ws_span_sink *sink, uint32_t node, uint32_t unit,
                      double amount);

/* Adds the work of `from` to `*into`. */
void ws_details_add_work(ws_span_details **into, ws_span_sink *sink, const ws_span_details *from);

/* Applies a count, a span's work or an annotation. */
void ws_details_apply(ws_track_stack *stack, ws_span_sink *sink, ws_operation_kind kind,
                      const ws_operation *operation);

/* A GPU-timed span has its details on the host's side, and its times on a GPU's track. Either may
 * end first. The first function keeps the details of a host's side that has ended, and the second
 * takes them, or else those of the host's open span. It gives NULL if there are none. */
void ws_details_keep_for_gpu(ws_track_stack *host, ws_span_sink *sink, ws_stacked_span *span);
ws_span_details *ws_details_take_for_gpu(ws_track_stack *host, uint64_t id);

/* Frees all the details that the stack holds. */
void ws_details_free_all(ws_track_stack *stack);
