/* Finds the columns that say which run a row belongs to. */
#include "powerlog/detect/trial_rows.h"

void ws_detect_runs(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    for (size_t column = 0; column < layout->width; column++) {
        const ws_facts *facts = &sniffer->facts[column];
        ws_column_role role = layout->traits[column].role;
        if (role == WS_RUN_NAME && layout->run_column_count < WS_COUNT(layout->run_columns) &&
            !(ws_is_numeric(facts) && facts->fractional))
            layout->run_columns[layout->run_column_count++] = column;
        /* "epoch" may also be a Unix time, or label the many samples of one epoch. */
        sniffer->row_per_epoch |= role == WS_EPOCH_NUMBER && facts->highest < 1e8 &&
                                  facts->present && (facts->changes + 1) * 10 > facts->present * 9;
    }
}

/* Whether the rows keep going back to a run that had rows shortly before. */
static bool runs_alternate(const ws_trial_rows *trial) {
    enum { LOOK_BACK = 64 };
    size_t returns = 0;
    for (size_t row = 1; row < trial->count; row++) {
        size_t back = 1;
        while (back < WS_MIN(row, LOOK_BACK) && trial->rows[row - back].run != trial->rows[row].run)
            back++;
        returns += back > 1 && trial->rows[row - back].run == trial->rows[row].run;
    }
    return returns * 4 > trial->count;
}

/* Samples of runs that went on at once get channels of their own, as those of two hosts do. */
bool ws_detect_concurrent_runs(ws_sniffer *sniffer, ws_trial_rows *trial) {
    ws_layout *layout = sniffer->layout;
    if (layout->intervals.column != WS_NO_COLUMN || !layout->time.kind ||
        layout->keys[WS_HOST_KEY] != WS_NO_COLUMN || !runs_alternate(trial))
        return true;
    size_t *key = &layout->keys[WS_HOST_KEY];
    for (size_t i = 0; i < layout->run_column_count; i++)
        if (!i || sniffer->facts[layout->run_columns[i]].changes > sniffer->facts[*key].changes)
            *key = layout->run_columns[i];
    ws_log_warn(sniffer->diagnostics,
                "the rows of several runs alternate, and the runs were added; if they shared a "
                "device, choose one with --channel");
    return ws_read_trial_rows(sniffer, trial);
}
