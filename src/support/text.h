/* UTF-8 and hashing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WS_REPLACEMENT_CHARACTER = 0xfffd };

/* Decodes one character of a NUL-terminated string and moves past it. A byte that is not valid
 * UTF-8 gives WS_REPLACEMENT_CHARACTER. */
uint32_t ws_utf8_next(const char **text);

/* The longest length up to `limit` that cuts no character in two. */
size_t ws_utf8_fit(const char *text, size_t limit);

static inline bool ws_is_control(uint32_t character) {
    return character < 0x20 || (character >= 0x7f && character < 0xa0);
}

bool ws_has_control(const char *text);

/* FNV-1a. Run ids derive from it, so it never changes. */
uint64_t ws_hash(const void *bytes, size_t size);
