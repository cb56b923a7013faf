/* The options of every command that reads a power log. */
#pragma once

#include "cli/arguments.h"
#include "powerlog/powerlog.h"

#define WS_LOG_OPTIONS_HELP \
    "  --column NAME   the column to integrate, by name or by number from 1; A,B sums two\n" \
    "  --channel NAME  one device of several, by name, index or UUID\n" \
    "  --unit U        the readings' unit: W, mW, uW, kW; for a counter J, mJ, uJ, Wh, kWh\n" \
    "  --energy KIND   what a column of energy holds: counter, cumulative (from zero) or " \
    "per-row\n" \
    "  --period S      seconds between samples, for a log with no times\n" \
    "  --devices N     how many devices take turns, in a log that does not name them\n" \
    "  --dates ORDER   dmy or mdy, where the log's dates could be either\n" \
    "  --offset S      seconds to add to the log's times\n" \
    "  --tz ZONE       the zone of times that name none: Europe/Berlin, +02:00, UTC\n"

typedef struct ws_log_arguments {
    ws_log_options options;
    ws_option group[10];
} ws_log_arguments;

/* Sets the defaults, and returns the table for `{.group = ...}`. */
const ws_option *ws_log_arguments_init(ws_log_arguments *arguments);

/* ws_log_read with libc's zones, and with progress if standard error is a terminal. Set what else
 * is known (default_tz, run_start) in `arguments->options` first. */
ws_log *ws_cli_read_log(const ws_log_arguments *arguments, const char *path, wattspan_error *error);

bool ws_is_same_file(const char *a, const char *b);
