/* The steps at which one process logged scalars, in memory that does not grow with its length. They
 * tell how many steps a run took that did not count them. */
#pragma once

#include "format/records.h"
#include "support/transfer.h"

/* Once a key has this many different strides, a new one counts as the nearest of them. */
enum { WS_MOST_STRIDES = 256 };

/* How far a key's step rose from one point to the next, and how often it did. */
typedef struct ws_stride {
    uint64_t length;
    uint64_t count;
} ws_stride;

typedef struct ws_key_steps {
    uint64_t points;
    int64_t latest;
    int64_t lowest;
    int64_t highest;
    ws_stride *strides; /* the shortest first */
    size_t stride_count;
    size_t stride_capacity;
} ws_key_steps;

/* Zeroed is empty. */
typedef struct ws_step_index {
    ws_key_steps *keys; /* by id */
    size_t key_capacity;
    ws_scalar_record first; /* in the file, if there are any takes */
    /* Points in a row with one step and different keys take that step once, as a mapping does. */
    uint64_t takes;
    uint64_t taken_sum; /* of their steps; it may wrap */
    int64_t latest;
    int64_t lowest;
    int64_t highest;
} ws_step_index;

/* False if out of memory. */
bool ws_step_index_add(ws_step_index *index, const ws_scalar_record *scalar);

/* Adds the plain scalars that come next in a payload. False if out of memory. */
bool ws_step_index_add_plain(ws_step_index *index, ws_cursor *payload);

/* Whether each step from the lowest to the highest was taken once, but for `lost` points. */
bool ws_step_index_is_consecutive(const ws_step_index *index, uint64_t lost);

/* 0 if the key's step never rose. */
double ws_median_stride(const ws_key_steps *key);

void ws_step_index_transfer(ws_transfer *transfer, ws_step_index *index);
