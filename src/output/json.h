/* Writes JSON that is valid whatever the text, the numbers or the locale. */
#pragma once

#include "support/config.h"

/* Start as `{.out = &buffer}`. `key` is NULL for the top value and for a list's items. */
typedef struct ws_json {
    ws_buffer *out;
    bool after_value;
} ws_json;

void ws_json_object(ws_json *json, const char *key);
void ws_json_object_end(ws_json *json);
void ws_json_list(ws_json *json, const char *key);
void ws_json_list_end(ws_json *json);

/* NULL, NAN and the infinities are null. */
void ws_json_string(ws_json *json, const char *key, const char *text);
void ws_json_number(ws_json *json, const char *key, double value);
void ws_json_integer(ws_json *json, const char *key, int64_t value);
/* `value` over 10^`decimals`, as ws_put_decimal writes it. */
void ws_json_decimal(ws_json *json, const char *key, int64_t value, unsigned decimals);
void ws_json_bool(ws_json *json, const char *key, bool value);
void ws_json_null(ws_json *json, const char *key);

/* `text` must be valid JSON. */
void ws_json_raw(ws_json *json, const char *key, const char *text);
/* An absent value is null. */
void ws_json_value(ws_json *json, const char *key, ws_value value);
