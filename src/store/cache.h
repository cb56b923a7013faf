/* A folder of the user's own, for what was worked out from large runs. Entries are named by a key.
 * Nothing here fails: an entry that is missing, damaged or from another build is not found, and one
 * that cannot be written is not kept. Any number of threads and processes may use it at once. */
#pragma once

#include "support/transfer.h"

/* A hash of this build's sources and compiler, from cmake/source_id.cmake. */
extern const uint64_t ws_source_id;

/* Zeroed is off. */
typedef struct ws_cache_options {
    const char *folder;
    uint64_t least_file_bytes; /* smaller files of a run are not worth an entry */
    uint64_t most_bytes;
    int64_t clock_tick; /* nanoseconds within which a file's times may not show a second change */
    uint64_t build;
} ws_cache_options;

enum { WS_CACHE_PATH_BYTES = 1024 };

/* As the environment asks. `folder` is space for the path. */
ws_cache_options ws_cache_default_options(char folder[WS_CACHE_PATH_BYTES]);

typedef struct ws_cache ws_cache;

/* Touches no file. NULL if the cache is off, or for want of memory. */
ws_cache *ws_cache_open(const ws_cache_options *options);
void ws_cache_close(ws_cache *cache);

/* Saves, or loads, the value that `function` transfers. */
void ws_cache_save(ws_cache *cache, uint64_t key, ws_transfer_function *function, void *value);

/* `value` must be zeroed. After false it is zeroed again. */
bool ws_cache_load(ws_cache *cache, uint64_t key, ws_transfer_function *function, void *value,
                   size_t size);

/* Call after saving. Deletes the entries that were used longest ago, if the folder is too large.
 * `cache` may be NULL. */
void ws_cache_trim(ws_cache *cache);

/* Mixes a word, or a string that may be NULL, into a key or a fingerprint. */
uint64_t ws_mix(uint64_t hash, uint64_t word);
uint64_t ws_mix_real(uint64_t hash, double value);
uint64_t ws_mix_text(uint64_t hash, const char *text);
