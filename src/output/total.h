/* The total of many runs as JSON, and for a terminal. Both hold its statement for a paper. */
#pragma once

#include "analysis/sweep/total.h"
#include "output/report_json.h"
#include "output/terminal.h"

void ws_total_json(ws_buffer *out, const ws_total *total, const ws_tariff *tariff);
void ws_total_print(ws_terminal *terminal, const ws_total *total, const ws_tariff *tariff);

/* Appends a paragraph that says what was measured, what was estimated and what is missing. */
void ws_put_total_statement(ws_buffer *out, const ws_total *total, const ws_tariff *tariff);
