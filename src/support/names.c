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

void ws_names_free(ws_names *names) {
    for (size_t i = 0; i < names->count; i++)
        free(names->texts[i]);
    free(names->texts);
    free(names->slots);
    *names = (ws_names){0};
}
