/* The regression's rows. A tick's row says how much of each phase the sensor saw in it.
 *
 * A phase has up to five signals, which are zero outside its segments. The first is 1, and its
 * coefficient is the answer. The second is the segment's slowness, for calls that take longer
 * because they idle. The others are Legendre polynomials of the position in the segment, for power
 * that is uneven within it. Those four sum to zero, so they move no energy between phases.
 *
 * Ticks are grouped in blocks of a few seconds, and each block's mean is taken out of its rows and
 * readings. That removes warming and drift. */
#pragma once

#include "resolve/activity.h"
#include "resolve/response.h"
#include "resolve/ticks.h"

enum {
    WS_SHAPES = 3,
    WS_MOST_SHAPED = 16, /* phases */
    WS_PHASE_SPOTS = 16,
    WS_SPOTS = WS_MOST_PHASES * WS_PHASE_SPOTS,
    WS_MOST_COLUMNS = 2 * WS_MOST_PHASES + WS_SHAPES * WS_MOST_SHAPED + WS_PARAMETERS,
};

typedef struct ws_tick_block {
    size_t first; /* in the regular ticks */
    size_t count;
    double watts; /* their mean */
} ws_tick_block;

/* The columns are each phase's first signal, each one's slowness, the shapes, and last the
 * derivatives of the fitted reading by the response's parameters. */
typedef struct ws_design {
    const ws_activity *activity;
    double period;
    double mean_watts;
    ws_tick *regular; /* those that see no odd segment */
    size_t regular_count;
    uint16_t *spots; /* by regular tick: where in the loop it fell, below WS_SPOTS */
    ws_tick *odd;
    size_t odd_count;
    ws_tick_block *blocks;
    size_t block_count;
    size_t shape_columns[WS_MOST_PHASES]; /* the first of the phase's; 0 for none */
    size_t column_count;
} ws_design;

/* False if out of memory. */
bool ws_design_build(const ws_activity *activity, const ws_ticks *ticks, ws_design *design);
void ws_design_free(ws_design *design);

/* These add to a row that the caller has zeroed. `cursor` is a segment near the tick, or 0. */

/* The first signals only: one column for each phase. */
void ws_design_short_row(const ws_design *design, const ws_response_table *table, double time,
                         size_t *cursor, double *row);

/* All columns. The derivatives are of the reading that `coefficients` predict. */
void ws_design_row(const ws_design *design, const ws_response_table *table,
                   const double *coefficients, double time, size_t *cursor, double *row);
