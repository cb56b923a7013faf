#include "output/csv.h"

#include "support/text.h"

#include <string.h>

/* Importers may trim white space first, and East Asian spreadsheets take the full-width signs. */
static bool reads_as_formula(const char *text) {
    static const uint32_t signs[] = {'=', '+', '-', '@', 0xff1d, 0xff0b, 0xff0d, 0xff20};
    if (*text == '\t' || *text == '\r')
        return true;
    text += strspn(text, " \t\r\n");
    uint32_t first = *text ? ws_utf8_next(&text) : 0;
    for (size_t i = 0; i < WS_COUNT(signs); i++)
        if (first == signs[i])
            return true;
    return false;
}

void ws_csv_text(ws_buffer *out, const char *text) {
    if (!text)
        return;
    ws_buffer_text(out, reads_as_formula(text) ? "\"'" : "\"");
    const char *unwritten = text;
    while (*text) {
        const char *start = text;
        uint32_t character = ws_utf8_next(&text);
        if (character != '"' && character != WS_REPLACEMENT_CHARACTER)
            continue;
        ws_buffer_append(out, unwritten, (size_t)(start - unwritten));
        ws_buffer_text(out, character == '"' ? "\"\"" : "\xef\xbf\xbd");
        unwritten = text;
    }
    ws_buffer_text(out, unwritten);
    ws_buffer_byte(out, '"');
}
