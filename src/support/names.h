/* A set of strings, numbered from 0 in the order they were added. */
#pragma once

#include "support/buffer.h"

#define WS_NO_NAME UINT32_MAX

/* Zeroed is empty. A string's address never changes. */
typedef struct ws_names {
    char **texts;
    size_t count;
    size_t capacity;
    uint32_t *slots; /* number + 1, by hash */
    size_t slot_count;
} ws_names;

/* The string's number, or WS_NO_NAME. */
uint32_t ws_names_find(const ws_names *names, const char *text);

/* The string's number, adding a copy if it is new. WS_NO_NAME if out of memory. */
uint32_t ws_names_add(ws_names *names, const char *text);

/* These two are false if out of memory. */
bool ws_names_add_all(ws_names *names, const ws_names *more);
bool ws_names_printf(ws_names *names, const char *format, ...) WS_PRINTF(2, 3);

/* Appends the strings from number `first` on, with `separator` between them. */
void ws_put_names(ws_buffer *out, const ws_names *names, size_t first, const char *separator);

void ws_names_free(ws_names *names);
