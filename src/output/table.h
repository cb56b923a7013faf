/* Aligned columns for a terminal. */
#pragma once

#include "output/terminal.h"

typedef struct ws_column {
    const char *title;
    bool right;        /* aligned to the right, as numbers are */
    unsigned optional; /* a narrow terminal drops columns, the highest of these first; 0 stays */
} ws_column;

/* Start as `{.columns = columns, .column_count = WS_COUNT(columns)}`; at most 32 columns. */
typedef struct ws_table {
    const ws_column *columns;
    size_t column_count;
    ws_buffer cells; /* row by row: a style byte, then a string */
} ws_table;

/* Fills the next cell. A column whose cells are all empty is left out. */
void ws_table_cell(ws_table *table, ws_style style, const char *text);

/* Prints the titles and the rows, and frees the cells. */
void ws_table_finish(ws_table *table, ws_terminal *terminal);
