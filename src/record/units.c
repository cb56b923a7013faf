#include "record/units.h"

#include <assert.h>
#include <stdlib.h>

ws_unit *ws_units_find(const ws_units *units, const char *name, unsigned flags) {
    for (uint32_t id = 0, count = units->count; id < count; id++) {
        ws_unit *unit = units->items[id];
        if (unit->flags == flags && unit->name[0] == name[0] && strcmp(unit->name, name) == 0)
            return unit;
    }
    return NULL;
}

ws_unit *ws_units_add(ws_units *units, const char *name, unsigned flags) {
    assert(units->count < WS_MAX_UNITS);
    size_t size = strlen(name) + 1;
    ws_unit *unit = calloc(1, sizeof *unit + size);
    if (!unit)
        return NULL;
    unit->id = units->count;
    unit->flags = flags;
    memcpy(unit->name, name, size);
    units->items[unit->id] = unit;
    units->count++;
    return unit;
}

void ws_unit_add_work(ws_unit *unit, double amount, int64_t time) {
    double total = unit->total;
    while (!atomic_compare_exchange_weak(&unit->total, &total, ws_amount_sum(total, amount))) {
    }
    int64_t latest = unit->time;
    while (latest < time && !atomic_compare_exchange_weak(&unit->time, &latest, time)) {
    }
}

bool ws_unit_catch_up(const ws_unit *unit, struct ws_unit_total *seen) {
    struct ws_unit_total before = *seen;
    seen->time = unit->time;
    seen->total = unit->total;
    return seen->time != before.time || seen->total != before.total;
}

void ws_units_journal(ws_units *units, ws_journal *journal, int64_t origin, bool all) {
    for (uint32_t id = 0; id < units->count; id++) {
        ws_unit *unit = units->items[id];
        struct ws_unit_total now = unit->written;
        if (!ws_unit_catch_up(unit, &now) && !(all && now.time))
            continue;
        ws_record record = {.kind = WS_RECORD_WORK,
                            .work = {id, (uint64_t)WS_MAX(now.time - origin, 0), now.total}};
        if (ws_journal_put(journal, &record) != WS_JOURNAL_LOST)
            unit->written = now;
    }
}
