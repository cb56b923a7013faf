/* The general path: any line of a log to a row of readings. */
#pragma once

#include "powerlog/integrate/log_clock.h"

#include <math.h>

/* The value of a column that the row does not have. A cell with a missing reading is NAN instead.
 */
#define WS_ABSENT (-INFINITY)

typedef enum ws_line_kind {
    WS_ROW,
    WS_HEADER,
    WS_OTHER_LINE, /* a title, a footer, a row that does not count */
    WS_BROKEN_ROW,
    WS_TORN_ROW,
    WS_TOTALS_ROW, /* under a table of intervals */
    WS_REFUSED     /* the error is set */
} ws_line_kind;

typedef struct ws_rows {
    const ws_layout *layout;
    ws_log_diagnostics *diagnostics;
    ws_log_clock times;
    /* The latest row: */
    ws_cell *cells;
    int64_t time;
    int64_t duration; /* or WS_NO_DURATION */
    uint64_t run;     /* as ws_layout_run gives it */
    double *values;   /* watts or joules, by reading; NAN where it is missing */

    double *usual_values; /* the latest that were not missing */
    bool *given;          /* by reading: a labelled line since the last duration has had it */
    ws_log_clock ends;    /* reads a column of end times */
    size_t time_size;     /* of the latest time's text */
    char keys[WS_TILE_KEY + 1][WS_LONGEST_NAME];
    size_t section_indent; /* of the heading whose lines are passed over, or 0 */
    bool has_time;
    bool any_row;
    bool after_header;
    uint64_t other_header; /* the line of one with other columns */
} ws_rows;

/* Needs freeing whatever the result. */
bool ws_rows_init(ws_rows *rows, const ws_layout *layout, ws_log_diagnostics *diagnostics);
ws_line_kind ws_rows_read(ws_rows *rows, const ws_line *line);
void ws_rows_free(ws_rows *rows);
