/* What is wrong with a run, from its summaries and its timer table. docs/findings.md has the rules.
 */
#pragma once

#include "analysis/findings/finding.h"
#include "analysis/findings/lateness.h"
#include "analysis/site.h"
#include "analysis/timer_table.h"

typedef struct ws_finder ws_finder;

/* NULL if out of memory. */
ws_finder *ws_finder_open(const ws_run *run);

/* Give it every process, in the run's order. The summary must last until the finder is closed, but
 * may be trimmed after this call. False if out of memory. */
bool ws_finder_add(ws_finder *finder, const ws_process_summary *summary);

/* How many timers of each process to keep when trimming, for comparing ranks in bounded memory. */
size_t ws_timers_to_compare(const ws_run *run);

/* Appends the findings, most urgent first, and fills `lateness`. `untimed_site` is the line with
 * the most untimed time, or NULL. False if out of memory. */
bool ws_finder_conclude(ws_finder *finder, const ws_timer_table *table, const ws_site *untimed_site,
                        ws_findings *findings, ws_lateness *lateness);
void ws_finder_close(ws_finder *finder);
