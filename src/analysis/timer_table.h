/* The summaries of a run's processes, merged into one row for each timer. Figures are seconds and
 * joules; NAN is unknown. */
#pragma once

#include "analysis/resolved_table.h"
#include "replay/summary.h"

typedef struct ws_timer_row {
    uint32_t node; /* the run's tree has the name, parent and depth */
    int64_t rank;  /* whose calls and times these are */
    bool on_gpu;
    bool coarse;
    uint64_t calls; /* 0 for a span still open, or a parent that was given up */
    double mean;
    double p95;
    double total;
    double self;
    double share;
    double joules;
    double self_joules;
    ws_resolved resolved;
    const ws_call_history *history; /* of the same calls, in order */
} ws_timer_row;

typedef struct ws_open_row {
    const ws_process *process;
    uint32_t node;
    uint64_t track;
    ws_track_kind track_kind;
    int64_t start; /* on the process's clock */
    double seconds;
    double joules;
} ws_open_row;

/* When one process called a timer, in nanoseconds on its clock. */
typedef struct ws_timer_extent {
    const ws_process *process;
    int64_t start;
    int64_t first_end;
    int64_t end;
    uint64_t total;
} ws_timer_extent;

/* One node's summaries, merged. The calls and times are those of the lowest rank that has been
 * there, over all its processes. The joules are all ranks'. */
typedef struct ws_merged_timer {
    bool seen;
    int64_t rank;
    uint64_t calls;
    uint64_t total; /* nanoseconds */
    ws_durations durations;
    ws_call_history history;
    ws_timer_extent *extents; /* only where the rank itself waits for the calls: see ws_sets_pace */
    size_t extent_count;
    size_t extent_capacity;
    ws_usage usage;
    int64_t resolution;
    bool open;
    bool has_gaps; /* some process that was there lacks readings for a time */
} ws_merged_timer;

typedef struct ws_timer_table {
    const ws_run *run;
    int64_t rank;            /* the one that it is about, or WS_ALL_RANKS */
    ws_merged_timer *merged; /* by node */
    size_t node_count;
    ws_resolved_table resolved;
    double *timed;     /* by the process's index: seconds with any span open */
    ws_open_row *open; /* by rank, outermost first */
    size_t open_count;
    size_t open_capacity;
    uint64_t dropped;
    uint64_t damaged;

    /* Set by ws_timer_table_finish. */
    ws_timer_row *rows; /* each parent, then its children, the largest share first */
    size_t row_count;
    double untimed_seconds;
    double untimed_joules;
} ws_timer_table;

/* These three return false if out of memory. Free the table either way. */
bool ws_timer_table_init(ws_timer_table *table, const ws_run *run, int64_t rank);

/* Give it every process, in the run's order. It frees the durations and histories that no row will
 * ever show, so that the summaries of a thousand live ranks stay small. */
bool ws_timer_table_add(ws_timer_table *table, ws_process_summary *summary);

/* `joules` are those of the table's ranks, or NAN. */
bool ws_timer_table_finish(ws_timer_table *table, double joules);

void ws_timer_table_free(ws_timer_table *table);
