#include "support/names.h"

#include "support/buffer.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

static uint32_t *slot_for(const ws_names *names, const char *text) {
    size_t mask = names->slot_count - 1;
    size_t index = ws_hash(text, strlen(text)) & mask;
    while (names->slots[index] && strcmp(names->texts[names->slots[index] - 1], text) != 0)
        index = (index + 1) & mask;
    return &names->slots[index];
}

uint32_t ws_names_find(const ws_names *names, const char *text) {
    return names->slots ? *slot_for(names, text) - 1 : WS_NO_NAME;
}

static bool rehash(ws_names *names) {
    size_t slot_count = WS_MAX(names->slot_count * 2, 16);
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(names->slots);
    names->slots = slots;
    names->slot_count = slot_count;
    for (size_t i = 0; i < names->count; i++)
        *slot_for(names, names->texts[i]) = (uint32_t)i + 1;
    return true;
}

uint32_t ws_names_add(ws_names *names, const char *text) {
    uint32_t known = ws_names_find(names, text);
    if (known != WS_NO_NAME)
        return known;
    if (!WS_RESERVE(names->texts, names->capacity, names->count + 1))
        return WS_NO_NAME;
    if (names->count * 2 >= names->slot_count && !rehash(names))
        return WS_NO_NAME;
    char *copy = strdup(text);
    if (!copy)
        return WS_NO_NAME;
    names->texts[names->count++] = copy;
    *slot_for(names, copy) = (uint32_t)names->count;
    return (uint32_t)names->count - 1;
}

bool ws_names_add_all(ws_names *names, const ws_names *more) {
    bool ok = true;
    for (size_t i = 0; ok && i < more->count; i++)
        ok = ws_names_add(names, more->texts[i]) != WS_NO_NAME;
    return ok;
}

bool ws_names_printf(ws_names *names, const char *format, ...) {
    ws_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    ws_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    bool ok = ws_names_add(names, ws_buffer_string(&text)) != WS_NO_NAME && !text.failed;
    ws_buffer_free(&text);
    return ok;
}

void ws_put_names(ws_buffer *out, const ws_names *names, size_t first, const char *separator) {
    for (size_t i = first; i < names->count; i++)
        ws_buffer_printf(out, "%s%s", i > first ? separator : "", names->texts[i]);
}

void ws_names_free(ws_names *names) {
    for (size_t i = 0; i < names->count; i++)
        free(names->texts[i]);
    free(names->texts);
    free(names->slots);
    *names = (ws_names){0};
}
