/* Each timer's calls, divided by the value of one metadata key. Figures are seconds and joules; NAN
 * is unknown. Finding groups or keys reads the spans again, unless the cache has the answer. */
#pragma once

#include "analysis/report.h"
#include "support/config.h"

/* Calls whose value came after this many groups join those without the key. */
enum { WS_MOST_GROUPS = 1000, WS_MOST_METADATA_KEYS = 200 };

/* As in its timer's row, calls and times are one rank's, and joules and work all ranks'. */
typedef struct ws_group {
    uint32_t node;
    ws_value value; /* absent for the rest of the timer. The group owns its text */
    uint64_t calls;
    double mean;
    double p50;
    double p95;
    double p99;
    double total;
    double joules;       /* an instant's go in equal parts to the timer's calls that are open */
    ws_unit_totals work; /* by the index in the report's `work` */
} ws_group;

/* A timer's groups add up to it. A timer that never has the key has none. */
typedef struct ws_groups {
    const char *key;
    ws_group *rows; /* in the order of the report's timers, then by value; the rest comes last */
    size_t count;
    uint64_t over_limit; /* spans */
} ws_groups;

/* Fails with WATTSPAN_BAD_ARGUMENT, naming the keys that exist, if no span has `key`. The report
 * must not be a reporter's, which stays behind a live run. Free the groups either way. */
bool ws_groups_make(const ws_report *report, const char *key, ws_groups *groups,
                    wattspan_error *error);
void ws_groups_free(ws_groups *groups);

/* Fills empty `keys` with those of the spans' metadata, up to the limit. It reads nothing if the
 * report has no metadata. */
bool ws_metadata_keys(const ws_report *report, ws_names *keys, wattspan_error *error);
