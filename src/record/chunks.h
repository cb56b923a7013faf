/* Events, and the chunks that carry them from a recording thread to whoever encodes them. */
#pragma once

#include "format/limits.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum ws_event_kind {
    WS_EVENT_START,
    WS_EVENT_STOP,
    WS_EVENT_ANNOTATE,
    WS_EVENT_COUNT,
    WS_EVENT_NEXT_CHUNK,
    WS_EVENT_STEP,
    WS_EVENT_QUALIFIER /* of the start, stop, annotation or count that follows */
} ws_event_kind;

/* The tags of the qualifiers. */
enum {
    WS_EVENT_TASK_SLOT = WS_EVENT_QUALIFIER,
    WS_EVENT_ABANDON = WS_EVENT_QUALIFIER | 1 << 4,
    WS_EVENT_METADATA = WS_EVENT_QUALIFIER | 2 << 4,
    WS_EVENT_GPU_MARK = WS_EVENT_QUALIFIER | 3 << 4
};

/* A tag holds, from its low end: the kind, whether the timer accumulates, the timer's id and, in a
 * stop or annotation, the low bits of its span's start. Less the kind, that is the span's key. */
enum {
    WS_TAG_KIND_MASK = 7,
    WS_TAG_ACCUMULATES = 8,
    WS_TAG_TIMER_SHIFT = 4,
    WS_TAG_START_SHIFT = 20
};

_Static_assert(WS_MAX_TIMERS == 1 << (WS_TAG_START_SHIFT - WS_TAG_TIMER_SHIFT), "ids fit a tag");

typedef struct ws_event {
    uint64_t tag;
    union {
        int64_t number;
        double amount;
        void *pointer;
    };
} ws_event;

static inline uint64_t ws_span_key(uint64_t timer_tag, int64_t start) {
    return timer_tag | (uint64_t)start << WS_TAG_START_SHIFT;
}

static inline uint32_t ws_key_timer(uint64_t key) {
    return (uint32_t)(key >> WS_TAG_TIMER_SHIFT) % WS_MAX_TIMERS;
}

/* A count's tag holds its unit, and its time in steps of 128 ns, which is room for 18 years. */
enum { WS_TAG_UNIT_SHIFT = 4, WS_TAG_TIME_SHIFT = 12, WS_COUNT_TIME_BITS_LOST = 7 };

_Static_assert(WS_MAX_UNITS == 1 << (WS_TAG_TIME_SHIFT - WS_TAG_UNIT_SHIFT), "units fit a tag");

static inline ws_event ws_count_event(uint32_t unit, int64_t time, double amount) {
    uint64_t coarse = (uint64_t)time >> WS_COUNT_TIME_BITS_LOST;
    return (ws_event){.tag =
                          coarse << WS_TAG_TIME_SHIFT | unit << WS_TAG_UNIT_SHIFT | WS_EVENT_COUNT,
                      .amount = amount};
}

static inline uint32_t ws_count_unit(const ws_event *count) {
    return (uint32_t)(count->tag >> WS_TAG_UNIT_SHIFT) % WS_MAX_UNITS;
}

static inline int64_t ws_count_time(const ws_event *count) {
    return (int64_t)(count->tag >> WS_TAG_TIME_SHIFT << WS_COUNT_TIME_BITS_LOST);
}

enum { WS_CHUNK_EVENTS = 1024 };

typedef struct ws_chunk {
    ws_event events[WS_CHUNK_EVENTS];
} ws_chunk;

/* One pool serves the process, without a lock. NULL when it is empty. */
ws_chunk *ws_chunk_take(void);

/* For when the pool is empty: a chunk from the heap, up to a hard limit. */
ws_chunk *ws_chunk_borrow(void);

/* Takes either kind, or NULL. */
void ws_chunk_give_back(ws_chunk *chunk);
