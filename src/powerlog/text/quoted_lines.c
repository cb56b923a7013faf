#include "powerlog/text/quoted_lines.h"

#include "powerlog/text/split.h"

#include <assert.h>

static const char separators[] = ",;\t|";

/* Whether a quote at the start of a cell is still open at the end of `text`. */
static bool leaves_quote_open(ws_cell text) {
    for (const char *p = text.start; (p = memchr(p, '"', (size_t)(text.end - p))); p++) {
        const char *before = p;
        while (before > text.start && before[-1] == ' ')
            before--;
        bool opens = before == text.start || ws_is_one_of(before[-1], separators);
        if (opens && !(p = ws_closing_quote(p + 1, text.end)))
            return true;
    }
    return false;
}

static ws_cell held_text(const ws_quoted_lines *lines, size_t first, size_t last) {
    const char *text = (const char *)lines->text.data;
    return (ws_cell){text + (first ? lines->ends[first - 1] + 1 : 0), text + lines->ends[last]};
}

static bool hold(ws_quoted_lines *lines, const ws_line *line) {
    assert(lines->held < WS_MOST_JOINED_LINES);
    if (!lines->held)
        ws_buffer_truncate(&lines->text, 0);
    ws_buffer_append(&lines->text, line->text.start, ws_cell_size(line->text));
    lines->ends[lines->held] = lines->text.size;
    lines->numbers[lines->held++] = line->number;
    ws_buffer_byte(&lines->text, ' ');
    return !lines->text.failed || ws_fail_memory(lines->diagnostics->error);
}

bool ws_quoted_lines_release(ws_quoted_lines *lines) {
    bool ok = true;
    for (size_t i = 0; ok && i < lines->held; i++)
        ok = lines->take(lines->context,
                         &(ws_line){held_text(lines, i, i), lines->numbers[i], true});
    lines->held = 0;
    return ok;
}

static bool take_first_line(ws_quoted_lines *lines, const ws_line *line) {
    return line->ended && leaves_quote_open(line->text) ? hold(lines, line)
                                                        : lines->take(lines->context, line);
}

bool ws_quoted_lines_take(void *context, const ws_line *line) {
    ws_quoted_lines *lines = context;
    if (!lines->held)
        return take_first_line(lines, line);
    const char *quote = ws_closing_quote(line->text.start, line->text.end);
    ws_cell rest = {quote ? quote + 1 : line->text.end, line->text.end};
    while (rest.start < rest.end && *rest.start == ' ')
        rest.start++;
    bool ends_cell = quote && (!ws_cell_size(rest) || ws_is_one_of(*rest.start, separators));
    bool complete = ends_cell && !leaves_quote_open(rest);
    bool has_room = lines->held < WS_MOST_JOINED_LINES &&
                    lines->text.size + ws_cell_size(line->text) <= WS_LONGEST_LINE;
    if (!has_room || (quote && !ends_cell) || (!complete && !line->ended))
        return ws_quoted_lines_release(lines) && take_first_line(lines, line);
    if (!hold(lines, line))
        return false;
    if (!complete)
        return true;
    ws_line row = {held_text(lines, 0, lines->held - 1), lines->numbers[0], line->ended};
    lines->held = 0;
    return lines->take(lines->context, &row);
}
