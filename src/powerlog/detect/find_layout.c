/* Runs the detectors in order, each of which fills in a part of the layout. */
#include "powerlog/detect/trial_rows.h"

#include <stdlib.h>

static bool detect_columns(ws_sniffer *sniffer) {
    if (!ws_detect_shape(sniffer) || !ws_detect_sample(sniffer))
        return false;
    ws_detect_runs(sniffer);
    ws_detect_duration(sniffer);
    if (!ws_detect_time(sniffer))
        return false;
    ws_detect_keys(sniffer);
    return ws_detect_readings(sniffer);
}

static bool detect_from_row_order(ws_sniffer *sniffer) {
    ws_trial_rows trial = {0};
    bool ok = ws_read_trial_rows(sniffer, &trial);
    if (ok)
        ws_confirm_durations(sniffer, &trial);
    ok =
        ok && ws_detect_concurrent_runs(sniffer, &trial) && ws_detect_interleaving(sniffer, &trial);
    if (ok)
        ws_detect_intervals(sniffer, &trial);
    ws_trial_rows_free(&trial);
    return ok;
}

bool ws_find_layout(ws_layout *layout, ws_head head, ws_log_diagnostics *diagnostics) {
    *layout = (ws_layout){
        .format = &ws_plain_table,
        .time = {.column = WS_NO_COLUMN, .clock_column = WS_NO_COLUMN},
        .keys = {WS_NO_COLUMN, WS_NO_COLUMN, WS_NO_COLUMN, WS_NO_COLUMN},
        .intervals = {.column = WS_NO_COLUMN},
        .uuid_column = WS_NO_COLUMN,
        .interleaving = {.count = 1, .pause = INT64_MAX},
        .summary_column = WS_NO_COLUMN,
    };
    if (!head.count)
        return ws_log_refuse(diagnostics, 0, "the file is empty");
    ws_sniffer sniffer = {.layout = layout,
                          .head = head,
                          .diagnostics = diagnostics,
                          .cells = calloc(WS_MOST_COLUMNS + 1, sizeof(ws_cell)),
                          .scratch = calloc(head.count, sizeof(double))};
    bool found = (sniffer.cells && sniffer.scratch) || ws_fail_memory(diagnostics->error);
    found = found && detect_columns(&sniffer) && detect_from_row_order(&sniffer);
    free(sniffer.cells);
    free(sniffer.scratch);
    free(sniffer.sample);
    free(sniffer.facts);
    return found;
}
