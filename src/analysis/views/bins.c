#include "analysis/views/bins.h"

#include <math.h>

static unsigned last_bucket(const ws_histogram *histogram, unsigned first) {
    unsigned last = first;
    for (unsigned at = first; at < WS_HISTOGRAM_BUCKETS; at = ws_histogram_next(histogram, at + 1))
        last = at;
    return last;
}

static uint64_t calls_between(const ws_histogram *histogram, unsigned from, unsigned to) {
    uint64_t calls = 0;
    for (unsigned at = ws_histogram_next(histogram, from); at < to;
         at = ws_histogram_next(histogram, at + 1))
        calls += ws_histogram_count(histogram, at);
    return calls;
}

ws_bins ws_bins_of(const ws_histogram *histogram) {
    ws_bins bins = {0};
    unsigned from = ws_histogram_next(histogram, 0);
    if (from == WS_HISTOGRAM_BUCKETS)
        return bins;
    unsigned end = WS_MIN(last_bucket(histogram, from) + 1, WS_HISTOGRAM_BUCKETS - 1U);
    bins.edges[0] = ws_histogram_low(from);
    double low = fmax((double)bins.edges[0], 1);
    double ratio = (double)ws_histogram_low(end) / low;
    double calls = (double)calls_between(histogram, from, end);
    unsigned most = (unsigned)fmin(8 + 2 * sqrt(calls), WS_MAX_BINS);
    /* Bins of one or two buckets by turns would draw a comb. 0 gives a bin for each. */
    unsigned wanted = end - from <= WS_MAX_BINS ? 0 : WS_MIN((end - from) / 4, most);
    for (unsigned i = 1; from < end; i++) {
        unsigned to = wanted ? end : from + 1;
        if (i < wanted)
            to = ws_histogram_bucket((uint64_t)(low * pow(ratio, (double)i / wanted)));
        if (to <= from)
            continue;
        bins.calls[bins.count++] = calls_between(histogram, from, to);
        bins.edges[bins.count] = ws_histogram_low(to);
        from = to;
    }
    return bins;
}
