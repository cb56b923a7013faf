/* An amount of work in each unit, by the unit's number. */
#pragma once

#include "support/transfer.h"

/* Zeroed is empty. */
typedef struct ws_unit_totals {
    double *amounts;
    size_t capacity;
} ws_unit_totals;

/* False if out of memory. */
static inline bool ws_unit_totals_add(ws_unit_totals *totals, size_t unit, double amount) {
    if (!WS_RESERVE(totals->amounts, totals->capacity, unit + 1))
        return false;
    totals->amounts[unit] += amount;
    return true;
}

/* `totals` may be NULL. */
static inline double ws_unit_total(const ws_unit_totals *totals, size_t unit) {
    return totals && unit < totals->capacity ? totals->amounts[unit] : 0;
}

static inline void ws_unit_totals_transfer(ws_transfer *transfer, void *totals) {
    ws_unit_totals *own = totals;
    WS_TRANSFER_ARRAY(transfer, own->amounts, own->capacity, own->capacity, NULL);
}
