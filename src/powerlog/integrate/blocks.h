/* Gives a log's blocks in order, after the fast path has been over them. For a large file, other
 * threads read and parse ahead. */
#pragma once

#include "powerlog/integrate/fast.h"

#include <pthread.h>

enum { WS_MOST_HELPERS = 3, WS_BLOCK_SLOTS = 2 * WS_MOST_HELPERS + 3 };

typedef struct ws_log_block {
    char *text;
    ssize_t size; /* 0 at the end, -1 after a failure */
    int failure_errno;
    ws_fast_row *rows;
    size_t row_count; /* 0 if the fast path has not been over it */
    bool ready;
} ws_log_block;

/* Start as `{.source = &source}`. */
typedef struct ws_log_blocks {
    ws_log_source *source;
    const ws_fast_plan *plan;
    ws_log_block slots[WS_BLOCK_SLOTS];
    pthread_t helpers[WS_MOST_HELPERS];
    size_t helper_count;
    size_t slot_count; /* kept small, so that blocks stay in the CPU cache */
    bool ahead;        /* helper threads are reading; `lock` guards the fields below */
    bool plain;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t claimed;
    uint64_t given;
    uint64_t released;
    bool reading;
    bool ended;
} ws_log_blocks;

/* Later blocks go through the fast path. False if out of memory. */
bool ws_log_blocks_speed_up(ws_log_blocks *blocks, const ws_fast_plan *plan);

/* Valid until the next call. NULL if out of memory. */
const ws_log_block *ws_log_blocks_next(ws_log_blocks *blocks);

/* How much of the file has been given. */
uint64_t ws_log_blocks_position(const ws_log_blocks *blocks);
void ws_log_blocks_free(ws_log_blocks *blocks);
