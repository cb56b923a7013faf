#include "support/transfer.h"

#include <stdlib.h>

void ws_transfer_bytes(ws_transfer *transfer, void *bytes, size_t size) {
    if (transfer->mode == WS_TRANSFER_SAVE)
        ws_buffer_append(&transfer->out, bytes, size);
    if (transfer->mode != WS_TRANSFER_LOAD)
        return;
    const uint8_t *saved = ws_cursor_take(&transfer->in, size);
    if (transfer->in.failed)
        memset(bytes, 0, size);
    else
        memcpy(bytes, saved, size);
}

static char *load_items(ws_transfer *transfer, size_t count, size_t item_size) {
    if (count == 0)
        return NULL;
    bool present = !transfer->in.failed && count <= ws_cursor_left(&transfer->in) / item_size;
    char *items = present ? malloc(count * item_size) : NULL;
    if (items)
        ws_transfer_bytes(transfer, items, count * item_size);
    else
        transfer->in.failed = true;
    return items;
}

void ws_transfer_array(ws_transfer *transfer, void *items_pointer, size_t *count, size_t *capacity,
                       size_t item_size, ws_transfer_function *each) {
    char *items;
    memcpy(&items, items_pointer, sizeof items);
    if (transfer->mode == WS_TRANSFER_LOAD) {
        items = load_items(transfer, *count, item_size);
        *capacity = *count = items ? *count : 0;
    } else {
        ws_transfer_bytes(transfer, items, *count * item_size);
    }
    /* Also after a failure, as the items hold the pointers of the process that saved them. */
    for (size_t i = 0; each && i < *count; i++)
        each(transfer, items + i * item_size);
    if (transfer->mode == WS_TRANSFER_FREE) {
        free(items);
        items = NULL;
        *capacity = *count = 0;
    }
    memcpy(items_pointer, &items, sizeof items);
}

void ws_transfer_block(ws_transfer *transfer, void *block_pointer, size_t size,
                       ws_transfer_function *each) {
    void *block;
    memcpy(&block, block_pointer, sizeof block);
    size_t count = block != NULL;
    ws_transfer_array(transfer, block_pointer, &count, &count, size, each);
}

void ws_transfer_text(ws_transfer *transfer, void *text_pointer) {
    char **text = text_pointer;
    if (!*text)
        return;
    size_t size = transfer->mode == WS_TRANSFER_SAVE ? strlen(*text) + 1 : 0;
    WS_TRANSFER(transfer, size);
    WS_TRANSFER_ARRAY(transfer, *text, size, size, NULL);
}

void ws_transfer_names(ws_transfer *transfer, void *names) {
    ws_names *set = names;
    WS_TRANSFER_ARRAY(transfer, set->texts, set->count, set->capacity, ws_transfer_text);
    WS_TRANSFER_ARRAY(transfer, set->slots, set->slot_count, set->slot_count, NULL);
}

void ws_transfer_histogram(ws_transfer *transfer, void *histogram) {
    uint64_t **rows = ((ws_histogram *)histogram)->rows;
    for (size_t row = 0; row < WS_HISTOGRAM_ROWS; row++)
        ws_transfer_block(transfer, &rows[row], WS_HISTOGRAM_ROW * sizeof **rows, NULL);
}
