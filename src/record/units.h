/* The units in which a process counts work, and its running total in each. They last as long as
 * the process. */
#pragma once

#include "record/amounts.h"
#include "record/journal.h"

typedef struct ws_unit {
    uint32_t id;
    unsigned flags; /* enum ws_unit_flag */
    _Atomic double total;
    _Atomic int64_t time; /* the ws_now() of the latest count in `total`; 0 before the first */
    atomic_bool told_of_bad_amount;
    /* Under the drain's lock: the same two, as the file and the last interval of metrics saw them.
     */
    struct ws_unit_total {
        double total;
        int64_t time;
    } written, reported;
    char name[];
} ws_unit;

typedef struct ws_units {
    _Atomic uint32_t count; /* raised once the new item is in place, so reading needs no lock */
    ws_unit *items[WS_MAX_UNITS];
} ws_units;

ws_unit *ws_units_find(const ws_units *units, const char *name, unsigned flags);

/* One thread at a time, and only while there is room. NULL if out of memory. */
ws_unit *ws_units_add(ws_units *units, const char *name, unsigned flags);

/* Adds to the total, from any thread. */
void ws_unit_add_work(ws_unit *unit, double amount, int64_t time);

/* Moves `seen` on to the unit's present total. False if nothing was counted since. */
bool ws_unit_catch_up(const ws_unit *unit, struct ws_unit_total *seen);

/* Journals the totals that have moved, or with `all` every total. */
void ws_units_journal(ws_units *units, ws_journal *journal, int64_t origin, bool all);
