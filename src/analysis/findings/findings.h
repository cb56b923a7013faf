/* What is wrong with a run, found in the report's own walk. docs/findings.md has the rules. */
#pragma once

#include "analysis/report.h"

typedef struct ws_finder ws_finder;

/* NULL if out of memory. */
ws_finder *ws_finder_open(const ws_run *run);

/* For a walk over all ranks. */
ws_span_visitor ws_finder_subscriber(ws_finder *finder);

/* Appends the findings, most urgent first, to a report that is otherwise complete. It may be
 * called after each round of a walk. */
bool ws_finder_conclude(ws_finder *finder, ws_report *report, wattspan_error *error);
void ws_finder_close(ws_finder *finder);
