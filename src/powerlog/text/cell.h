/* A piece of a log's text. Nothing here depends on the locale. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* `start` is NULL where a row has no such cell at all. */
typedef struct ws_cell {
    const char *start;
    const char *end;
} ws_cell;

static inline bool ws_is_digit(char c) { return (unsigned char)(c - '0') < 10; }
static inline bool ws_is_letter(char c) { return (unsigned char)((c | 0x20) - 'a') < 26; }
static inline bool ws_is_one_of(char c, const char *set) { return c && strchr(set, c); }
static inline char ws_lower(char c) { return (char)(ws_is_letter(c) ? c | 0x20 : c); }
static inline size_t ws_cell_size(ws_cell cell) { return (size_t)(cell.end - cell.start); }

ws_cell ws_cell_of(const char *text);

/* Less the spaces, tabs and no-break spaces at both ends. */
ws_cell ws_cell_trim(ws_cell cell);

/* These three ignore letter case. `words` is in lower case, with a space between its words. */
bool ws_cell_equal(ws_cell a, ws_cell b);
bool ws_cell_is(ws_cell cell, const char *text);
bool ws_cell_among(ws_cell cell, const char *words);

/* Empty, or a way of saying that there is no value: "N/A", "-", "[Not Supported]". */
bool ws_cell_is_missing(ws_cell cell);

/* Starts as a number or a time does, or is missing; so not a word. */
bool ws_cell_is_figure(ws_cell cell);

/* A PCI address, such as 00000000:3B:00.0, whose end would pass as a time. */
bool ws_cell_is_bus_id(ws_cell cell);

/* Writes the cell as UTF-8, cut to fit. What is not UTF-8 already is taken as Latin-1. */
void ws_cell_copy(ws_cell cell, char *text, size_t size);
