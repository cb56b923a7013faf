/* The call tree of one process. It only grows, and needs no lock. Place 0 is the root. */
#pragma once

#include "format/limits.h"
#include "record/notices.h"
#include "support/buffer.h"

/* Calls that are known only by their count and total. */
typedef struct ws_tally {
    _Atomic uint64_t calls;
    _Atomic int64_t total;
} ws_tally;

typedef struct ws_place {
    uint32_t parent;
    uint32_t timer;
    uint32_t same_hash;     /* the next place in its bucket */
    _Atomic uint16_t depth; /* from 1; set last, so 0 means not yet filled in */
    /* How often an accumulating timer fires here. Updates that race may be lost, at no harm. */
    atomic_bool hot;
    _Atomic uint64_t starts;
    _Atomic int64_t rate_checked;
    _Atomic int64_t unreported; /* nanoseconds of the calls that metrics have not yet seen */
    ws_tally tally;
} ws_place;

enum { WS_PLACE_HASH_BITS = 14 };

typedef struct ws_places {
    ws_notices *notices;
    _Atomic uint32_t last;
    atomic_bool has_tallies;
    _Atomic uint32_t buckets[1 << WS_PLACE_HASH_BITS];
    ws_place items[WS_MAX_PLACES];
} ws_places;

ws_places *ws_places_create(ws_notices *notices);
void ws_places_destroy(ws_places *places);

static inline _Atomic uint32_t *ws_places_bucket(ws_places *places, uint32_t parent,
                                                 uint32_t timer) {
    uint32_t hash = parent * 0x85ebca6bU + timer * 0x9e3779b1U;
    return &places->buckets[hash >> (32 - WS_PLACE_HASH_BITS)];
}

uint32_t ws_places_add(ws_places *places, uint32_t parent, uint32_t timer);

/* The timer's place under `parent`, or a higher one past a limit. 0 if there is none left. */
static inline uint32_t ws_places_child(ws_places *places, uint32_t parent, uint32_t timer) {
    uint32_t id =
        atomic_load_explicit(ws_places_bucket(places, parent, timer), memory_order_acquire);
    for (; id; id = places->items[id].same_hash)
        if (WS_LIKELY(places->items[id].parent == parent && places->items[id].timer == timer))
            return id;
    return ws_places_add(places, parent, timer);
}

/* Counts a start of an accumulating timer, and says whether its calls here may be folded. */
bool ws_place_heat(ws_place *place, int64_t time);

void ws_tally_add(ws_tally *tally, uint64_t calls, int64_t total);

static inline void ws_places_note_time(ws_places *places, uint32_t place, int64_t nanoseconds) {
    atomic_fetch_add_explicit(&places->items[place].unreported, nanoseconds, memory_order_relaxed);
}

/* For calls that no track has ended, and for those that one has but cannot write. */
void ws_places_tally(ws_places *places, uint32_t place, uint64_t calls, int64_t total);
void ws_places_tally_ended(ws_places *places, uint32_t place, uint64_t calls, int64_t total);
