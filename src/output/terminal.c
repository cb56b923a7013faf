#include "output/terminal.h"

#include "support/system.h"
#include "support/text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

ws_terminal ws_terminal_for(int descriptor, ws_buffer *out) {
    ws_terminal terminal = {.out = out};
    if (!isatty(descriptor))
        return terminal;
    const char *kind = ws_env("TERM");
    terminal.colour = !ws_env("NO_COLOR") && !(kind && strcmp(kind, "dumb") == 0);
    struct winsize size;
    if (ioctl(descriptor, TIOCGWINSZ, &size) == 0)
        terminal.width = size.ws_col;
    return terminal;
}

static bool reorders_text(uint32_t character) {
    return (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static void put_escaped(ws_buffer *out, const char *text) {
    while (*text) {
        const char *start = text;
        uint32_t character = ws_utf8_next(&text);
        if (ws_is_control(character))
            ws_buffer_printf(out, "\\x%02" PRIx32, character);
        else if (reorders_text(character))
            ws_buffer_printf(out, "\\u%04" PRIx32, character);
        else if (character == WS_REPLACEMENT_CHARACTER)
            ws_buffer_text(out, "\xef\xbf\xbd");
        else
            ws_buffer_append(out, start, (size_t)(text - start));
    }
}

void ws_terminal_put(ws_terminal *terminal, ws_style style, const char *text) {
    static const int codes[] = {[WS_BOLD] = 1,   [WS_DIM] = 2,     [WS_RED] = 31,
                                [WS_GREEN] = 32, [WS_YELLOW] = 33, [WS_CYAN] = 36};
    bool styled = terminal->colour && style != WS_PLAIN && *text;
    if (styled)
        ws_buffer_printf(terminal->out, "\x1b[%dm", codes[style]);
    put_escaped(terminal->out, text);
    if (styled)
        ws_buffer_text(terminal->out, "\x1b[0m");
}

void ws_terminal_printf(ws_terminal *terminal, ws_style style, const char *format, ...) {
    ws_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    ws_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    ws_terminal_put(terminal, style, ws_string_for(terminal->out, &text));
    ws_buffer_free(&text);
}

void ws_terminal_pad(ws_terminal *terminal, size_t columns) {
    ws_buffer_printf(terminal->out, "%*s", (int)columns, "");
}

void ws_terminal_line(ws_terminal *terminal) {
    ws_buffer *out = terminal->out;
    while (out->size > 0 && out->data[out->size - 1] == ' ')
        out->size--;
    ws_buffer_byte(out, '\n');
}

void ws_terminal_paragraph(ws_terminal *terminal, ws_style style, const char *label,
                           const char *text) {
    ws_terminal_put(terminal, style, label);
    size_t indent = ws_terminal_columns(label);
    size_t used = indent;
    ws_buffer word = {0};
    while (*text) {
        size_t length = strcspn(text, " ");
        length += strspn(text + length, " ");
        ws_buffer_truncate(&word, 0);
        ws_buffer_append(&word, text, length);
        text += length;
        size_t columns = ws_terminal_columns(ws_buffer_string(&word));
        if (terminal->width && used > indent && used + columns > terminal->width) {
            ws_terminal_line(terminal);
            ws_terminal_pad(terminal, indent);
            used = indent;
        }
        ws_terminal_put(terminal, WS_PLAIN, ws_string_for(terminal->out, &word));
        used += columns;
    }
    ws_buffer_free(&word);
    ws_terminal_line(terminal);
}

static locale_t utf8_locale;

static void load_utf8_locale(void) { utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL); }

static size_t character_columns(uint32_t character) {
    if (ws_is_control(character))
        return sizeof "\\x00" - 1;
    if (reorders_text(character))
        return sizeof "\\u0000" - 1;
    if (character < 0x300)
        return 1;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8_locale);
    locale_t before = uselocale(utf8_locale);
    int columns = wcwidth((wchar_t)character);
    uselocale(before);
    return columns < 0 ? 1 : (size_t)columns;
}

size_t ws_terminal_columns(const char *text) {
    size_t columns = 0;
    while (*text)
        columns += character_columns(ws_utf8_next(&text));
    return columns;
}

void ws_put_bar(ws_buffer *out, double fraction, size_t columns) {
    static const char *const cells[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    size_t eighths = (size_t)lround(fmin(fmax(fraction, 0), 1) * (double)columns * 8);
    for (size_t column = 0; column < columns; column++) {
        size_t filled = WS_MIN(eighths, 8);
        ws_buffer_text(out, cells[filled]);
        eighths -= filled;
    }
}
