#include "analysis/findings/levels.h"

#include "stats/statistics.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { FEWEST_BINS = 3, MOST_OTHER_PLATEAUS = 1 };

size_t ws_series_levels(const ws_series *series, double levels[WS_SERIES_BINS]) {
    size_t count = ws_series_means(series, levels);
    double calls = (double)(UINT64_C(1) << series->shift);
    for (size_t i = 0; i < count; i++)
        levels[i] = ws_bin_level(levels[i], series->bins[i].peak.value, calls);
    return count;
}

static double median_around(const double *values, size_t count, size_t at) {
    double before = values[at - (at > 0)];
    double after = at + 1 < count ? values[at + 1] : before;
    return fmax(fmin(before, after), fmin(fmax(before, after), values[at]));
}

/* Least squares: the best range takes the most out of the variance. */
ws_bin_range ws_highest_range(const double *values, size_t count, size_t earliest,
                              size_t shortest) {
    assert(count <= WS_SERIES_BINS && earliest > 0 && shortest > 0);
    double sums[WS_SERIES_BINS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        sums[i + 1] = sums[i] + (shortest < 3 ? values[i] : median_around(values, count, i));
    ws_bin_range best = {0};
    double best_score = 0;
    for (size_t length = shortest; earliest + length <= count; length++) {
        size_t top = earliest;
        for (size_t first = earliest; first + length <= count; first++)
            if (sums[first + length] - sums[first] > sums[top + length] - sums[top])
                top = first;
        double excess =
            sums[top + length] - sums[top] - sums[count] * (double)length / (double)count;
        double score = excess / sqrt((double)length * (double)(count - length));
        if (score > best_score) {
            best_score = score;
            best = (ws_bin_range){top, top + length};
        }
    }
    return best;
}

double ws_quantile_inside(const double *values, ws_bin_range range, double fraction) {
    double copy[WS_SERIES_BINS];
    memcpy(copy, values + range.first, (range.end - range.first) * sizeof *copy);
    return ws_quantile(copy, range.end - range.first, fraction);
}

double ws_quantile_outside(const double *values, size_t count, ws_bin_range range,
                           double fraction) {
    double copy[WS_SERIES_BINS];
    memcpy(copy, values, range.first * sizeof *copy);
    memcpy(copy + range.first, values + range.end, (count - range.end) * sizeof *copy);
    return ws_quantile(copy, count - (range.end - range.first), fraction);
}

/* Outside `range` and after the start: runs of bins above `floor` that are half as long as it. */
static size_t count_alike(const double *levels, size_t count, ws_bin_range range, double floor) {
    size_t alike = 0;
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        length = levels[i] > floor && (i < range.first || i >= range.end) ? length + 1 : 0;
        alike += length == (range.end - range.first + 1) / 2 && length <= i;
    }
    return alike;
}

ws_bin_range ws_find_plateau(const ws_series *series, double growth) {
    double levels[WS_SERIES_BINS];
    double logs[WS_SERIES_BINS];
    size_t count = ws_series_levels(series, levels);
    size_t earliest = WS_MAX(FEWEST_BINS, count / 20);
    double lowest = INFINITY;
    double highest = 0;
    for (size_t i = earliest; i < count; i++) {
        lowest = fmin(lowest, median_around(levels, count, i - 1));
        highest = fmax(highest, median_around(levels, count, i));
    }
    if (highest <= (1 + growth) * lowest)
        return (ws_bin_range){0};
    for (size_t i = 0; i < count; i++)
        logs[i] = log(fmax(levels[i], 1));
    size_t shortest = series->calls < 50 || series->shift ? FEWEST_BINS : 5;
    ws_bin_range range = ws_highest_range(logs, count, earliest, shortest);
    if (!range.end)
        return range;

    double high = ws_quantile_inside(logs, range, 0.5);
    double low = ws_quantile_outside(logs, count, range, 0.5);
    double before = ws_quantile_inside(logs, (ws_bin_range){0, range.first}, 0.5);
    double spread = low - ws_quantile_outside(logs, count, range, 0.25);
    double middle = (low + high) / 2;
    /* Each bin must plainly belong to one level or the other, which chance seldom brings about. */
    bool is_plain = high - fmax(low, before) > log1p(growth) && high - low > 9 * spread &&
                    ws_quantile_inside(logs, range, 0.2) > middle &&
                    ws_quantile_outside(logs, count, range, 0.7) < middle;
    /* One that keeps coming back is a phase of the job, such as its evaluation. */
    return is_plain && count_alike(logs, count, range, middle) <= MOST_OTHER_PLATEAUS
               ? range
               : (ws_bin_range){0};
}
