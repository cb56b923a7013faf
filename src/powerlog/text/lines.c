#include "powerlog/text/lines.h"

#include <string.h>

static bool give(ws_lines *lines, ws_cell text, bool ended) {
    if (ws_cell_size(text) >= 3 && memcmp(text.start, "\xef\xbb\xbf", 3) == 0)
        text.start += 3;
    if (!ws_cell_size(ws_cell_trim(text)))
        return true;
    lines->any_text = true;
    return lines->take(lines->context, &(ws_line){text, lines->count + 1, ended});
}

static bool give_unfinished(ws_lines *lines, bool ended) {
    size_t size = lines->unfinished.size;
    const char *start = (const char *)lines->unfinished.data;
    lines->unfinished.size = 0;
    return !size || give(lines, (ws_cell){start, start + size}, ended);
}

static const char *line_end(const char *p, const char *end) {
    while (p < end && ((unsigned char)*p > '\r' || (*p != '\n' && *p != '\r' && *p)))
        p++;
    return p;
}

static const char *skip_hole(ws_lines *lines, const char *start, const char *end) {
    const char *p = start;
    while (p < end && !*p)
        p++;
    if (lines->last || !lines->holes.count)
        ws_incident(&lines->holes, lines->count + 1);
    lines->hole_bytes += (uint64_t)(p - start);
    return p;
}

bool ws_lines_feed(ws_lines *lines, const char *start, const char *end) {
    while (start < end) {
        const char *stop = line_end(start, end);
        size_t size = (size_t)(stop - start);
        if (lines->unfinished.size + size > WS_LONGEST_LINE)
            return ws_log_refuse(lines->diagnostics, lines->count + 1,
                                 "the line is longer than the limit of 1 MiB");
        if (size)
            lines->last = stop[-1];
        bool in_pieces = stop == end || lines->unfinished.size;
        if (in_pieces)
            ws_buffer_append(&lines->unfinished, start, size);
        if (lines->unfinished.failed)
            return ws_fail_memory(lines->diagnostics->error);
        if (stop == end)
            break;
        if (!(in_pieces ? give_unfinished(lines, *stop)
                        : give(lines, (ws_cell){start, stop}, *stop)))
            return false;
        lines->count += *stop == '\r' || (*stop == '\n' && lines->last != '\r');
        start = *stop ? stop + 1 : skip_hole(lines, stop, end);
        lines->last = *stop;
    }
    return true;
}

bool ws_lines_finish(ws_lines *lines) {
    ws_log_warn_of(lines->diagnostics, lines->holes,
                   "a run of NUL bytes, as a crash leaves, was read as a line break");
    return give_unfinished(lines, false);
}
