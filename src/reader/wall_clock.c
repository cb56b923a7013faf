#include "reader/wall_clock.h"

#include "support/clock.h"

#include <stdlib.h>

enum { MOST_CHANGES = 1024 };
#define FINEST (200 * WS_MICROSECOND)

static void keep_if_changed(ws_wall_clock *clock, ws_drift change) {
    int64_t before = clock->count ? clock->changes[clock->count - 1].drift : 0;
    if (llabs(change.drift - before) > WS_MAX(clock->tolerance, FINEST))
        clock->changes[clock->count++] = change;
}

bool ws_wall_clock_note(ws_wall_clock *clock, int64_t time, int64_t drift) {
    if (llabs(drift) > WS_LONGEST_RUN ||
        (clock->count && time <= clock->changes[clock->count - 1].time))
        return true;
    while (clock->count == MOST_CHANGES) {
        clock->tolerance = WS_MAX(clock->tolerance, FINEST) * 2;
        clock->count = 0;
        for (size_t i = 0; i < MOST_CHANGES; i++)
            keep_if_changed(clock, clock->changes[i]);
    }
    if (!WS_RESERVE(clock->changes, clock->capacity, clock->count + 1))
        return false;
    keep_if_changed(clock, (ws_drift){time, drift});
    return true;
}

int64_t ws_wall_clock_drift(const ws_wall_clock *clock, int64_t time, int64_t *until) {
    size_t low = 0;
    for (size_t high = clock->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (clock->changes[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    if (until)
        *until = low < clock->count ? clock->changes[low].time : INT64_MAX;
    return low ? clock->changes[low - 1].drift : 0;
}

int64_t ws_wall_clock_time(const ws_wall_clock *clock, int64_t shown) {
    int64_t time = shown;
    for (size_t i = 0; i < clock->count && time >= clock->changes[i].time; i++)
        time = WS_MAX(shown - clock->changes[i].drift, clock->changes[i].time);
    return time;
}
