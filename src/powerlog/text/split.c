#include "powerlog/text/split.h"

#include "powerlog/text/timestamp.h"

#include <string.h>

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

static const char *skip_blanks(const char *p, const char *end) {
    while (p < end && is_blank(*p))
        p++;
    return p;
}

const char *ws_closing_quote(const char *p, const char *end) {
    for (; p < end; p++)
        if (*p == '"' && (p + 1 == end || *++p != '"'))
            return *p == '"' ? p : p - 1;
    return NULL;
}

static size_t split_at(const ws_splitter *splitter, ws_cell line, ws_cell *cells) {
    const char separator = splitter->separator;
    size_t count = 0;
    const char *colon = splitter->prefixed ? memmem(line.start, ws_cell_size(line), ": ", 2) : NULL;
    if (colon) {
        cells[count++] = ws_cell_trim((ws_cell){line.start, colon});
        line.start = colon + 2;
    }
    for (const char *p = line.start; count <= WS_MOST_COLUMNS;) {
        while (p < line.end && *p == ' ')
            p++;
        const char *quote = p < line.end && *p == '"' ? ws_closing_quote(p + 1, line.end) : NULL;
        const char *end = quote ? quote : p;
        if (splitter->lists && p < line.end && *p == '[')
            while (end < line.end && *end != ']')
                end++;
        while (end < line.end && *end != separator)
            end++;
        cells[count++] = ws_cell_trim(quote ? (ws_cell){p + 1, quote} : (ws_cell){p, end});
        if (end == line.end)
            break;
        p = end + 1;
    }
    return count;
}

bool ws_is_unit(ws_cell word) {
    return word.start < word.end && !ws_is_digit(*word.start) &&
           ws_cell_among(word,
                         "w mw uw kw \xc2\xb5w watt watts milliwatts j mj uj kj joules wh mwh "
                         "kwh v mv % c \xc2\xb0\x63 \xb0\x63 mhz ghz kb mb gb kib mib gib mb/s "
                         "gb/s gt/s rpm");
}

/* Whether a word continues the cell before it, as in "8 W", "N/A Mb/s", "Power [W]", "GPU 1",
 * "0x74a1, 28851" and "0.3/ 192.0". */
static bool belongs_to(ws_cell cell, ws_cell word, bool first_cell) {
    if (cell.end[-1] == ',' || cell.end[-1] == '/')
        return true;
    if (!ws_cell_is_figure(cell))
        return (!ws_cell_is_missing(word) && ws_is_one_of(*word.start, "[(")) ||
               (ws_is_digit(*word.start) && word.start - cell.end == 1 &&
                ws_cell_among(cell,
                              first_cell ? "gpu gpu-i gpu-ci cpu switch" : "gpu gpu-i gpu-ci"));
    return word.start - cell.end == 1 && ws_is_unit(word) &&
           (ws_is_digit(cell.end[-1]) || ws_cell_is(cell, "n/a"));
}

static const char *word_end(const ws_splitter *splitter, const char *start, const char *end) {
    const char *p = start;
    while (p < end &&
           (!is_blank(*p) || (splitter->wide && *p == ' ' && p + 1 < end && !is_blank(p[1]))))
        p++;
    ws_timestamp stamp;
    const char *bare = start + (*start == '[');
    const char *stop =
        splitter->join_times ? ws_scan_timestamp((ws_cell){bare, end}, &stamp) : NULL;
    if (stop && bare > start && stop < end && *stop == ']')
        stop++;
    return stop && stop > p && (stop == end || is_blank(*stop)) ? stop : p;
}

static size_t split_at_blanks(const ws_splitter *splitter, ws_cell line, ws_cell *cells) {
    size_t count = 0;
    for (const char *p = line.start;
         count <= WS_MOST_COLUMNS && (p = skip_blanks(p, line.end)) < line.end;) {
        const char *quote = *p == '"' ? ws_closing_quote(p + 1, line.end) : NULL;
        ws_cell word = {p + (quote != NULL), quote ? quote : word_end(splitter, p, line.end)};
        p = word.end + (quote != NULL);
        if (ws_cell_is(word, "#"))
            continue;
        if (count && !quote && ws_cell_size(cells[count - 1]) &&
            (ws_cell_among(word, "am pm") || belongs_to(cells[count - 1], word, count == 1)))
            cells[count - 1].end = word.end;
        else
            cells[count++] = word;
    }
    return count;
}

size_t ws_split(const ws_splitter *splitter, ws_cell line, ws_cell *cells) {
    return splitter->separator ? split_at(splitter, line, cells)
                               : split_at_blanks(splitter, line, cells);
}

size_t ws_filled_cells(const ws_cell *cells, size_t count) {
    while (count && cells[count - 1].start == cells[count - 1].end)
        count--;
    return count;
}
