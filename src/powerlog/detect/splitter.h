/* Finds the separator, and the line that is the header. */
#pragma once

#include "powerlog/detect/sniffer.h"

typedef struct ws_line_shape {
    size_t count;
    size_t filled;
    size_t digits; /* in the cells that are numbers or times */
    bool data;     /* has a number */
    bool titles;   /* could be a header: words, and no number but perhaps a time in front */
    bool labelled; /* has a cell such as "Power:" */
} ws_line_shape;

/* How well one splitter explains the head. */
typedef struct ws_attempt {
    const ws_splitter *splitter;
    ws_line_shape *shapes;
    size_t data_lines;
    size_t usual_count;
    size_t header; /* a line of the head, or WS_NO_COLUMN */
    bool header_reads;
    size_t fitting; /* data lines as wide as the header */
    size_t digits;
} ws_attempt;

ws_line_shape ws_shape_of(const ws_cell *cells, size_t count);

/* Judges by the head's first `lines`. `shapes` has room for twice as many. */
ws_attempt ws_find_splitter(const ws_sniffer *sniffer, ws_line_shape *shapes, size_t lines);
