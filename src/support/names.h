/* A set of strings, numbered from 0 in the order they were added. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

void ws_names_free(ws_names *names);
