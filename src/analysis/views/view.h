/* A run that is being looked at. What was worked out is kept, and while the run is live it is
 * brought up to date from only the spans that are new. Once the run has ended, the cache keeps it
 * for later views too. For one thread at a time. */
#pragma once

#include "analysis/views/charts.h"
#include "analysis/views/epochs.h"
#include "analysis/views/gaps.h"

typedef struct ws_view ws_view;

/* Takes over the run. Given NULL, it returns NULL and leaves `error` as it is. */
ws_view *ws_view_of(ws_run *run, wattspan_error *error);
void ws_view_close(ws_view *view);

const ws_run *ws_view_run(const ws_view *view);

/* After a failure of this or of those below, other than a bad argument, the view may only be
 * closed. */
bool ws_view_refresh(ws_view *view, wattspan_error *error);

/* Each result lasts until the next call of its function, or a refresh. `rank` may be WS_ALL_RANKS.
 */
const ws_report *ws_view_report(ws_view *view, int64_t rank, wattspan_error *error);
const ws_charts *ws_view_charts(ws_view *view, int64_t rank, wattspan_error *error);

const ws_curve *ws_view_power(ws_view *view, size_t channel, wattspan_error *error);

const ws_gaps *ws_view_gaps(ws_view *view, int64_t rank, wattspan_error *error);

/* `depth` is for ws_epochs_of. With `all_ranks` false, only the reported rank is read. */
const ws_epochs *ws_view_epochs(ws_view *view, int64_t rank, uint32_t node, uint32_t depth,
                                bool all_ranks, wattspan_error *error);

/* The rank whose scalars stand for `rank`: itself, or for WS_ALL_RANKS the lowest. */
int64_t ws_charted_rank(const ws_run *run, int64_t rank);
