/* A run's config, which is stored as JSON, as a flat list of keys and values. */
#pragma once

#include "support/buffer.h"
#include "support/names.h"

typedef enum ws_value_kind {
    WS_VALUE_ABSENT,
    WS_VALUE_NUMBER,
    WS_VALUE_TEXT,
    WS_VALUE_OTHER /* true, false, null, a list or an empty object */
} ws_value_kind;

/* Zeroed is absent. */
typedef struct ws_value {
    ws_value_kind kind;
    /* A string without its quotes and escapes, or else valid JSON. NULL for a number that was not
     * read from text. */
    const char *text;
    double number;
} ws_value;

/* Zeroed is empty. Its texts last until it is freed. */
typedef struct ws_config {
    ws_names keys;    /* in the order given; those of nested objects are joined by dots */
    ws_value *values; /* numbered as the keys are */
    size_t capacity;
    ws_names texts;
    char *json; /* the whole, nested as it was and valid; NULL if there is none */
} ws_config;

/* Text that is not a JSON object gives an empty config. NaN and Infinity, which Python writes, are
 * read as strings. False if out of memory; free the config even then. */
bool ws_config_parse(ws_config *config, const char *json);
void ws_config_free(ws_config *config);

/* Copies the key and the value's text. False if out of memory. */
bool ws_config_set(ws_config *config, const char *key, ws_value value);
ws_value ws_config_get(const ws_config *config, const char *key);

/* Adds to `keys` those whose values are not equal in all the configs, or that only some have. False
 * if out of memory. */
bool ws_config_differences(const ws_config *const *configs, size_t count, ws_names *keys);

/* A total order, in which 1 equals 1.0: absent, numbers, strings, the rest. */
int ws_value_compare(ws_value a, ws_value b);

/* A number if the whole of `text` is one, in any locale; else a string. It points to `text`. */
ws_value ws_value_parse(const char *text);
