/* Text for a terminal. Whatever comes from users is shown, never obeyed. */
#pragma once

#include "support/buffer.h"

typedef enum ws_style { WS_PLAIN, WS_BOLD, WS_DIM, WS_RED, WS_GREEN, WS_YELLOW, WS_CYAN } ws_style;

typedef struct ws_terminal {
    ws_buffer *out;
    bool colour;
    size_t width; /* columns; 0 for no limit */
} ws_terminal;

/* For text bound for `descriptor`: colour and a width only on a terminal, and by NO_COLOR. */
ws_terminal ws_terminal_for(int descriptor, ws_buffer *out);

/* Control characters, line breaks too, come out as escapes such as \x1b. */
void ws_terminal_put(ws_terminal *terminal, ws_style style, const char *text);
void ws_terminal_printf(ws_terminal *terminal, ws_style style, const char *format, ...)
    WS_PRINTF(3, 4);
void ws_terminal_pad(ws_terminal *terminal, size_t columns);
void ws_terminal_line(ws_terminal *terminal);

/* Whole lines: `label` in its style, then `text` wrapped to the width and indented under itself. */
void ws_terminal_paragraph(ws_terminal *terminal, ws_style style, const char *label,
                           const char *text);

/* The columns that ws_terminal_put would fill. */
size_t ws_terminal_columns(const char *text);

/* Appends a bar of `columns` cells, filled to `fraction` in eighths of a cell. */
void ws_put_bar(ws_buffer *out, double fraction, size_t columns);

/* The string in `text`, which is bound for `out`. If memory ran out for the one, the other fails
 * too, rather than lack some words. */
static inline const char *ws_string_for(ws_buffer *out, ws_buffer *text) {
    const char *string = ws_buffer_string(text);
    out->failed |= text->failed;
    return string;
}
