#include "powerlog/text/zone.h"

#include "powerlog/text/timestamp.h"

bool ws_zone_init(ws_zone *zone, const char *name, const ws_log_options *options) {
    int32_t east;
    *zone = (ws_zone){.name = name, .previous = options->run_start - WS_HOUR / 2};
    /* CET is also an IANA zone, with a summer time. */
    bool iana = name && options->lookup_zone && ws_cell_among(ws_cell_of(name), "cet eet wet") &&
                options->lookup_zone(options->context, name, 0, &east);
    if (name && !iana && ws_scan_zone(ws_cell_of(name), &east) == ws_cell_of(name).end) {
        zone->east = zone->east_after = east * WS_SECOND;
        return true;
    }
    zone->options = options;
    return !name ||
           (options->lookup_zone && options->lookup_zone(options->context, name, 0, &east));
}

int64_t ws_zone_east(const ws_zone *zone, int64_t time) {
    if (!zone->options)
        return zone->east;
    time_t seconds = time / WS_SECOND;
    int32_t east = 0;
    struct tm parts;
    if (zone->name)
        zone->options->lookup_zone(zone->options->context, zone->name, seconds, &east);
    else if (localtime_r(&seconds, &parts))
        east = (int32_t)parts.tm_gmtoff;
    return east * WS_SECOND;
}

/* No zone is a day from UTC, or changes twice in four days. */
static void look_around(ws_zone *zone, int64_t local) {
    zone->from = local - WS_DAY;
    zone->to = local + WS_DAY;
    int64_t before = local / WS_SECOND - 2 * (WS_DAY / WS_SECOND);
    int64_t after = local / WS_SECOND + 2 * (WS_DAY / WS_SECOND);
    int64_t east = ws_zone_east(zone, before * WS_SECOND);
    zone->east_after = ws_zone_east(zone, after * WS_SECOND);
    zone->east = east;
    while (east != zone->east_after && after - before > 1) {
        int64_t middle = (before + after) / 2;
        *(ws_zone_east(zone, middle * WS_SECOND) == east ? &before : &after) = middle;
    }
    zone->change = after * WS_SECOND;
}

int64_t ws_zone_convert(ws_zone *zone, int64_t local) {
    if (local < zone->from || local >= zone->to)
        look_around(zone, local);
    bool can_be_before = local - zone->east < zone->change;
    bool can_be_after = local - zone->east_after >= zone->change;
    /* An hour that happens twice is in its second pass once the first would be a step back. */
    bool after =
        can_be_after && (!can_be_before || local - zone->east < zone->previous - WS_MINUTE);
    int64_t east = after ? zone->east_after : zone->east;
    if (!zone->used)
        zone->first_east = east;
    zone->used = true;
    zone->changed |= east != zone->first_east;
    return zone->previous = local - east;
}
