/* The work that one process counted, apart from what is in its spans frames. */
#pragma once

#include "format/records.h"
#include "support/transfer.h"

typedef struct ws_stored_unit {
    char *name; /* NULL if lost */
    bool automatic;
    bool counted; /* some record gives its total */
    double total;
} ws_stored_unit;

/* Zeroed is empty. */
typedef struct ws_work_index {
    ws_stored_unit *units; /* by id */
    size_t unit_capacity;
    ws_work_tally_record *tallies; /* one for each place and unit */
    size_t tally_count;
    size_t tally_capacity;
} ws_work_index;

/* Takes a unit, work or work tally record. False if out of memory. */
bool ws_work_index_add(ws_work_index *index, const ws_record *record);

void ws_work_index_transfer(ws_transfer *transfer, ws_work_index *index);

/* NULL unless the unit has both a name and a total. */
static inline const ws_stored_unit *ws_work_index_unit(const ws_work_index *index, size_t id) {
    bool known = id < index->unit_capacity && index->units[id].name && index->units[id].counted;
    return known ? &index->units[id] : NULL;
}
