/* Lays one track's spans out in lanes, so that any two of a lane are nested or apart, as a trace
 * viewer demands. Spans come in the order of their ends; memory does not grow with their number. */
#pragma once

#include "support/buffer.h"

typedef struct ws_slice {
    int64_t start;
    int64_t end;
    uint64_t parent_id;
    bool alone; /* it may enclose nothing */
} ws_slice;

/* Slices in a row that have one parent. No later slice starts between them and outlasts them. */
typedef struct ws_siblings {
    ws_slice range;
    /* The events that start with the range. One that starts then too and encloses them may still
     * come, and a viewer needs it first. */
    ws_buffer held;
} ws_siblings;

typedef struct ws_trace_lane {
    int64_t thread_id;      /* the caller's; 0 in a new lane */
    ws_siblings *outermost; /* in time order */
    size_t count;
    size_t capacity;
} ws_trace_lane;

/* Zeroed is empty. */
typedef struct ws_trace_lanes {
    ws_trace_lane *items;
    size_t count;
    size_t capacity;
} ws_trace_lanes;

/* The first lane that the slice fits in, or a new one. NULL if out of memory. */
ws_trace_lane *ws_trace_lanes_choose(ws_trace_lanes *lanes, ws_slice slice);

/* Puts the slice in the lane chosen for it. Its event reaches `out` now or later. */
void ws_trace_lane_add(ws_trace_lane *lane, ws_slice slice, const ws_buffer *event, ws_buffer *out);

/* Appends the events still held, and leaves the lanes empty. */
void ws_trace_lanes_finish(ws_trace_lanes *lanes, ws_buffer *out);
