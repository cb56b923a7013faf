/* Saves a tree of plain structs as bytes, loads it again, or frees it. One function for each type
 * does all three, by naming the pointers that the type owns:
 *
 *     void ws_series_transfer(ws_transfer *transfer, ws_series *series) {
 *         WS_TRANSFER_ARRAY(transfer, series->bins, series->count, series->capacity, NULL);
 *     }
 *
 * A struct's own bytes are copied by whatever holds it, so a new plain field needs no code. A
 * pointer that is only borrowed must be set again after a load. The bytes suit only the build that
 * wrote them. */
#pragma once

#include "support/histogram.h"
#include "support/names.h"
#include "support/varint.h"

typedef enum ws_transfer_mode {
    WS_TRANSFER_FREE,
    WS_TRANSFER_SAVE,
    WS_TRANSFER_LOAD
} ws_transfer_mode;

/* Zeroed frees. A failed load sets `in.failed`, and leaves a value that may only be freed. */
typedef struct ws_transfer {
    ws_transfer_mode mode;
    ws_buffer out;
    ws_cursor in;
} ws_transfer;

#define WS_FREEING (&(ws_transfer){0})

/* Transfers what `item` owns. */
typedef void ws_transfer_function(ws_transfer *transfer, void *item);

/* The bytes of a value that nothing else holds. */
void ws_transfer_bytes(ws_transfer *transfer, void *bytes, size_t size);
#define WS_TRANSFER(transfer, value) ws_transfer_bytes(transfer, &(value), sizeof(value))

void ws_transfer_array(ws_transfer *transfer, void *items_pointer, size_t *count, size_t *capacity,
                       size_t item_size, ws_transfer_function *each);

/* `each` is NULL for items that own nothing. `count` and `capacity` may be the same variable. */
#define WS_TRANSFER_ARRAY(transfer, items, count, capacity, each) \
    ws_transfer_array(transfer, &(items), &(count), &(capacity), sizeof(__typeof__(*(items))), each)

void ws_transfer_block(ws_transfer *transfer, void *block_pointer, size_t size,
                       ws_transfer_function *each);

/* A pointer to one item, or NULL. */
#define WS_TRANSFER_POINTER(transfer, pointer, each) \
    ws_transfer_block(transfer, &(pointer), sizeof(__typeof__(*(pointer))), each)

/* These take a `char **` (the string may be NULL), a `ws_names *` and a `ws_histogram *`. */
void ws_transfer_text(ws_transfer *transfer, void *text_pointer);
void ws_transfer_names(ws_transfer *transfer, void *names);
void ws_transfer_histogram(ws_transfer *transfer, void *histogram);
