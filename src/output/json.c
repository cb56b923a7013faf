#include "output/json.h"

#include "output/decimal.h"
#include "support/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put_string(ws_buffer *out, const char *text) {
    ws_buffer_byte(out, '"');
    while (*text) {
        const char *start = text;
        uint32_t character = ws_utf8_next(&text);
        /* Perfetto takes a quote after an escaped backslash to be escaped, and opens nothing. */
        bool by_number = ws_is_control(character) || character == WS_REPLACEMENT_CHARACTER ||
                         (character == '\\' && !*text);
        if (!by_number && (character == '"' || character == '\\'))
            ws_buffer_byte(out, '\\');
        if (by_number)
            ws_buffer_printf(out, "\\u%04" PRIx32, character);
        else
            ws_buffer_append(out, start, (size_t)(text - start));
    }
    ws_buffer_byte(out, '"');
}

static ws_buffer *begin_value(ws_json *json, const char *key) {
    if (json->after_value)
        ws_buffer_byte(json->out, ',');
    json->after_value = true;
    if (key) {
        put_string(json->out, key);
        ws_buffer_byte(json->out, ':');
    }
    return json->out;
}

static void begin_group(ws_json *json, const char *key, uint8_t bracket) {
    ws_buffer_byte(begin_value(json, key), bracket);
    json->after_value = false;
}

static void end_group(ws_json *json, uint8_t bracket) {
    ws_buffer_byte(json->out, bracket);
    json->after_value = true;
}

void ws_json_object(ws_json *json, const char *key) { begin_group(json, key, '{'); }
void ws_json_object_end(ws_json *json) { end_group(json, '}'); }
void ws_json_list(ws_json *json, const char *key) { begin_group(json, key, '['); }
void ws_json_list_end(ws_json *json) { end_group(json, ']'); }

void ws_json_null(ws_json *json, const char *key) {
    ws_buffer_text(begin_value(json, key), "null");
}

void ws_json_string(ws_json *json, const char *key, const char *text) {
    if (text)
        put_string(begin_value(json, key), text);
    else
        ws_json_null(json, key);
}

void ws_json_number(ws_json *json, const char *key, double value) {
    if (isfinite(value))
        ws_put_double(begin_value(json, key), value);
    else
        ws_json_null(json, key);
}

void ws_json_integer(ws_json *json, const char *key, int64_t value) {
    ws_put_integer(begin_value(json, key), value);
}

void ws_json_decimal(ws_json *json, const char *key, int64_t value, unsigned decimals) {
    ws_put_decimal(begin_value(json, key), value, decimals);
}

void ws_json_bool(ws_json *json, const char *key, bool value) {
    ws_buffer_text(begin_value(json, key), value ? "true" : "false");
}

void ws_json_raw(ws_json *json, const char *key, const char *text) {
    ws_buffer_text(begin_value(json, key), text);
}

void ws_json_value(ws_json *json, const char *key, ws_value value) {
    if (value.kind == WS_VALUE_ABSENT || value.kind == WS_VALUE_TEXT)
        ws_json_string(json, key, value.text);
    else if (value.text)
        ws_json_raw(json, key, value.text);
    else
        ws_json_number(json, key, value.number);
}
