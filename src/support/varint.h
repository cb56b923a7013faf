/* Prefix varints: the trailing zeros of the first byte give the length, so that one load and no
 * loop reads a value. docs/format.md has the layout. */
#pragma once

#include "support/buffer.h"

#include <assert.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wattspan needs a little-endian CPU");

enum { WS_VARINT_MAX = 9 };

/* May write all WS_VARINT_MAX bytes. Returns the end of the value. */
static inline uint8_t *ws_varint_put(uint8_t *out, uint64_t value) {
    if (WS_UNLIKELY(value >> 56)) {
        out[0] = 0;
        memcpy(out + 1, &value, 8);
        return out + 9;
    }
    unsigned top_bit = 63U - (unsigned)__builtin_clzll(value | 1);
    unsigned more = (top_bit * 37) >> 8; /* top_bit / 7 */
    uint64_t word = (value * 2 + 1) << more;
    memcpy(out, &word, 8);
    return out + more + 1;
}

/* The value of up to eight bytes at the start of `word`. */
WS_INLINE uint64_t ws_varint_in(uint64_t word, uint64_t length) {
    return word >> length & ((UINT64_C(1) << 7 * length) - 1);
}

/* May read all WS_VARINT_MAX bytes. */
WS_INLINE uint64_t ws_varint_get(const uint8_t **at) {
    assert(*at);
    uint64_t word;
    memcpy(&word, *at, 8);
    if (WS_UNLIKELY((word & 0xff) == 0)) {
        memcpy(&word, *at + 1, 8);
        *at += 9;
        return word;
    }
    uint64_t length = (uint64_t)__builtin_ctzll(word) + 1;
    *at += length;
    return ws_varint_in(word, length);
}

static inline uint64_t ws_zigzag(int64_t value) {
    return ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t ws_unzigzag(uint64_t value) {
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

static inline void ws_buffer_varint(ws_buffer *buffer, uint64_t value) {
    if (ws_buffer_reserve(buffer, WS_VARINT_MAX))
        buffer->size = (size_t)(ws_varint_put(buffer->data + buffer->size, value) - buffer->data);
}

/* Bytes being decoded. A read past the end sets `failed` and gives 0. */
typedef struct ws_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
} ws_cursor;

static inline size_t ws_cursor_left(const ws_cursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *ws_cursor_take(ws_cursor *cursor, uint64_t size) {
    if (size > ws_cursor_left(cursor)) {
        cursor->at = cursor->end;
        cursor->failed = true;
        return NULL;
    }
    cursor->at += size;
    return cursor->at - size;
}

/* Fewer than nine bytes as a word. It is out of line, and takes no cursor, so that the callers of
 * the function below stay small and keep their cursors in registers. */
__attribute__((noinline, pure, unused)) static uint64_t ws_last_bytes(const uint8_t *at,
                                                                      size_t size) {
    uint64_t word = 0;
    while (size)
        word = word << 8 | at[--size];
    return word;
}

WS_INLINE uint64_t ws_cursor_varint(ws_cursor *cursor) {
    if (WS_LIKELY(ws_cursor_left(cursor) >= WS_VARINT_MAX))
        return ws_varint_get(&cursor->at);
    uint64_t word = ws_last_bytes(cursor->at, ws_cursor_left(cursor));
    uint64_t length = (uint64_t)__builtin_ctzll(word | 1 << 8) + 1;
    return ws_cursor_take(cursor, length) ? ws_varint_in(word, length) : 0;
}

/* The same, for a value that mostly takes one byte. */
WS_INLINE uint64_t ws_cursor_small_varint(ws_cursor *cursor) {
    if (WS_LIKELY(cursor->at < cursor->end && *cursor->at & 1))
        return *cursor->at++ >> 1;
    return ws_cursor_varint(cursor);
}
