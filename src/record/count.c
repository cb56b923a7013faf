#include "record/count.h"

#include <stdio.h>

static ws_unit *find_or_add(wattspan_run *run, const char *name, unsigned flags) {
    ws_unit *unit = ws_units_find(&run->units, name, flags);
    if (unit)
        return unit;
    bool full = run->units.count == WS_MAX_UNITS;
    unit = full ? NULL : ws_units_add(&run->units, name, flags);
    if (unit)
        ws_run_put(run, &(ws_record){.kind = WS_RECORD_UNIT, .name = {unit->id, flags, name}});
    else
        ws_notice_raise(&run->notices, full ? WS_NOTICE_MANY_UNITS : WS_NOTICE_MEMORY);
    return unit;
}

ws_unit *ws_unit_get(wattspan_run *run, const char *name, unsigned flags) {
    ws_unit *unit = ws_units_find(&run->units, name, flags);
    if (WS_LIKELY(unit))
        return unit;
    const char *fault = ws_timer_name_fault(name);
    if (fault) {
        if (ws_notice_claim(&run->notices, WS_NOTICE_BAD_UNIT))
            ws_notices_say(&run->notices, "the name of a unit %s, so it is not counted", fault);
        return NULL;
    }
    char cut[WS_MAX_NAME_BYTES + 1];
    pthread_mutex_lock(&ws_names_lock);
    unit = find_or_add(run, ws_run_fit_name(run, name, cut), flags);
    pthread_mutex_unlock(&ws_names_lock);
    ws_notices_deliver(&run->notices);
    return unit;
}

void ws_unit_warn_of_amount(wattspan_run *run, ws_unit *unit, const char *shown) {
    if (!atomic_exchange(&unit->told_of_bad_amount, true))
        ws_notices_say(&run->notices,
                       "an amount of '%s' must be a finite number from 0 up, so %s is not counted",
                       unit->name, shown);
}

void ws_count_slowly(wattspan_run *run, ws_unit *unit, double amount, uint32_t task_slot) {
    ws_stream *stream = ws_stream_of(run);
    if (!ws_run_is_open(run))
        return;
    if (stream && ws_stream_make_room(stream, 2)) {
        ws_event *slot = stream->write;
        if (task_slot)
            *slot++ = (ws_event){.tag = WS_EVENT_TASK_SLOT, .number = task_slot};
        *slot = ws_count_event(unit->id, ws_now(), amount);
        atomic_store_explicit(&stream->write, slot + 1, memory_order_release);
    } else {
        /* With no memory for the event, only the spans go without. */
        ws_unit_add_work(unit, amount, ws_now());
    }
    ws_notices_deliver(&run->notices);
}

void wattspan_count(wattspan_run *run, const char *unit_name, double amount) {
    ws_unit *unit =
        run && ws_run_is_open(run) ? ws_unit_get(run, unit_name ? unit_name : "", 0) : NULL;
    if (WS_LIKELY(unit && ws_is_amount(amount))) {
        ws_count(run, unit, amount, 0);
    } else if (unit) {
        char shown[32];
        snprintf(shown, sizeof shown, "%g", amount);
        ws_unit_warn_of_amount(run, unit, shown);
    }
}
