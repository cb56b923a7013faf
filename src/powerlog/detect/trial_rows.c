#include "powerlog/detect/trial_rows.h"

#include "powerlog/integrate/rows.h"
#include "support/text.h"

#include <stdlib.h>

enum { MOST_VALUES = 256 * 1024 };

static uint64_t key_hash(const ws_rows *rows) {
    uint64_t hash = 0;
    for (size_t role = 0; role < WS_COUNT(rows->layout->keys); role++)
        if (rows->layout->keys[role] != WS_NO_COLUMN) {
            ws_cell cell = rows->cells[rows->layout->keys[role]];
            hash = hash * 31 + ws_hash(cell.start, ws_cell_size(cell));
        }
    return hash;
}

bool ws_read_trial_rows(ws_sniffer *sniffer, ws_trial_rows *trial) {
    const ws_layout *layout = sniffer->layout;
    size_t most = WS_MIN(sniffer->head.count, MOST_VALUES / layout->reading_count);
    ws_trial_rows_free(trial);
    *trial = (ws_trial_rows){.readings = layout->reading_count,
                             .rows = calloc(most, sizeof *trial->rows),
                             .values = calloc(most * layout->reading_count, sizeof(double))};
    if (!trial->rows || !trial->values)
        return ws_fail_memory(sniffer->diagnostics->error);
    ws_rows rows;
    bool ok = ws_rows_init(&rows, layout, sniffer->diagnostics);
    uint64_t key = 0;
    bool header = false;
    for (size_t i = 0; ok && i < sniffer->head.count && trial->count < most; i++) {
        ws_line_kind kind = ws_rows_read(&rows, &sniffer->head.lines[i]);
        ok = kind != WS_REFUSED;
        header |= kind == WS_HEADER;
        if (kind != WS_ROW || rows.values[0] == WS_ABSENT ||
            (trial->count && key_hash(&rows) != key))
            continue;
        key = key_hash(&rows);
        memcpy(&trial->values[trial->count * trial->readings], rows.values,
               trial->readings * sizeof(double));
        size_t time = layout->time.column;
        trial->borrowed_times |= time == WS_NO_COLUMN || !rows.cells[time].start;
        trial->rows[trial->count++] = (ws_trial_row){rows.time, rows.duration, rows.run, header};
        header = false;
    }
    ws_rows_free(&rows);
    return ok;
}

void ws_trial_rows_free(ws_trial_rows *trial) {
    free(trial->rows);
    free(trial->values);
}

bool ws_rows_are_runs(const ws_trial_rows *trial) {
    for (size_t row = 1; row < trial->count; row++)
        if (trial->rows[row].run == trial->rows[row - 1].run)
            return false;
    return trial->count > 1;
}
