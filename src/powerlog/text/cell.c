#include "powerlog/text/cell.h"

#include "support/text.h"

#include <string.h>

enum { LONGEST_WORD = 24 };

ws_cell ws_cell_of(const char *text) { return (ws_cell){text, text + strlen(text)}; }

static bool is_no_break_space(const char *p) { return p[0] == '\xc2' && p[1] == '\xa0'; }

ws_cell ws_cell_trim(ws_cell cell) {
    while (cell.start < cell.end) {
        bool long_enough = ws_cell_size(cell) > 1;
        if (*cell.start == ' ' || *cell.start == '\t')
            cell.start++;
        else if (cell.end[-1] == ' ' || cell.end[-1] == '\t')
            cell.end--;
        else if (long_enough && is_no_break_space(cell.start))
            cell.start += 2;
        else if (long_enough && is_no_break_space(cell.end - 2))
            cell.end -= 2;
        else
            break;
    }
    return cell;
}

bool ws_cell_equal(ws_cell a, ws_cell b) {
    if (ws_cell_size(a) != ws_cell_size(b))
        return false;
    for (size_t i = 0; i < ws_cell_size(a); i++)
        if (ws_lower(a.start[i]) != ws_lower(b.start[i]))
            return false;
    return true;
}

bool ws_cell_is(ws_cell cell, const char *text) { return ws_cell_equal(cell, ws_cell_of(text)); }

bool ws_cell_among(ws_cell cell, const char *words) {
    char word[LONGEST_WORD + 1];
    size_t size = ws_cell_size(cell);
    if (!size || size > LONGEST_WORD || memchr(cell.start, ' ', size))
        return false;
    for (size_t i = 0; i < size; i++)
        word[i] = ws_lower(cell.start[i]);
    word[size] = '\0';
    for (const char *p = words; (p = strstr(p, word)); p++)
        if ((p == words || p[-1] == ' ') && (!p[size] || p[size] == ' '))
            return true;
    return false;
}

bool ws_cell_is_missing(ws_cell cell) {
    if (cell.start == cell.end)
        return true;
    if (ws_is_digit(*cell.start))
        return false;
    return (*cell.start == '[' && cell.end[-1] == ']' && ws_cell_size(cell) > 5) ||
           ws_cell_among(cell, "- -- n/a [n/a] #n/a na nan -nan inf null none error err! ?");
}

bool ws_cell_is_figure(ws_cell cell) {
    return ws_cell_is_missing(cell) || ws_is_digit(*cell.start) || ws_is_one_of(*cell.start, "+-.");
}

void ws_cell_copy(ws_cell cell, char *text, size_t size) {
    size_t length = 0;
    for (const char *p = cell.start; p != cell.end && length + 4 < size;) {
        char bytes[5] = {0};
        memcpy(bytes, p, cell.end - p < 4 ? (size_t)(cell.end - p) : 4);
        const char *next = bytes;
        if (ws_utf8_next(&next) == WS_REPLACEMENT_CHARACTER && next - bytes < 3) {
            text[length++] = (char)(0xc0 | (unsigned char)*p >> 6);
            text[length++] = (char)(0x80 | (*p++ & 0x3f));
        } else {
            do
                text[length++] = *p++;
            while (--next > bytes);
        }
    }
    text[length] = '\0';
}

bool ws_cell_is_bus_id(ws_cell cell) {
    return ws_cell_size(cell) >= 12 && cell.end[-2] == '.' && cell.end[-5] == ':' &&
           cell.end[-8] == ':' && memcmp(cell.start, "000", 3) == 0;
}
