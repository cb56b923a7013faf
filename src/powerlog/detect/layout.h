/* How a log's table is laid out, as found from its first lines. */
#pragma once

#include "powerlog/detect/formats.h"
#include "powerlog/text/lines.h"
#include "powerlog/text/split.h"
#include "support/names.h"

#define WS_NO_COLUMN SIZE_MAX

typedef struct ws_head {
    const ws_line *lines;
    size_t count;
} ws_head;

typedef enum ws_time_kind {
    WS_NO_TIME,
    WS_DATED,       /* a date, with its time of day or beside it */
    WS_TIME_OF_DAY, /* with no date */
    WS_EPOCH,
    WS_SERIAL_DAYS, /* a spreadsheet's, from 1900 */
    WS_ELAPSED
} ws_time_kind;

typedef struct ws_time_part {
    size_t column;
    int64_t unit;
} ws_time_part;

typedef struct ws_time_layout {
    ws_time_kind kind;
    size_t column;       /* WS_NO_COLUMN: times have lines of their own, above their rows */
    size_t clock_column; /* beside a date; or WS_NO_COLUMN */
    int64_t unit;        /* of a number, in nanoseconds */
    char decimal_mark;
    ws_date_order order;
    ws_timestamp example;
    ws_time_part parts[4]; /* further columns of whole units, which add to the time */
    size_t part_count;
} ws_time_layout;

typedef struct ws_log_reading {
    size_t column;
    ws_traits traits;
    int copy; /* how many earlier columns have the same name */
    char decimal_mark;
    bool mark_assumed;
    double scale;
    double ceiling;
    bool unit_given; /* by the user, so a cell's own unit is ignored */
    bool unit_assumed;
    bool steps_assumed; /* its energy falls too often for a counter */
    char suffix[16];    /* as after a typical value: " W" */
    int decimals;       /* if all values have as many; else -1 */
} ws_log_reading;

typedef struct ws_interleaving {
    size_t count;  /* at least 1 */
    size_t first;  /* the first row's turn */
    int64_t pause; /* a longer step ends a round; INT64_MAX if there is no telling */
} ws_interleaving;

typedef struct ws_layout {
    const ws_format *format;
    ws_splitter splitter;
    bool labelled;   /* each value follows its label, and there is no header */
    ws_names labels; /* in lower case, by column */
    size_t width;
    size_t least_cells;
    bool split_decimals; /* an unquoted decimal comma cuts the last column in two */
    bool time_once;      /* of the rows of a round, only the first has a time in front */
    bool figure_first;   /* rows start with a number or a time */

    char **names;      /* by column; empty where there is no header */
    ws_traits *traits; /* by column */
    ws_cell *titles;   /* the header's cells, in the head; NULL if there is none */
    size_t title_count;
    size_t untitled; /* leading columns that the header lacks */

    ws_time_layout time;
    ws_log_reading *readings;
    size_t reading_count;

    size_t keys[WS_TILE_KEY + 1]; /* columns, by role */
    size_t uuid_column;
    bool gpu_rows; /* a row is about one GPU */
    ws_interleaving interleaving;
    size_t summary_column;  /* only rows with "-" here count */
    bool summary_by_header; /* only the first row after a header counts */
} ws_layout;

/* `head` must outlive the layout, which needs freeing whatever the result. */
bool ws_find_layout(ws_layout *layout, ws_head head, ws_log_diagnostics *diagnostics);
void ws_layout_free(ws_layout *layout);

/* Cuts a line into the layout's columns, and returns how many it has. `cells` is as ws_split's. */
size_t ws_layout_cells(const ws_layout *layout, ws_cell line, ws_cell *cells);

/* Whether a line of these cells has the shape of a row. */
bool ws_layout_fits(const ws_layout *layout, const ws_cell *cells, size_t count);
