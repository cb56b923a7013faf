/* Growable bytes and arrays. */
#pragma once

#include "support/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Where a loop over an array ends. An empty array may be NULL, to which C11 lets nothing be added,
 * not even 0. */
#define WS_END(items, count) ((count) ? (items) + (count) : (items))
#define WS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define WS_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define WS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define WS_INLINE static inline __attribute__((always_inline))

/* Zeroed is empty. A failed allocation sets `failed` and turns later appends into no-ops, so a
 * writer checks once, at its end. */
typedef struct ws_buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
} ws_buffer;

bool ws_buffer_grow(ws_buffer *buffer, size_t extra);

/* Makes room for `extra` bytes past `size`. */
static inline bool ws_buffer_reserve(ws_buffer *buffer, size_t extra) {
    return WS_LIKELY(!buffer->failed && buffer->capacity - buffer->size > extra) ||
           ws_buffer_grow(buffer, extra);
}

void ws_buffer_append(ws_buffer *buffer, const void *bytes, size_t size);
void ws_buffer_byte(ws_buffer *buffer, uint8_t byte);
void ws_buffer_text(ws_buffer *buffer, const char *text);
void ws_buffer_printf(ws_buffer *buffer, const char *format, ...) WS_PRINTF(2, 3);
void ws_buffer_vprintf(ws_buffer *buffer, const char *format, va_list arguments) WS_PRINTF(2, 0);

/* The content with a NUL after it; "" if the buffer failed. */
const char *ws_buffer_string(ws_buffer *buffer);

/* Hands over the content as a string to free, or NULL if the buffer failed. Leaves it empty. */
char *ws_buffer_take(ws_buffer *buffer);

/* Cuts back to `size` bytes, and forgets a failure. */
void ws_buffer_truncate(ws_buffer *buffer, size_t size);
void ws_buffer_free(ws_buffer *buffer);

bool ws_array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

/* Makes `items` hold at least `wanted` elements, the new ones zeroed. False leaves it as it was. */
#define WS_RESERVE(items, capacity, wanted) \
    ((size_t)(wanted) <= (capacity) || \
     ws_array_grow(&(items), &(capacity), (wanted), sizeof(__typeof__(*(items)))))
