#include "powerlog/text/labels.h"

#include "powerlog/text/number.h"
#include "powerlog/text/split.h"
#include "powerlog/text/timestamp.h"

#include <stdio.h>
#include <string.h>

enum { MOST_REPEATS = 64, LABEL_SIZE = WS_LONGEST_NAME + 16 };

static bool ends_token(char c) { return ws_is_one_of(c, " \t,;|=:\"'{}"); }

static const char *token_end(const char *p, const char *end) {
    const char *start = p;
    while (p < end && !ends_token(*p))
        p++;
    const size_t bus_and_device = sizeof ":3B:00.0" - 1;
    bool bus_id = (size_t)(end - p) >= bus_and_device &&
                  ws_cell_is_bus_id((ws_cell){start, p + bus_and_device});
    return bus_id ? p + bus_and_device : p;
}

/* Of "9667mW/9000mW" only the first part counts, as the second is an average or a limit. */
static bool take_value(ws_cell token, ws_cell *rest, ws_cell *value) {
    const char *slash = memchr(token.start, '/', ws_cell_size(token));
    *value = (ws_cell){token.start, slash ? slash : token.end};
    rest->start = token.end;
    ws_number number;
    if (!ws_scan_number(*value, '.', &number)) {
        *value = token;
        return ws_cell_among(token, "n/a [n/a] nan null none") || ws_cell_is_bus_id(token) ||
               (ws_cell_size(token) > 4 && memcmp(token.start, "GPU-", 4) == 0);
    }
    if (!slash && !ws_cell_size(number.suffix) && token.end < rest->end && *token.end == ' ') {
        ws_cell unit = {token.end + 1, token_end(token.end + 1, rest->end)};
        if (ws_is_unit(unit) && (unit.end == rest->end || !ws_is_one_of(*unit.end, ":=")))
            value->end = rest->start = unit.end;
    }
    return true;
}

static bool take_time(const char *start, bool line_start, ws_cell *rest, ws_cell *value) {
    ws_timestamp stamp;
    ws_number number;
    start += *start == '[';
    const char *end = ws_scan_timestamp((ws_cell){start, rest->end}, &stamp);
    if (!end || !stamp.has_clock) {
        for (end = start; end < rest->end && (ws_is_digit(*end) || *end == '.');)
            end++;
        if (!line_start || !ws_scan_number((ws_cell){start, end}, '.', &number) ||
            (!number.decimals && end - start < 10))
            return false;
    }
    *value = (ws_cell){start, end};
    rest->start = end + (end < rest->end && *end == ']');
    return true;
}

/* The 0 of "GPU 0: 51 W" belongs to the label. */
static bool continues_label(ws_cell token, ws_cell rest) {
    return rest.end - token.end > 1 && token.end[0] == ':' && token.end[1] == ' ';
}

/* The "61W /  70W" of nvidia-smi's screen has its label in a header far above. */
static bool is_draw_before_cap(ws_cell value, ws_cell rest) {
    return value.end[-1] == 'W' && ws_cell_size(rest) > 2 && memcmp(rest.start, " /", 2) == 0;
}

bool ws_next_pair(ws_cell *rest, bool line_start, ws_labelled_value *pair) {
    ws_cell phrase = {0};
    ws_cell word = {0};
    for (bool marked = false, apart = false; rest->start < rest->end;) {
        const char *p = rest->start;
        if (ends_token(*p)) {
            marked |= *p == ':' || *p == '=';
            apart |= ws_is_one_of(*p, ",;|{}");
            rest->start++;
            continue;
        }
        ws_cell token = {p, token_end(p, rest->end)};
        pair->marked = marked;
        pair->label = marked ? phrase : word;
        if (take_time(p, line_start, rest, &pair->value)) {
            if (!word.start || !(marked || ws_cell_among(word, "time timestamp _timestamp")))
                pair->label = ws_cell_of("time");
            return true;
        }
        bool in_label = word.start && !marked && continues_label(token, *rest);
        rest->start = token.end;
        /* A value with no label takes its unit along, which must not pass as the next one's label.
         */
        if (!in_label && (word.start || ws_is_digit(*p)) && take_value(token, rest, &pair->value) &&
            word.start) {
            if (!marked && ws_is_digit(word.end[-1]) && *word.start == 'P' &&
                is_draw_before_cap(pair->value, *rest))
                pair->label = ws_cell_of("power.draw");
            return true;
        }
        bool is_word =
            in_label ||
            ((ws_is_letter(*p) || *p == '_') && token.end[-1] != '/') || /* perf's events end so */
            (word.start && ws_is_one_of(*p, "[(") && !(token.end - p > 1 && ws_is_digit(p[1])));
        phrase = is_word ? (ws_cell){phrase.start && !apart ? phrase.start : p, token.end}
                         : (ws_cell){0};
        word = is_word ? token : (ws_cell){0};
        marked = apart = line_start = false;
    }
    return false;
}

/* The label's column: a repeat within one line is "watts 1", "watts 2" and so on. If it is new,
 * WS_NO_NAME, with its text in `label`. */
static uint32_t free_column(const ws_names *labels, ws_cell name, const ws_cell *cells,
                            char label[LABEL_SIZE]) {
    ws_cell_copy(name, label, WS_LONGEST_NAME);
    char *end = label;
    for (; *end; end++)
        *end = ws_lower(*end);
    uint32_t column = ws_names_find(labels, label);
    for (int repeat = 1; column != WS_NO_NAME && cells[column].start && repeat < MOST_REPEATS;
         repeat++) {
        snprintf(end, LABEL_SIZE - WS_LONGEST_NAME, " %d", repeat);
        column = ws_names_find(labels, label);
    }
    return column;
}

bool ws_learn_labels(ws_names *labels, ws_pair_reader *next_pair, ws_cell line, ws_cell *cells,
                     ws_label_use *uses) {
    memset(cells, 0, labels->count * sizeof *cells);
    ws_labelled_value pair;
    for (bool first = true; next_pair(&line, first, &pair); first = false) {
        char label[LABEL_SIZE];
        uint32_t column = free_column(labels, pair.label, cells, label);
        if (column == WS_NO_NAME && labels->count == WS_MOST_COLUMNS)
            continue;
        if (column == WS_NO_NAME) {
            size_t size = strlen(label);
            if ((column = ws_names_add(labels, label)) == WS_NO_NAME)
                return false;
            ws_cell_copy(pair.label, label, WS_LONGEST_NAME);
            uses[column] =
                (ws_label_use){.spelling = strlen(label) == size ? pair.label : (ws_cell){0}};
        }
        ws_timestamp stamp;
        uses[column].marked |= pair.marked && !ws_parse_timestamp(pair.value, &stamp);
        cells[column] = pair.value;
    }
    return true;
}

size_t ws_labelled_cells(const ws_names *labels, ws_pair_reader *next_pair, ws_cell line,
                         ws_cell *cells) {
    memset(cells, 0, labels->count * sizeof *cells);
    size_t count = 0;
    ws_labelled_value pair;
    for (bool first = true; next_pair(&line, first, &pair); first = false) {
        char label[LABEL_SIZE];
        uint32_t column = free_column(labels, pair.label, cells, label);
        if (column != WS_NO_NAME) {
            cells[column] = pair.value;
            count = labels->count;
        }
    }
    return count;
}
