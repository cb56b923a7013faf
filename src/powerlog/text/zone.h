/* Turns the times of a local clock, in a log's order, into Unix time. */
#pragma once

#include "powerlog/diagnostics.h"

/* Zeroed is UTC. */
typedef struct ws_zone {
    const ws_log_options *options; /* NULL if the offset is fixed */
    const char *name;              /* NULL for this machine's zone */
    int64_t from;                  /* the local times for which the next three hold */
    int64_t to;
    int64_t east;
    int64_t east_after;
    int64_t change; /* the Unix time at which `east` becomes `east_after` */
    int64_t previous;
    int64_t first_east;
    bool used;
    bool changed; /* the log's times have had two offsets */
} ws_zone;

/* `name` is an IANA name, an offset, or NULL for this machine's zone. False if it is unknown. */
bool ws_zone_init(ws_zone *zone, const char *name, const ws_log_options *options);

int64_t ws_zone_convert(ws_zone *zone, int64_t local);

static inline int64_t ws_zone_to_unix(ws_zone *zone, int64_t local) {
    if (WS_LIKELY(zone->east == zone->east_after && local >= zone->from && local < zone->to))
        return zone->previous = local - zone->east;
    return ws_zone_convert(zone, local);
}

/* The nanoseconds east of UTC at a Unix time. */
int64_t ws_zone_east(const ws_zone *zone, int64_t time);
