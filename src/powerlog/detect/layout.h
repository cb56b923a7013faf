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
    int copy;   /* how many earlier columns have the same name */
    size_t run; /* the first reading whose name has the same run and host, as in W&B's export */
    char decimal_mark;
    bool mark_assumed;
    double scale;
    double ceiling;
    bool unit_given; /* by the user, so a cell's own unit is ignored */
    bool unit_assumed;
    bool per_row;      /* its energy is each row's own, and does not accumulate */
    bool from_zero;    /* it accumulates from zero in each run, so a run's first value counts */
    bool kind_assumed; /* `per_row` is a guess */
    char suffix[16];   /* the text after a typical value: " W" */
    int decimals;      /* if all values have as many; else -1 */
} ws_log_reading;

typedef struct ws_interleaving {
    size_t count;  /* at least 1 */
    size_t first;  /* the first row's turn */
    int64_t pause; /* a longer step ends a round; INT64_MAX if the times do not show rounds */
} ws_interleaving;

/* For a table whose rows stand for intervals. Times are in nanoseconds. */
typedef struct ws_interval_layout {
    bool present;
    size_t column;      /* of durations; WS_NO_COLUMN if each row lasts from the one before */
    bool column_is_end; /* it holds end times instead */
    int64_t unit;       /* of a bare number in that column */
    char decimal_mark;
    bool cumulative;       /* a duration is that of the row's run so far */
    int64_t usual;         /* with no column: the duration of a row that has none before it */
    bool timed;            /* the log's clock places the rows; if not, they follow one another */
    bool stamped_at_start; /* if not, a row's time is its end */
    int64_t slack;         /* how far rounding may move a row's start from the previous row's end */
    bool overlaps_add;     /* rows that overlap are different runs, not windows on one device */
} ws_interval_layout;

typedef struct ws_layout {
    const ws_format *format;
    ws_splitter splitter;
    bool labelled; /* each value follows its label, and there is no header */
    ws_pair_reader *next_pair;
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
    ws_interval_layout intervals;
    size_t run_columns[4]; /* together they name a row's run */
    size_t run_column_count;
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

/* A hash of the cells that name a row's run; 0 if there are none, or they are empty. */
uint64_t ws_layout_run(const ws_layout *layout, const ws_cell *cells);

/* For a log that could not be read: the message if it is a JSON or XML document, else NULL. */
const char *ws_why_no_table(ws_head head);

/* Whether a line of these cells has the shape of a row. */
bool ws_layout_fits(const ws_layout *layout, const ws_cell *cells, size_t count);
