/* Cuts a line into cells: at a separator, or at blanks. */
#pragma once

#include "powerlog/text/cell.h"

enum { WS_MOST_COLUMNS = 4096, WS_LONGEST_NAME = 128 };

typedef struct ws_splitter {
    char separator;  /* 0: blanks */
    bool wide;       /* one space alone separates nothing */
    bool join_times; /* a date and the time after it are one cell */
    bool lists;      /* "[0, 0]" is one cell, though it has no quotes */
    bool prefixed;   /* the first cell ends at ": ", as srun --label and pdsh write it */
} ws_splitter;

/* `cells` has room for WS_MOST_COLUMNS + 1, a count which means that there are too many.
 * They come trimmed, and without their quotes. */
size_t ws_split(const ws_splitter *splitter, ws_cell line, ws_cell *cells);

/* `p` is inside a quoted cell, where two quotes stand for one. NULL if nothing closes it. */
const char *ws_closing_quote(const char *p, const char *end);

/* The count less the empty cells at the end. */
size_t ws_filled_cells(const ws_cell *cells, size_t count);

/* Whether the word is a unit of any quantity: "W", "MiB", "%". */
bool ws_is_unit(ws_cell word);
