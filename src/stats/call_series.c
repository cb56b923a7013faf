#include "stats/call_series.h"

static void merge_pairs(ws_series *series) {
    series->count /= 2;
    series->shift++;
    for (size_t i = 0; i < series->count; i++) {
        const ws_call_bin *pair = &series->bins[2 * i];
        series->bins[i] =
            (ws_call_bin){pair[0].sum + pair[1].sum,
                          pair[pair[1].peak.value > pair[0].peak.value].peak, pair[1].end};
    }
}

static bool close_bin(ws_series *series) {
    if (!WS_RESERVE(series->bins, series->capacity, series->count + 1))
        return false;
    series->bins[series->count++] = series->open;
    series->open = (ws_call_bin){.end = series->open.end};
    if (series->count == WS_SERIES_BINS)
        merge_pairs(series);
    return true;
}

bool ws_series_add(ws_series *series, double value, const ws_call *call) {
    if (value > series->open.peak.value && series->calls)
        series->open.peak =
            (ws_peak){value, series->calls, call->start + call->duration, call->step, call->joules};
    series->open.end = call->start + call->duration;
    bool fills_bin = ws_series_calls_within_bin(series) == 0;
    ws_series_add_within_bin(series, value);
    return !fills_bin || close_bin(series);
}

bool ws_series_add_many(ws_series *series, double sum, uint64_t calls) {
    double each = calls ? sum / (double)calls : 0;
    series->open.sum += calls ? 0 : sum;
    /* A damaged file may claim any number. */
    calls = series->calls >> 62 ? 0 : WS_MIN(calls, UINT64_C(1) << 62);
    while (calls > 0) {
        uint64_t room = ws_series_calls_within_bin(series) + 1;
        uint64_t taken = WS_MIN(room, calls);
        series->open.sum += each * (double)taken;
        series->calls += taken;
        calls -= taken;
        if (taken == room && !close_bin(series))
            return false;
    }
    return true;
}

size_t ws_series_means(const ws_series *series, double means[WS_SERIES_BINS]) {
    for (size_t i = 0; i < series->count; i++)
        means[i] = series->bins[i].sum / (double)(UINT64_C(1) << series->shift);
    return series->count;
}

double ws_series_mean(const ws_series *series, size_t skipped) {
    double sum = series->open.sum;
    for (size_t i = skipped; i < series->count; i++)
        sum += series->bins[i].sum;
    return sum / (double)(series->calls - ((uint64_t)skipped << series->shift));
}

bool ws_series_copy(ws_series *into, const ws_series *from) {
    if (!WS_RESERVE(into->bins, into->capacity, from->count))
        return false;
    ws_series copy = *from;
    copy.bins = into->bins;
    copy.capacity = into->capacity;
    for (size_t i = 0; i < from->count; i++)
        copy.bins[i] = from->bins[i];
    *into = copy;
    return true;
}

void ws_series_transfer(ws_transfer *transfer, ws_series *series) {
    WS_TRANSFER_ARRAY(transfer, series->bins, series->count, series->capacity, NULL);
}

void ws_series_free(ws_series *series) { ws_series_transfer(WS_FREEING, series); }
