/* Joins the lines of a row that has a line break inside a quoted cell. A quote that nothing closes
 * soon is a stray one, and its lines are passed on one by one. */
#pragma once

#include "powerlog/text/lines.h"

enum { WS_MOST_JOINED_LINES = 256 };

typedef struct ws_quoted_lines {
    ws_log_diagnostics *diagnostics;
    bool (*take)(void *context, const ws_line *line);
    void *context;
    size_t held;    /* lines that wait for a closing quote */
    ws_buffer text; /* those lines, each followed by a space */
    size_t ends[WS_MOST_JOINED_LINES];
    uint64_t numbers[WS_MOST_JOINED_LINES];
} ws_quoted_lines;

/* `context` is a ws_quoted_lines, so that this can be the `take` of a ws_lines. */
bool ws_quoted_lines_take(void *context, const ws_line *line);

/* Passes on the held lines one by one. */
bool ws_quoted_lines_release(ws_quoted_lines *lines);
