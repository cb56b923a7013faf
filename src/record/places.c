#include "record/places.h"

#include "support/clock.h"

#include <assert.h>
#include <sys/mman.h>

enum { CALLS_KEPT_SINGLY = 10000, CALLS_PER_RATE_CHECK = 125 };

/* Mapped, so that only the places in use take memory. */
ws_places *ws_places_create(ws_notices *notices) {
    ws_places *places = mmap(NULL, sizeof *places, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (places == MAP_FAILED)
        return NULL;
    madvise(places, sizeof *places, MADV_NOHUGEPAGE);
    places->notices = notices;
    return places;
}

void ws_places_destroy(ws_places *places) {
    if (places)
        munmap(places, sizeof *places);
}

static uint32_t take_id(ws_places *places, uint32_t limit) {
    for (uint32_t last = atomic_load(&places->last); last + 1 < limit;)
        if (atomic_compare_exchange_weak(&places->last, &last, last + 1))
            return last + 1;
    return 0;
}

/* Two threads that add the same path at once get two places, which readers merge. */
uint32_t ws_places_add(ws_places *places, uint32_t parent, uint32_t timer) {
    assert(parent <= places->last && timer < WS_MAX_TIMERS);
    unsigned depth = places->items[parent].depth + 1U;
    if (depth > WS_MAX_DEPTH) {
        ws_notice_raise(places->notices, WS_NOTICE_DEEP);
        return ws_places_child(places, places->items[parent].parent, timer);
    }
    /* Room is kept for every timer at the top. */
    uint32_t id = take_id(places, parent ? WS_MAX_PLACES - WS_MAX_TIMERS : WS_MAX_PLACES);
    if (!id) {
        ws_notice_raise(places->notices, WS_NOTICE_MANY_PLACES);
        return parent ? ws_places_child(places, 0, timer) : 0;
    }
    ws_place *place = &places->items[id];
    place->parent = parent;
    place->timer = timer;
    place->depth = (uint16_t)depth;
    _Atomic uint32_t *bucket = ws_places_bucket(places, parent, timer);
    uint32_t first = atomic_load(bucket);
    do
        place->same_hash = first;
    while (!atomic_compare_exchange_weak(bucket, &first, id));
    return id;
}

bool ws_place_heat(ws_place *place, int64_t time) {
    uint64_t earlier = atomic_load_explicit(&place->starts, memory_order_relaxed);
    atomic_store_explicit(&place->starts, earlier + 1, memory_order_relaxed);
    if (WS_UNLIKELY(earlier % CALLS_PER_RATE_CHECK == 0)) {
        int64_t elapsed = time - atomic_exchange(&place->rate_checked, time);
        place->hot =
            earlier >= CALLS_KEPT_SINGLY && elapsed < CALLS_PER_RATE_CHECK * WS_MILLISECOND;
    }
    return atomic_load_explicit(&place->hot, memory_order_relaxed);
}

void ws_tally_add(ws_tally *tally, uint64_t calls, int64_t total) {
    tally->total += total;
    tally->calls += calls;
}

void ws_places_tally(ws_places *places, uint32_t place, uint64_t calls, int64_t total) {
    ws_places_note_time(places, place, total);
    ws_places_tally_ended(places, place, calls, total);
}

void ws_places_tally_ended(ws_places *places, uint32_t place, uint64_t calls, int64_t total) {
    ws_tally_add(&places->items[place].tally, calls, total);
    places->has_tallies = true;
}
