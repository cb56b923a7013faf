#include "record/chunks.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { POOLED = 384, MOST_BORROWED = 8192 }; /* 6 MiB and 128 MiB */

/* Pages are touched only when used, and the chunk freed last is taken first. */
static _Alignas(64) ws_chunk pool[POOLED];
static atomic_uint ever_used;
static atomic_uint borrowed;

/* A stack of chunk numbers, from 1. The high half of its top counts pushes, against ABA. */
static _Atomic uint64_t free_top;
static _Atomic uint32_t free_below[POOLED + 1];

static uint64_t with_number(uint64_t top, uint32_t number) { return top >> 32 << 32 | number; }

ws_chunk *ws_chunk_take(void) {
    for (uint64_t top = atomic_load(&free_top); (uint32_t)top != 0;) {
        uint32_t number = (uint32_t)top;
        if (atomic_compare_exchange_weak(&free_top, &top, with_number(top, free_below[number])))
            return &pool[number - 1];
    }
    for (unsigned used = atomic_load(&ever_used); used < POOLED;)
        if (atomic_compare_exchange_weak(&ever_used, &used, used + 1))
            return &pool[used];
    return NULL;
}

ws_chunk *ws_chunk_borrow(void) {
    ws_chunk *chunk = atomic_fetch_add(&borrowed, 1) < MOST_BORROWED ? malloc(sizeof *chunk) : NULL;
    if (!chunk)
        atomic_fetch_sub(&borrowed, 1);
    return chunk;
}

void ws_chunk_give_back(ws_chunk *chunk) {
    if (!chunk)
        return;
    uintptr_t index = ((uintptr_t)chunk - (uintptr_t)pool) / sizeof *chunk;
    if (index >= POOLED) {
        free(chunk);
        atomic_fetch_sub(&borrowed, 1);
        return;
    }
    assert(index < ever_used);
    uint32_t number = (uint32_t)index + 1;
    uint64_t top = atomic_load(&free_top);
    do
        free_below[number] = (uint32_t)top;
    while (!atomic_compare_exchange_weak(&free_top, &top,
                                         with_number(top + (UINT64_C(1) << 32), number)));
}
