/* A report's work, as text and as JSON. */
#pragma once

#include "analysis/report.h"
#include "output/json.h"
#include "output/terminal.h"

/* A whole number is written with no point. */
void ws_json_amount(ws_json *json, const char *key, double amount);

/* An object of the units that have any. `totals` go by the index in `work`. */
void ws_json_unit_totals(ws_json *json, const char *key, const ws_work *work,
                         const ws_unit_totals *totals);

/* The members `steps`, `joules_per_step` and `work`. */
void ws_json_work(ws_json *json, const ws_report *report);

/* "token" for "tokens". A name that is no English plural stays as it is. */
void ws_put_singular(ws_buffer *out, const char *unit);

/* A line for each unit: its total, rate and energy. */
void ws_print_work(ws_terminal *prose, const ws_report *report);
