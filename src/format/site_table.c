#include "format/site_table.h"

#include "format/limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

bool ws_site_table_add(ws_site_table *table, const ws_site_record *site) {
    char key[2 * WS_MAX_NAME_BYTES + 80];
    snprintf(key, sizeof key, "%" PRIu64 " %d %" PRIu64 " %.*s\n%.*s", site->place,
             site->early != 0, site->line, WS_MAX_NAME_BYTES, site->function, WS_MAX_NAME_BYTES,
             site->file);
    uint32_t index = ws_names_find(&table->keys, key);
    if (index != WS_NO_NAME) {
        uint64_t *total = &table->records[index]->site.total;
        *total = WS_MIN(*total + site->total, WS_MAX_TIME - 1);
        return true;
    }
    size_t count = table->keys.count;
    if (count == WS_MAX_SITES)
        return true;
    ws_record *copy = ws_record_copy(&(ws_record){.kind = WS_RECORD_SITE, .site = *site});
    if (!copy || !WS_RESERVE(table->records, table->capacity, count + 1) ||
        ws_names_add(&table->keys, key) == WS_NO_NAME) {
        free(copy);
        return false;
    }
    table->records[count] = copy;
    return true;
}

void ws_site_table_put(const ws_site_table *table, ws_buffer *out) {
    for (size_t i = 0; i < table->keys.count; i++)
        ws_record_put(out, WS_RECORD_SITE, &table->records[i]->site);
}

void ws_site_table_free(ws_site_table *table) {
    for (size_t i = 0; i < table->keys.count; i++)
        free(table->records[i]);
    free(table->records);
    ws_names_free(&table->keys);
    *table = (ws_site_table){0};
}
