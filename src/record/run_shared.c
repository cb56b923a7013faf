/* What the timers and other parts of an open run need of it. run.c opens and ends those parts. */
#include "record/run.h"

#include "support/text.h"

pthread_mutex_t ws_names_lock = PTHREAD_MUTEX_INITIALIZER;

const char *ws_run_fit_name(wattspan_run *run, const char *name, char cut[WS_MAX_NAME_BYTES + 1]) {
    size_t length = ws_utf8_fit(name, WS_MAX_NAME_BYTES);
    if (!name[length])
        return name;
    ws_notice_raise(&run->notices, WS_NOTICE_LONG_NAME);
    memcpy(cut, name, length);
    cut[length] = 0;
    return cut;
}

void ws_run_put(wattspan_run *run, const ws_record *record) {
    if (ws_run_is_open(run) && ws_journal_put(&run->journal, record) == WS_JOURNAL_KEPT_FILLING)
        ws_drain_wake(&run->drain);
}
