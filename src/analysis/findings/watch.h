/* What is kept of one process's spans as they stream past. Times are nanoseconds. */
#pragma once

#include "replay/span_stream.h"
#include "stats/call_series.h"

enum { WS_MOST_LAPS = 128 };

/* Tracks whose spans can be compared between ranks. */
typedef enum ws_track_class {
    WS_CLASS_MAIN,
    WS_CLASS_GPU,
    WS_CLASS_OTHER,
    WS_TRACK_CLASSES
} ws_track_class;

/* Every instant of a track is in one such part of one call. */
typedef enum ws_call_phase {
    WS_GAP,  /* from the start or stop before it: its parent's time, or untimed */
    WS_TAIL, /* after its last child; all of it, if it has none */
    WS_CALL_PHASES
} ws_call_phase;

/* A sampled call. All ranks sample the calls of the same numbers, four in a row at a time. */
typedef struct ws_lap {
    uint32_t call;
    float parts[WS_CALL_PHASES]; /* their lengths */
    int64_t start;
    int64_t end;
} ws_lap;

typedef struct ws_timer_watch {
    ws_series self;
    double later_total; /* the durations of all calls but the first */
    int64_t later_longest;
    int64_t last_end;
    ws_track_class track_class;
    uint32_t sampling_shift; /* one call in 2^this is a lap */
    uint32_t node;
    uint64_t no_lap_before; /* this call */
    int64_t first_duration;
    int64_t first_end;
    ws_lap *laps;
    size_t lap_count;
    size_t lap_capacity;
} ws_timer_watch;

typedef struct ws_open_call {
    uint32_t node;
    uint64_t track;
    ws_track_class track_class;
    double seconds;
    double joules;
} ws_open_call;

/* Start as `{.process = process, .first_start = INT64_MAX}`. */
typedef struct ws_watch {
    const ws_process *process;
    ws_timer_watch *timers;
    size_t timer_count;
    size_t timer_capacity;
    uint16_t *slots; /* by node: its index in `timers`, plus 1 */
    size_t slot_capacity;
    ws_open_call *open; /* by track, outermost first */
    size_t open_count;
    size_t open_capacity;
    int64_t first_start; /* INT64_MAX if it has no spans */
    bool uses_main;
    bool takes_laps;
} ws_watch;

/* For each round of a walk, which delivers the open spans anew. */
void ws_watch_begin(ws_watch *watch, bool take_laps);

/* False if out of memory. */
bool ws_watch_spans(ws_watch *watch, const ws_tree *tree, const ws_span *spans, size_t count);

/* A bundle holds no lap, no call that would be a record, and stays within a group of the series. */
void ws_watch_terms(ws_watch *watch, uint32_t node, ws_terms *terms);

/* For a process that has no more spans. Frees the series and the open calls, and all timers but the
 * `most` whose laps cover the most time. */
void ws_watch_retire(ws_watch *watch, size_t most);
void ws_watch_free(ws_watch *watch);

/* NULL if the node was not called, or not kept. */
const ws_timer_watch *ws_watch_timer(const ws_watch *watch, uint32_t node);

/* False for a thread beside the main one, which may idle in a timer at no cost to the run. */
static inline bool ws_sets_pace(const ws_watch *watch, const ws_timer_watch *timer) {
    return timer->track_class != WS_CLASS_OTHER || !watch->uses_main;
}
