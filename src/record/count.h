/* Counting work: a hot path, like that of spans. */
#pragma once

#include "record/span.h"

/* The run's unit of this name. NULL, with a warning, if the name is bad or there are too many. */
ws_unit *ws_unit_get(wattspan_run *run, const char *name, unsigned flags);

/* Warns, once for each unit, that `shown` is no amount. */
void ws_unit_warn_of_amount(wattspan_run *run, ws_unit *unit, const char *shown);

void ws_count_slowly(wattspan_run *run, ws_unit *unit, double amount, uint32_t task_slot);

/* Adds to the run, and to the spans that are open on this thread or in its task slot. */
static inline void ws_count(wattspan_run *run, ws_unit *unit, double amount, uint32_t task_slot) {
    assert(ws_is_amount(amount));
    ws_stream *stream = ws_latest_stream;
    ws_event *slot = ws_fast_slot(stream, run);
    if (WS_UNLIKELY(!slot || task_slot)) {
        ws_count_slowly(run, unit, amount, task_slot);
        return;
    }
    *slot = ws_count_event(unit->id, ws_now(), amount);
    atomic_store_explicit(&stream->write, slot + 1, memory_order_release);
}
