/* The report's sampled sites, as text and as JSON. */
#pragma once

#include "analysis/report.h"
#include "output/json.h"
#include "output/terminal.h"

/* A paragraph for the untimed time, and for start-up and enclosing timers where they matter. */
void ws_print_sites(ws_terminal *terminal, const ws_report *report);

/* Nothing, for a run that was not sampled. */
void ws_json_sites(ws_json *json, const char *key, const ws_report *report);
