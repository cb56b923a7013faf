#include "sensors/reader_group.h"

#include "sensors/group_file.h"
#include "support/clock.h"
#include "support/text.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MEMBERS = 512, MOST_SLOTS = 64, TRIES_TO_READ = 64, BACKEND_BITS = 4 };
/* The others still need to know when a member left, until their shares are settled. */
#define ENTRY_KEPT (60 * WS_SECOND)
#define LONG_SILENCE (700 * WS_MILLISECOND)

typedef struct member {
    _Atomic int64_t since; /* 0 for an entry that was never used */
    _Atomic int64_t until; /* 0 while it is a member */
    _Atomic int64_t seen_at;
    _Atomic uint64_t uses; /* a bit for each slot */
} member;

struct ws_device_slot {
    _Atomic uint64_t key;      /* 0 for a free slot. Its low bits are the back end's number */
    _Atomic uint32_t reader;   /* a member's number plus 1, or 0 */
    _Atomic uint32_t sequence; /* odd while the fields below are being written */
    ws_device_news news;
    ws_history totals;
};

/* The file's content. Zeroed is empty. */
typedef struct table {
    _Atomic uint64_t id;
    _Atomic uint32_t member_count; /* no entry from here on was ever used */
    _Atomic int64_t startup[WS_BACKEND_COUNT];
    member members[MOST_MEMBERS];
    ws_device_slot slots[MOST_SLOTS];
} table;

struct ws_reader_group {
    ws_group_file file;
    table *shared;
    uint32_t number;
    bool wraps;
};

static uint32_t member_count(const table *shared) {
    uint32_t count = shared->member_count;
    return WS_MIN(count, MOST_MEMBERS);
}

static bool is_vacant(const member *entry, int64_t now) {
    int64_t until = entry->until;
    return !entry->since || (until && now - until > ENTRY_KEPT);
}

static bool take_entry(ws_reader_group *group, int64_t since) {
    table *shared = group->shared;
    int64_t now = ws_system_time(CLOCK_MONOTONIC);
    for (uint32_t number = 0; number < MOST_MEMBERS; number++) {
        member *entry = &shared->members[number];
        if (!is_vacant(entry, now) || !ws_group_file_lock(&group->file, number))
            continue;
        entry->uses = 0;
        entry->seen_at = now;
        entry->since = WS_MAX(since, 1);
        entry->until = 0;
        for (uint32_t count = shared->member_count;
             count <= number &&
             !atomic_compare_exchange_weak(&shared->member_count, &count, number + 1);)
            continue;
        group->number = number;
        return true;
    }
    return false;
}

ws_reader_group *ws_reader_group_join(uint64_t key, int64_t since, bool wraps) {
    ws_reader_group *group = calloc(1, sizeof *group);
    /* The size is in the name, so that releases with another layout keep apart. */
    if (!group || !ws_group_file_open(&group->file, key, sizeof(table))) {
        free(group);
        return NULL;
    }
    group->shared = group->file.content;
    group->wraps = wraps;
    uint64_t seed[] = {key, (uint64_t)ws_system_time(CLOCK_REALTIME)};
    atomic_compare_exchange_strong(&group->shared->id, &(uint64_t){0},
                                   ws_hash(seed, sizeof seed) | 1);
    if (!take_entry(group, since) || !ws_group_file_detach(&group->file, group->number)) {
        ws_group_file_close(&group->file);
        free(group);
        return NULL;
    }
    ws_reader_group_tend(group, ws_system_time(CLOCK_MONOTONIC), false);
    return group;
}

static void remove_member(table *shared, uint32_t number, int64_t time) {
    for (ws_device_slot *slot = shared->slots; slot < shared->slots + MOST_SLOTS && slot->key;
         slot++)
        atomic_compare_exchange_strong(&slot->reader, &(uint32_t){number + 1}, 0);
    shared->members[number].until = time;
}

void ws_reader_group_leave(ws_reader_group *group, int64_t time) {
    remove_member(group->shared, group->number, time);
    ws_group_file_close(&group->file);
    free(group);
}

uint64_t ws_reader_group_id(const ws_reader_group *group) { return group->shared->id; }

/* Once the file is deleted, as systemd does at logout, no lock can be seen, not even our own. */
static bool has_died(const ws_reader_group *group, uint32_t number, int64_t silence) {
    return !ws_group_file_is_locked(&group->file, number) &&
           (silence > LONG_SILENCE || ws_group_file_is_locked(&group->file, group->number));
}

void ws_reader_group_tend(ws_reader_group *group, int64_t time, bool thorough) {
    table *shared = group->shared;
    shared->members[group->number].seen_at = time;
    shared->members[group->number].until = 0; /* it may have been taken for dead */
    for (uint32_t number = 0; number < member_count(shared); number++) {
        const member *entry = &shared->members[number];
        int64_t seen_at = entry->seen_at;
        if (number != group->number && entry->since && !entry->until &&
            (thorough || time - seen_at > WS_GROUP_TENDING * 5 / 4) &&
            has_died(group, number, time - seen_at))
            remove_member(shared, number, seen_at);
    }
}

int64_t ws_reader_group_add_startup(ws_reader_group *group, size_t backend, int64_t cost) {
    return atomic_fetch_add(&group->shared->startup[backend], cost) + cost;
}

size_t ws_reader_group_count_read(const ws_reader_group *group, size_t backend) {
    const ws_device_slot *slots = group->shared->slots;
    size_t count = 0;
    for (size_t i = 0; i < MOST_SLOTS && slots[i].key; i++)
        count += slots[i].key % (1 << BACKEND_BITS) == backend + 1 && slots[i].reader;
    return count;
}

ws_device_slot *ws_reader_group_use(ws_reader_group *group, size_t backend, const char *device) {
    static_assert(WS_BACKEND_COUNT < 1 << BACKEND_BITS, "a key holds the back end's number");
    uint64_t key = ws_hash(device, strlen(device)) << BACKEND_BITS | (backend + 1);
    for (size_t i = 0; i < MOST_SLOTS; i++) {
        ws_device_slot *slot = &group->shared->slots[i];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&slot->key, &found, key) || found == key) {
            if (!group->wraps)
                group->shared->members[group->number].uses |= UINT64_C(1) << i;
            return slot;
        }
    }
    return NULL;
}

bool ws_device_slot_claim(const ws_reader_group *group, ws_device_slot *slot) {
    if (slot->reader ||
        !atomic_compare_exchange_strong(&slot->reader, &(uint32_t){0}, group->number + 1))
        return false;
    if (slot->sequence % 2) {
        /* Its reader died while publishing, so the counter may not match the last total. */
        slot->news.known_since = INT64_MAX;
        slot->sequence++;
    }
    return true;
}

void ws_device_slot_publish(const ws_reader_group *group, ws_device_slot *slot,
                            const ws_device_news *news, const ws_history *totals,
                            uint64_t changed_from) {
    /* If the file was deleted, the others cannot see our lock, and may have taken over. */
    if (slot->reader != group->number + 1)
        return;
    /* Each exchange is a full barrier. */
    uint32_t sequence = atomic_fetch_or(&slot->sequence, 1) | 1;
    slot->news = *news;
    slot->totals.first = totals->first;
    slot->totals.end = totals->end;
    for (uint64_t i = WS_MAX(changed_from, totals->first); i < totals->end; i++)
        slot->totals.points[i % WS_HISTORY_POINTS] = ws_history_get(totals, i);
    atomic_exchange(&slot->sequence, sequence + 1);
}

bool ws_device_slot_read(const ws_device_slot *slot, ws_device_news *news, ws_history *totals) {
    /* Adding 0 is a load that no earlier load can be moved past. */
    _Atomic uint32_t *sequence = (_Atomic uint32_t *)&slot->sequence;
    for (int tries = 0; tries < TRIES_TO_READ; tries++) {
        uint32_t before = *sequence;
        ws_device_news seen_news = slot->news;
        ws_history seen_totals;
        if (totals)
            seen_totals = slot->totals;
        if (before % 2 || atomic_fetch_add(sequence, 0) != before)
            continue;
        *news = seen_news;
        if (totals)
            *totals = seen_totals;
        return true;
    }
    return false;
}

int ws_device_slot_users(const ws_reader_group *group, const ws_device_slot *slot, int64_t time,
                         int64_t *until) {
    const table *shared = group->shared;
    uint64_t bit = UINT64_C(1) << (slot - shared->slots);
    int users = 0;
    *until = INT64_MAX;
    for (uint32_t number = 0; number < member_count(shared); number++) {
        const member *entry = &shared->members[number];
        int64_t from = entry->since;
        int64_t to = entry->until;
        to = to ? to : INT64_MAX;
        if (!(entry->uses & bit) || to <= time)
            continue;
        users += from <= time;
        *until = WS_MIN(*until, from > time ? from : to);
    }
    return users;
}
