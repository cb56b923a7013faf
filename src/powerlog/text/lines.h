/* Cuts text into lines as it arrives. LF, CR, CRLF and a run of NULs each end one. */
#pragma once

#include "powerlog/diagnostics.h"
#include "powerlog/text/cell.h"

enum { WS_LONGEST_LINE = 1024 * 1024 };

typedef struct ws_line {
    ws_cell text;
    uint64_t number;
    bool ended; /* by a line end, not by NULs or the end of the file */
} ws_line;

typedef struct ws_lines {
    ws_log_diagnostics *diagnostics;
    bool (*take)(void *context, const ws_line *line); /* never given a blank line */
    void *context;
    uint64_t count; /* of line ends so far */
    ws_incidents holes;
    uint64_t hole_bytes;
    bool any_text;
    char last;
    ws_buffer unfinished;
} ws_lines;

bool ws_lines_feed(ws_lines *lines, const char *start, const char *end);
bool ws_lines_finish(ws_lines *lines);
