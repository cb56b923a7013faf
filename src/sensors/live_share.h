/* This process's part of a device's energy so far, by the report's rule: at each instant, equal
 * parts for the processes that use the device then. Times are on CLOCK_MONOTONIC. */
#pragma once

#include "sensors/reader_group.h"

/* Recent totals may yet be mended, and recent users yet be made known, so only the older part of
 * the sum is kept. Set `settled_at` to the start of the process's use, and zero the rest. */
typedef struct ws_live_share {
    int64_t settled_at;
    bool has_total;
    double total; /* the device's, at `settled_at` */
    double share;
} ws_live_share;

/* A device's totals and its users. Without a slot, this process is its only user. */
typedef struct ws_shared_totals {
    const ws_history *totals;
    const ws_reader_group *group;
    const ws_device_slot *slot;
} ws_shared_totals;

/* Call ws_live_share_settle whenever this is true, or the totals that it needs will be gone. */
bool ws_live_share_is_due(const ws_live_share *share, int64_t now);
void ws_live_share_settle(ws_live_share *share, ws_shared_totals device, int64_t now);

/* In the unit of the totals. The latest power is taken to go on until the next reading is due. */
double ws_live_share_at(const ws_live_share *share, ws_shared_totals device, int64_t time);
