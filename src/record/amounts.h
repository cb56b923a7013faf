/* Sums of work, by unit. A run counts few units, so they are kept in a plain list. */
#pragma once

#include "format/limits.h"
#include "support/buffer.h"

typedef struct ws_amount {
    uint32_t unit;
    double amount;
} ws_amount;

/* Zeroed is empty. */
typedef struct ws_amounts {
    ws_amount *items;
    size_t count;
    size_t capacity;
} ws_amounts;

/* Stops at the largest double, so that the sum is an amount too. */
static inline double ws_amount_sum(double left, double right) {
    return WS_MIN(left + right, DBL_MAX);
}

/* False if out of memory. */
static inline bool ws_amounts_add(ws_amounts *amounts, uint32_t unit, double amount) {
    size_t index = 0;
    while (index < amounts->count && amounts->items[index].unit != unit)
        index++;
    if (!WS_RESERVE(amounts->items, amounts->capacity, index + 1))
        return false;
    if (index == amounts->count)
        amounts->items[amounts->count++] = (ws_amount){.unit = unit};
    amounts->items[index].amount = ws_amount_sum(amounts->items[index].amount, amount);
    return true;
}

static inline bool ws_amounts_merge(ws_amounts *into, const ws_amounts *from) {
    bool ok = true;
    for (size_t i = 0; i < from->count; i++)
        ok &= ws_amounts_add(into, from->items[i].unit, from->items[i].amount);
    return ok;
}
