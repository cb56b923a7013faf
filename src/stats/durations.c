#include "stats/durations.h"

#include <math.h>
#include <stdlib.h>

static bool become_histogram(ws_durations *durations) {
    if (durations->histogram)
        return true;
    durations->histogram = calloc(1, sizeof(ws_histogram));
    bool ok = durations->histogram != NULL;
    for (size_t i = 0; ok && i < durations->count; i++)
        ok = ws_histogram_add(durations->histogram,
                              ws_histogram_bucket((uint64_t)durations->exact[i]), 1);
    free(durations->exact);
    durations->exact = NULL;
    durations->count = durations->capacity = 0;
    return ok;
}

bool ws_durations_add(ws_durations *durations, int64_t duration) {
    if (durations->histogram || durations->count == WS_EXACT_CALLS)
        return become_histogram(durations) &&
               ws_histogram_add(durations->histogram, ws_histogram_bucket((uint64_t)duration), 1);
    if (!WS_RESERVE(durations->exact, durations->capacity, durations->count + 1))
        return false;
    durations->exact[durations->count++] = duration;
    return true;
}

bool ws_durations_add_histogram(ws_durations *durations, const ws_histogram *more) {
    for (unsigned bucket = ws_histogram_next(more, 0); bucket < WS_HISTOGRAM_BUCKETS;
         bucket = ws_histogram_next(more, bucket + 1))
        if (!become_histogram(durations) ||
            !ws_histogram_add(durations->histogram, bucket, ws_histogram_count(more, bucket)))
            return false;
    return true;
}

bool ws_durations_merge(ws_durations *durations, const ws_durations *more) {
    for (size_t i = 0; i < more->count; i++)
        if (!ws_durations_add(durations, more->exact[i]))
            return false;
    return !more->histogram || ws_durations_add_histogram(durations, more->histogram);
}

static int ascending(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

double ws_durations_quantile(ws_durations *durations, double fraction) {
    if (durations->histogram)
        return ws_histogram_quantile(durations->histogram, fraction);
    if (durations->count == 0)
        return NAN;
    size_t sorted = 1;
    while (sorted < durations->count && durations->exact[sorted - 1] <= durations->exact[sorted])
        sorted++;
    if (sorted < durations->count)
        qsort(durations->exact, durations->count, sizeof *durations->exact, ascending);
    double rank = fraction * (double)(durations->count - 1);
    double below = (double)durations->exact[(size_t)rank];
    return below + ((double)durations->exact[(size_t)ceil(rank)] - below) * (rank - floor(rank));
}

void ws_durations_transfer(ws_transfer *transfer, ws_durations *durations) {
    WS_TRANSFER_POINTER(transfer, durations->histogram, ws_transfer_histogram);
    WS_TRANSFER_ARRAY(transfer, durations->exact, durations->count, durations->capacity, NULL);
}

void ws_durations_free(ws_durations *durations) { ws_durations_transfer(WS_FREEING, durations); }
