#include "reader/work_index.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static bool add_unit(ws_work_index *index, const ws_name_record *record) {
    if (!WS_RESERVE(index->units, index->unit_capacity, record->id + 1))
        return false;
    ws_stored_unit *unit = &index->units[record->id];
    if (unit->name)
        return true;
    unit->automatic = record->flags & WS_UNIT_AUTOMATIC;
    unit->name = strdup(record->name);
    return unit->name != NULL;
}

static bool add_total(ws_work_index *index, const ws_work_record *record) {
    if (!WS_RESERVE(index->units, index->unit_capacity, record->unit + 1))
        return false;
    ws_stored_unit *unit = &index->units[record->unit];
    unit->counted = true;
    unit->total = fmax(unit->total, record->total);
    return true;
}

static bool add_tally(ws_work_index *index, const ws_work_tally_record *record) {
    for (size_t i = 0; i < index->tally_count; i++) {
        ws_work_tally_record *tally = &index->tallies[i];
        if (tally->place == record->place && tally->unit == record->unit) {
            tally->amount += record->amount;
            return true;
        }
    }
    if (!WS_RESERVE(index->tallies, index->tally_capacity, index->tally_count + 1))
        return false;
    index->tallies[index->tally_count++] = *record;
    return true;
}

bool ws_work_index_add(ws_work_index *index, const ws_record *record) {
    if (record->kind == WS_RECORD_UNIT)
        return add_unit(index, &record->name);
    if (record->kind == WS_RECORD_WORK)
        return add_total(index, &record->work);
    assert(record->kind == WS_RECORD_WORK_TALLY);
    return add_tally(index, &record->work_tally);
}

static void transfer_unit(ws_transfer *transfer, void *unit) {
    ws_transfer_text(transfer, &((ws_stored_unit *)unit)->name);
}

void ws_work_index_transfer(ws_transfer *transfer, ws_work_index *index) {
    WS_TRANSFER_ARRAY(transfer, index->units, index->unit_capacity, index->unit_capacity,
                      transfer_unit);
    WS_TRANSFER_ARRAY(transfer, index->tallies, index->tally_count, index->tally_capacity, NULL);
}
