/* Keeps the index of a large file in the cache, so that the next reader scans only what is new. */
#pragma once

#include "reader/file_index.h"
#include "store/cache.h"

/* Does what ws_file_scan does, for a file that has not been scanned yet. `cache` may be NULL. */
bool ws_file_scan_cached(ws_file *file, bool index_spans, ws_cache *cache,
                         const ws_cache_options *options, wattspan_error *error);

/* What an entry is about. */
typedef enum ws_entry_kind { WS_ENTRY_OUTLINE, WS_ENTRY_INDEX, WS_ENTRY_SUMMARY } ws_entry_kind;

uint64_t ws_entry_key(const ws_file_identity *identity, ws_entry_kind kind);
