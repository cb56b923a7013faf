/* Writes one rank's file at random, and knows what is in it. */
#pragma once

#include "analysis/open_run.h"
#include "analysis/report.h"
#include "format/frame.h"
#include "support/clock.h"

enum { SCRIPT_TRACKS = 4, SCRIPT_DEEPEST = 5, SCRIPT_WATTS = 100 };
#define SCRIPT_START (1700000000 * WS_SECOND)

typedef struct script_track {
    ws_spans_writer writer;
    ws_open_span open[SCRIPT_DEEPEST];
    size_t depth;
    uint64_t next_serial;
} script_track;

typedef struct script {
    char path[256];
    uint64_t random;
    size_t track_count;
    ws_buffer bytes;
    size_t written;
    uint64_t sequence;
    script_track tracks[SCRIPT_TRACKS];
    int64_t now;
    uint64_t calls;
    int64_t total;
    uint64_t microjoules;
    /* Set it for power that changes, spans that stop out of order, early or not at all, and tracks
     * that act at the same instants. `calls` and `total` are then not kept. */
    bool unruly;
    uint64_t longest_pause; /* between a track's operations, in nanoseconds */
    bool follows;           /* another process stores the samples */
    bool detailed;
    double tokens;
} script;

/* The tracks are the main thread, a thread, a task and a GPU stream, as far as `track_count` goes.
 * The file names this process, so that it reads as running until its last pulse. All ranks read the
 * same GPU. */
void script_begin(script *s, const char *folder, uint64_t rank, uint64_t seed, size_t track_count);
void script_put(script *s, ws_frame_kind frame, ws_record_kind kind, const void *fields);

/* From now on it also has metadata, counts, a scalar, sites, a fact and gauges. */
void script_add_details(script *s);

/* Adds 10 ms for each drain, and appends to the file. */
void script_play(script *s, int drains, ws_process_state state);
void script_end(script *s);

/* What test_put_report gives for all ranks of a folder. To free. */
char *test_describe_run(const char *folder, ws_read_options options);
