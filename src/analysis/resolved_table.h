/* Turns the ranks' resolutions into each timer's watts and joules over the whole run.
 *
 * A resolution is of the calls in its excerpts. For each of those, sharing energy by time was off
 * by a known amount, which comes from the call's edges. The whole run's joules, as shared by time,
 * are corrected by that amount for each call, so they keep any drift between the excerpts. */
#pragma once

#include "replay/summary.h"

/* A timer is coarse if its mean call is shorter than this many periods of the slowest sensor. */
enum { WS_COARSE_PERIODS = 10 };

typedef struct ws_resolved {
    ws_refusal refusal; /* the figures hold only where there is none */
    double watts;       /* of the row's rank */
    double margin;
    double joules; /* of all the table's ranks; NAN if too few of them were resolved */
    bool scaled;   /* those of some ranks are in proportion to the others' */
} ws_resolved;

/* Zeroed may be freed. */
typedef struct ws_resolved_table {
    const ws_run *run;
    struct ws_resolved_node *nodes;
    /* Of the rank in hand. */
    int64_t rank;
    bool has_rank; /* and not only helper jobs */
    double coverage;
    ws_process_resolution resolution;
} ws_resolved_table;

/* False if out of memory. */
bool ws_resolved_table_init(ws_resolved_table *table, const ws_run *run);

/* Give it the reported ranks' processes, in the run's order, and then finish it. */
void ws_resolved_table_add(ws_resolved_table *table, const ws_process_summary *summary);
void ws_resolved_table_finish(ws_resolved_table *table);

/* `joules` are the node's row's, as shared by time. */
ws_resolved ws_resolved_table_get(const ws_resolved_table *table, uint32_t node, double joules);

void ws_resolved_table_free(ws_resolved_table *table);
