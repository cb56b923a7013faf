#include "output/values.h"

#include <string.h>

enum { BRIEF_BYTES = 24 };

void ws_put_value(ws_buffer *out, ws_value value, bool brief) {
    if (value.kind == WS_VALUE_ABSENT) {
        ws_buffer_text(out, "-");
    } else if (!value.text) {
        ws_buffer_printf(out, "%.6g", value.number);
    } else if (brief && strlen(value.text) > BRIEF_BYTES) {
        const char *end = value.text + strlen(value.text) - (BRIEF_BYTES - 1);
        while ((*end & 0xc0) == 0x80)
            end++;
        ws_buffer_printf(out, "…%s", end);
    } else {
        ws_buffer_text(out, value.text);
    }
}

void ws_table_value(ws_table *table, ws_style style, ws_value value, bool brief) {
    ws_buffer text = {0};
    ws_put_value(&text, value, brief);
    ws_table_cell(table, style, ws_string_for(&table->cells, &text));
    ws_buffer_free(&text);
}
