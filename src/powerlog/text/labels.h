/* Lines in which each value follows its label, read as the rows of a table:
 *   VDD_IN 9667mW/9000mW      Watts,14.59      GPU 0: 51 W      power=51      "power": 51
 * A time with no label of its own has the label "time". */
#pragma once

#include "powerlog/text/cell.h"
#include "support/names.h"

typedef struct ws_labelled_value {
    ws_cell label;
    ws_cell value;
    bool marked; /* by a colon or an equals sign */
} ws_labelled_value;

/* Takes the next label and its value from the rest of a line. False if there is none. */
typedef bool ws_pair_reader(ws_cell *rest, bool line_start, ws_labelled_value *pair);

/* The reader for the forms above. */
ws_pair_reader ws_next_pair;

typedef struct ws_label_use {
    ws_cell spelling; /* as first written; none for a repeat within a line */
    bool marked;      /* a colon or an equals sign follows it, so it is surely a label */
} ws_label_use;

/* Adds the line's labels, in lower case. Both arrays have WS_MOST_COLUMNS elements; `cells` is
 * scratch. False if out of memory. */
bool ws_learn_labels(ws_names *labels, ws_pair_reader *next_pair, ws_cell line, ws_cell *cells,
                     ws_label_use *uses);

/* Fills a cell for every label. Returns their count, or 0 if the line has none of them. */
size_t ws_labelled_cells(const ws_names *labels, ws_pair_reader *next_pair, ws_cell line,
                         ws_cell *cells);
