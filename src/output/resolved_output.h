/* Short timers' resolved figures, as the report and the diff show them. */
#pragma once

#include "analysis/report.h"
#include "output/json.h"
#include "support/units.h"

/* "312 ± 9 W", with the margin rounded up; empty if it was refused. */
ws_shown ws_show_resolved_watts(const ws_resolved *resolved);

/* `{watts, margin, joules}`, or null if it was refused. */
void ws_json_resolved(ws_json *json, const char *key, const ws_resolved *resolved);

bool ws_report_has_resolved(const ws_report *report);

/* Adds the sentences that explain the figures, and why short timers have none. False if out of
 * memory. */
bool ws_remark_on_resolved(const ws_report *report, ws_names *remarks);
