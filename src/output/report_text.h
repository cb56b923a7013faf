/* A report, and a list of runs, for a terminal. */
#pragma once

#include "output/report_json.h"
#include "output/terminal.h"

/* `tariff` may be NULL. */
void ws_print_report(ws_terminal *terminal, const ws_report *report, const ws_tariff *tariff);

ws_style ws_status_style(ws_status status);

/* In the zone where the run was recorded. */
void ws_put_start_time(ws_buffer *out, const ws_run *run);
