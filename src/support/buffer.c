#include "support/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool ws_buffer_grow(ws_buffer *buffer, size_t extra) {
    if (buffer->failed || extra > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return false;
    }
    size_t capacity = WS_MAX(buffer->size + extra + 1, WS_MAX(buffer->capacity * 2, 64));
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void ws_buffer_append(ws_buffer *buffer, const void *bytes, size_t size) {
    if (size == 0 || !ws_buffer_reserve(buffer, size))
        return;
    memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
}

void ws_buffer_byte(ws_buffer *buffer, uint8_t byte) {
    if (ws_buffer_reserve(buffer, 1))
        buffer->data[buffer->size++] = byte;
}

void ws_buffer_text(ws_buffer *buffer, const char *text) {
    ws_buffer_append(buffer, text, strlen(text));
}

void ws_buffer_vprintf(ws_buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length >= 0 && ws_buffer_reserve(buffer, (size_t)length)) {
        vsnprintf((char *)buffer->data + buffer->size, (size_t)length + 1, format, again);
        buffer->size += (size_t)length;
    }
    va_end(again);
}

void ws_buffer_printf(ws_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ws_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

const char *ws_buffer_string(ws_buffer *buffer) {
    if (!ws_buffer_reserve(buffer, 0))
        return "";
    buffer->data[buffer->size] = 0;
    return (const char *)buffer->data;
}

char *ws_buffer_take(ws_buffer *buffer) {
    ws_buffer_string(buffer);
    if (buffer->failed) {
        ws_buffer_free(buffer);
        return NULL;
    }
    char *text = (char *)buffer->data;
    *buffer = (ws_buffer){0};
    return text;
}

void ws_buffer_truncate(ws_buffer *buffer, size_t size) {
    buffer->size = WS_MIN(size, buffer->size);
    buffer->failed = false;
}

void ws_buffer_free(ws_buffer *buffer) {
    free(buffer->data);
    *buffer = (ws_buffer){0};
}

bool ws_array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size) {
    size_t count = WS_MAX(wanted, WS_MAX(*capacity * 2, 4));
    if (count > SIZE_MAX / 2 / item_size)
        return false;
    char *items;
    memcpy(&items, items_pointer, sizeof items);
    items = realloc(items, count * item_size);
    if (!items)
        return false;
    memset(items + *capacity * item_size, 0, (count - *capacity) * item_size);
    memcpy(items_pointer, &items, sizeof items);
    *capacity = count;
    return true;
}
