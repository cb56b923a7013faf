#include "analysis/sweep/time_set.h"

#include <stdlib.h>

bool ws_time_set_add(ws_time_set *set, ws_time_range period) {
    if (period.from >= period.to)
        return true;
    if (set->count > set->settled && set->items[set->count - 1].to == period.from) {
        set->items[set->count - 1].to = period.to;
        return true;
    }
    if (!WS_RESERVE(set->items, set->capacity, set->count + 1))
        return false;
    set->items[set->count++] = period;
    return true;
}

static int by_start(const void *left, const void *right) {
    int64_t a = ((const ws_time_range *)left)->from;
    int64_t b = ((const ws_time_range *)right)->from;
    return (a > b) - (a < b);
}

void ws_time_set_settle(ws_time_set *set) {
    if (set->count == set->settled)
        return;
    qsort(set->items, set->count, sizeof *set->items, by_start);
    ws_time_range *last = set->items;
    for (const ws_time_range *next = last + 1; next < set->items + set->count; next++) {
        if (next->from <= last->to)
            last->to = WS_MAX(last->to, next->to);
        else
            *++last = *next;
    }
    set->count = set->settled = (size_t)(last - set->items) + 1;
}

void ws_time_set_free(ws_time_set *set) {
    free(set->items);
    *set = (ws_time_set){0};
}

ws_time_range ws_time_set_first_gap(const ws_time_set *set, ws_time_range within) {
    size_t next = 0; /* the first that starts after `within` does */
    for (size_t high = set->settled; next < high;) {
        size_t middle = (next + high) / 2;
        if (set->items[middle].from <= within.from)
            next = middle + 1;
        else
            high = middle;
    }
    int64_t from = next ? WS_MAX(within.from, set->items[next - 1].to) : within.from;
    int64_t to = next < set->settled ? set->items[next].from : within.to;
    return (ws_time_range){WS_MIN(from, within.to), WS_MIN(to, within.to)};
}

double ws_time_set_seconds(const ws_time_set *set) {
    double seconds = 0;
    for (size_t i = 0; i < set->settled; i++)
        seconds += (double)(set->items[i].to - set->items[i].from) / 1e9;
    return seconds;
}
