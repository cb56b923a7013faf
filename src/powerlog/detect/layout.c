#include "powerlog/detect/sniffer.h"

#include "powerlog/text/labels.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

void ws_layout_free(ws_layout *layout) {
    for (size_t i = 0; layout->names && i < layout->width; i++)
        free(layout->names[i]);
    free(layout->names);
    free(layout->traits);
    free(layout->titles);
    free(layout->readings);
    ws_names_free(&layout->labels);
}

size_t ws_layout_cells(const ws_layout *layout, ws_cell line, ws_cell *cells) {
    if (layout->labelled)
        return ws_labelled_cells(&layout->labels, layout->next_pair, line, cells);
    size_t count = ws_split(&layout->splitter, line, cells);
    if (layout->split_decimals && count == layout->width + 1) {
        count--;
        cells[count - 1].end = cells[count].end;
    }
    if (layout->time_once && count && count + 1 == layout->width && !ws_is_time(cells[0])) {
        memmove(cells + 1, cells, count++ * sizeof *cells);
        cells[0] = (ws_cell){0};
    }
    for (size_t i = count; i < layout->width; i++)
        cells[i] = (ws_cell){0};
    return count;
}

uint64_t ws_layout_run(const ws_layout *layout, const ws_cell *cells) {
    uint64_t hash = 0;
    for (size_t i = 0; i < layout->run_column_count; i++) {
        ws_cell cell = cells[layout->run_columns[i]];
        if (!ws_cell_is_missing(cell))
            hash = hash * 31 + ws_hash(cell.start, ws_cell_size(cell));
    }
    return hash;
}

bool ws_layout_fits(const ws_layout *layout, const ws_cell *cells, size_t count) {
    if (layout->labelled)
        return count > 0;
    return count && count >= layout->least_cells && count <= WS_MOST_COLUMNS &&
           (layout->format->ragged || ws_filled_cells(cells, count) <= layout->width);
}

bool ws_column_is_taken(const ws_layout *layout, size_t column) {
    for (size_t role = 0; role < WS_COUNT(layout->keys); role++)
        if (layout->keys[role] == column)
            return true;
    for (size_t i = 0; i < layout->time.part_count; i++)
        if (layout->time.parts[i].column == column)
            return true;
    for (size_t i = 0; i < layout->run_column_count; i++)
        if (layout->run_columns[i] == column)
            return true;
    return column == layout->intervals.column || column == layout->time.column ||
           column == layout->time.clock_column;
}
