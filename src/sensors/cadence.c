#include "sensors/cadence.h"

#include "support/buffer.h"

#include <stdlib.h>
#include <string.h>

static int by_length(const void *first, const void *second) {
    int64_t a = *(const int64_t *)first;
    int64_t b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

/* Intervals come in whole sampling periods, so only their mean is precise. The median serves to
 * leave out standstills. */
static int64_t usual_interval(const ws_cadence *cadence) {
    size_t count = WS_MIN(cadence->count, WS_CADENCE_MEMORY);
    int64_t sorted[WS_CADENCE_MEMORY];
    memcpy(sorted, cadence->intervals, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, by_length);
    int64_t longest = sorted[(count - 1) / 2] * 5 / 2;
    int64_t sum = sorted[0];
    size_t used = 1;
    while (used < count && sorted[used] <= longest)
        sum += sorted[used++];
    return sum / (int64_t)used;
}

void ws_cadence_changed(ws_cadence *cadence, int64_t time) {
    if (cadence->last_change) {
        cadence->intervals[cadence->count++ % WS_CADENCE_MEMORY] = time - cadence->last_change;
        if (cadence->count < WS_CADENCE_MEMORY || cadence->count % WS_CADENCE_MEMORY == 0)
            cadence->period = usual_interval(cadence);
    }
    cadence->last_change = time;
}
