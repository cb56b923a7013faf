/* Rewrites a channel's intervals, which may overlap or come in any order, as segments that follow
 * one another in time. */
#pragma once

#include "powerlog/integrate/spill.h"

typedef struct ws_overlap_rule {
    /* True for intervals of different runs, whose power adds up. False for windows on one device:
     * the outermost give the energy, and those inside them say when it was drawn. */
    bool add;
    int64_t slack; /* a shorter overlap is only rounding */
} ws_overlap_rule;

/* Reads `count` intervals of constant power from `chain` into memory, and appends the segments to
 * `out`. `*overlaps` is how many intervals overlapped an earlier one. False, with errno, if they
 * could not be read or held. */
bool ws_flatten_intervals(const ws_log *log, ws_chain chain, size_t count, ws_overlap_rule rule,
                          ws_chain_end *out, uint64_t *overlaps);
