/* A set of periods of time, which may be added in any order and may overlap. */
#pragma once

#include "support/buffer.h"

typedef struct ws_time_range {
    int64_t from;
    int64_t to;
} ws_time_range;

/* Zeroed is empty. Queries see only what was added before the last ws_time_set_settle. */
typedef struct ws_time_set {
    ws_time_range *items;
    size_t settled; /* the first items, which are in order and apart */
    size_t count;
    size_t capacity;
} ws_time_set;

/* False if out of memory. */
bool ws_time_set_add(ws_time_set *set, ws_time_range period);
void ws_time_set_settle(ws_time_set *set);
void ws_time_set_free(ws_time_set *set);

/* The first part of `within` that is not in the set. It is empty, at the end, if there is none. */
ws_time_range ws_time_set_first_gap(const ws_time_set *set, ws_time_range within);

double ws_time_set_seconds(const ws_time_set *set);
