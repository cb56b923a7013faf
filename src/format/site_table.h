/* Site records, summed so that each line of code has one for each place. */
#pragma once

#include "format/records.h"
#include "support/names.h"

/* Zeroed is empty. It has `keys.count` records, which own their strings. */
typedef struct ws_site_table {
    ws_names keys;
    ws_record **records;
    size_t capacity;
} ws_site_table;

/* A new site past WS_MAX_SITES is left out. False if out of memory. */
bool ws_site_table_add(ws_site_table *table, const ws_site_record *site);

/* Appends the records as a frame holds them. */
void ws_site_table_put(const ws_site_table *table, ws_buffer *out);

void ws_site_table_free(ws_site_table *table);
