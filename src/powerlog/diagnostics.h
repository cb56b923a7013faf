/* What the reading of one log has to tell its user. */
#pragma once

#include "powerlog/powerlog.h"
#include "support/buffer.h"

typedef struct ws_log_diagnostics {
    ws_log *log;
    const ws_log_options *options;
    wattspan_error *error;
    size_t capacity;
    bool out_of_memory;
} ws_log_diagnostics;

/* How often something happened, and where first. */
typedef struct ws_incidents {
    uint64_t count;
    uint64_t line;
} ws_incidents;

static inline void ws_incident(ws_incidents *incidents, uint64_t line) {
    if (!incidents->count++)
        incidents->line = line;
}

void ws_incidents_add(ws_incidents *sum, ws_incidents more);

void ws_log_warn(ws_log_diagnostics *diagnostics, const char *format, ...) WS_PRINTF(2, 3);

/* "`what` (line 7)" or "`what` (3 times, first on line 7)"; nothing if it never happened. */
void ws_log_warn_of(ws_log_diagnostics *diagnostics, ws_incidents incidents, const char *what);

/* The message follows the path and, unless it is 0, the line. */
void ws_log_set_error(ws_log_diagnostics *diagnostics, uint64_t line, const char *format, ...)
    WS_PRINTF(3, 4);
#define ws_log_refuse(...) (ws_log_set_error(__VA_ARGS__), ws_failed())

typedef struct ws_figure {
    char text[48];
} ws_figure;

/* A number for a message: whole if it is large, and to three digits if not. */
ws_figure ws_show_figure(double value);

/* Adds to a list of names for a message, which ends in "..." once it is long. */
void ws_list_name(ws_buffer *list, const char *name);
