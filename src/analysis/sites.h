/* The lines of the user's code at which the main thread was sampled, for the report's rank. */
#pragma once

#include "analysis/report.h"
#include "analysis/site.h"

/* Largest first. Free `items`. */
typedef struct ws_sites {
    ws_site *items;
    size_t count;
    size_t capacity;
} ws_sites;

/* Whether it was recorded with automatic timers. No other run is sampled. */
bool ws_run_is_automatic(const ws_run *run);

/* While `node` was the innermost span; for WS_ROOT_NODE, while none was open. Their seconds are at
 * most those that the timers measured there. False if out of memory. */
bool ws_sites_in(const ws_report *report, uint32_t node, ws_sites *sites);

/* While no span was open, or only spans of timers that enclose others. */
bool ws_untimed_sites(const ws_report *report, ws_sites *sites);

/* Whether other timers ran inside this row's. */
bool ws_row_encloses(const ws_report *report, const ws_timer_row *row);

/* The row of the timer from a process's start to its first other timer, or NULL. */
const ws_timer_row *ws_startup_row(const ws_report *report);
