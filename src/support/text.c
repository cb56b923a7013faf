#include "support/text.h"

#include <string.h>

uint32_t ws_utf8_next(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return WS_REPLACEMENT_CHARACTER;
    int more = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t character = bytes[0] & (0x3fU >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return WS_REPLACEMENT_CHARACTER;
        character = character << 6 | (bytes[i] & 0x3fU);
    }
    if (character < least[more] || character > 0x10ffff || (character & ~0x7ffU) == 0xd800)
        return WS_REPLACEMENT_CHARACTER;
    *text += more;
    return character;
}

size_t ws_utf8_fit(const char *text, size_t limit) {
    size_t length = strnlen(text, limit);
    while (length > 0 && ((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

bool ws_has_control(const char *text) {
    while (*text)
        if (ws_is_control(ws_utf8_next(&text)))
            return true;
    return false;
}

uint64_t ws_hash(const void *bytes, size_t size) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}
