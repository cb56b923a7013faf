/* The processes of one run on one host, which agree on one reader for each device.
 *
 * They share a small file in /dev/shm. It has an entry for each member, and a slot for each device
 * with its reader and what that reader last published. Nobody ever waits: a slot is claimed by one
 * atomic exchange, and read under a sequence count. Each member holds a lock on one byte of the
 * file, only so that the others can tell when it has died. A member that is stuck is not dead.
 *
 * Times here are on CLOCK_MONOTONIC, which all members share. One thread at a time may use a group.
 */
#pragma once

#include "sensors/counter_check.h"

/* How often a member must call ws_reader_group_tend. */
#define WS_GROUP_TENDING (150 * WS_MILLISECOND)

/* What a device's reader tells the others, but for its totals. */
typedef struct ws_device_news {
    bool answered;     /* it has given a reading of its energy */
    bool gauged;       /* or of its gauges */
    bool described;    /* the next fields are settled */
    bool finished;     /* its reader has stored all of its totals */
    char failure[128]; /* why its last reading failed, or empty */
    ws_sensor_details details;
    int64_t known_since; /* no energy is missing from the totals after this */
    int64_t pace;        /* between its readings */
    ws_integrator_handover handover;
    ws_counter_verdict verdict;
} ws_device_news;

typedef struct ws_reader_group ws_reader_group;
typedef struct ws_device_slot ws_device_slot;

/* Processes with the same `key` form a group. The caller is a user of its devices from `since`,
 * unless it `wraps` the others. NULL if this host does not allow a group. */
ws_reader_group *ws_reader_group_join(uint64_t key, int64_t since, bool wraps);

/* Gives up the caller's slots, and frees the group. */
void ws_reader_group_leave(ws_reader_group *group, int64_t time);

/* Random, not 0, and the same for all members. */
uint64_t ws_reader_group_id(const ws_reader_group *group);

/* Shows a sign of life, and frees the slots of dead members. Unless it is `thorough`, it looks only
 * at members whose signs of life have stopped. */
void ws_reader_group_tend(ws_reader_group *group, int64_t time, bool thorough);

/* Adds to the time that members have spent in starting a back end, and returns the sum. */
int64_t ws_reader_group_add_startup(ws_reader_group *group, size_t backend, int64_t cost);

/* How many devices of that back end are being read. */
size_t ws_reader_group_count_read(const ws_reader_group *group, size_t backend);

/* Makes the caller a user of the device. NULL if there is no room. */
ws_device_slot *ws_reader_group_use(ws_reader_group *group, size_t backend, const char *device);

/* True if the slot had no reader. The caller is then its reader until it leaves. */
bool ws_device_slot_claim(const ws_reader_group *group, ws_device_slot *slot);

/* For its reader. The points of `totals` before number `changed_from` were published already. */
void ws_device_slot_publish(const ws_reader_group *group, ws_device_slot *slot,
                            const ws_device_news *news, const ws_history *totals,
                            uint64_t changed_from);

/* `totals` may be NULL. False, with nothing changed, if the reader is just then publishing. */
bool ws_device_slot_read(const ws_device_slot *slot, ws_device_news *news, ws_history *totals);

/* The number of the device's users at `time`, which stays the same until `*until` at least. */
int ws_device_slot_users(const ws_reader_group *group, const ws_device_slot *slot, int64_t time,
                         int64_t *until);
