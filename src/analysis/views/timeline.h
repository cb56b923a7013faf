/* A window of a run, for drawing: a lane per rank, with its spans and its power. Spans too short to
 * see are merged, so the size follows the window's pixels and not the run. */
#pragma once

#include "replay/span_stream.h"

enum { WS_TIMELINE_LANES = 8, WS_LANE_TRACKS = 12, WS_LANE_DEPTH = 16 };

typedef struct ws_window {
    int64_t from_wall;
    int64_t to_wall;
    size_t pixels;
    size_t first_lane; /* counting the run's ranks in order */
    size_t most_blocks;
    size_t cells; /* of each lane's power; 0 for one to every few pixels */
} ws_window;

typedef enum ws_block_kind {
    WS_BLOCK_CALL,
    WS_BLOCK_MERGED, /* one timer's calls in a stretch that other timers' blocks may share */
    WS_BLOCK_OPEN
} ws_block_kind;

typedef struct ws_timeline_block {
    uint32_t node;
    ws_block_kind kind;
    int64_t start; /* from the window's start */
    int64_t end;
    int64_t duration; /* of the calls */
    uint64_t calls;
    int64_t step;
    double joules;
    size_t metadata; /* where its text is in the timeline's `texts`; 0 for none */
} ws_timeline_block;

/* The blocks at one depth of a track, in time order. */
typedef struct ws_row {
    ws_timeline_block *blocks;
    size_t count;
    size_t capacity;
    size_t merging; /* how many at the end share the stretch that short spans still join */
} ws_row;

typedef struct ws_lane_track {
    char *job; /* of a helper; else empty */
    ws_track_kind kind;
    uint64_t id;
    ws_row rows[WS_LANE_DEPTH];
} ws_lane_track;

typedef struct ws_lane {
    int64_t rank;
    char *host;
    ws_lane_track tracks[WS_LANE_TRACKS];
    size_t track_count;
    uint64_t left_out; /* calls on further tracks, or deeper */
    double *watts;     /* the rank's mean in each of `cells`, NAN with no readings; or NULL */
} ws_lane;

/* It points into its run, and lasts until that is refreshed. */
typedef struct ws_timeline {
    const ws_run *run;
    ws_window window; /* with fewer pixels than were asked for, if the blocks would not fit */
    ws_lane lanes[WS_TIMELINE_LANES];
    size_t lane_count;
    size_t cells;
    size_t block_count;
    uint64_t spans_read;
    bool merged; /* a closer look would show more */
    ws_buffer texts;
} ws_timeline;

/* Gives up to `most` of the run's ranks, in order from the `first`, and the count of all. */
size_t ws_list_ranks(const ws_run *run, size_t first, int64_t *ranks, size_t most);

ws_timeline *ws_timeline_make(const ws_run *run, ws_window window, wattspan_error *error);
void ws_timeline_free(ws_timeline *timeline);
