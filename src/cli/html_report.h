/* `wattspan report --html`. */
#pragma once

#include "output/report_json.h"

/* Hands the page's data to the Python helper, which writes `file`. The report's run must be
 * indexed. Returns, with the exit status, only on a failure. */
int ws_cli_write_html(const char *file, const ws_report *report, const ws_tariff *tariff);
