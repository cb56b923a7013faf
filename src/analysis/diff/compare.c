#include "analysis/diff/compare.h"

#include "stats/statistics.h"

#include <math.h>
#include <string.h>

#define WARM_UP_STARTS 1.5 /* times the median */
#define WARM_UP_LASTS 1.15
#define CALM_FRACTION 0.95
#define CALM_UP_TO 1.25 /* times the median */
#define FAST_FRACTION 0.1
#define FAST_AT_LEAST 0.5 /* times the mean; faster calls are of another kind than the rest */

ws_level ws_level_times(ws_level level, double factor) {
    return (ws_level){level.mean * factor, level.margin * factor, level.calm_mean * factor,
                      level.calm_margin * factor, level.fast * factor};
}

ws_level ws_level_over(ws_level level, double divisor) {
    return (ws_level){level.mean / divisor, level.margin / divisor, level.calm_mean / divisor,
                      level.calm_margin / divisor, level.fast / divisor};
}

void ws_level_add(ws_level *sum, ws_level level) {
    sum->mean += level.mean;
    sum->margin += level.margin;
    sum->calm_mean += level.calm_mean;
    sum->calm_margin += level.calm_margin;
    sum->fast += level.fast;
}

ws_level ws_level_with_rest(ws_level level, double rest) {
    double margin = WS_ONE_OFF_MARGIN * rest;
    return (ws_level){level.mean + rest, hypot(level.margin, margin), level.calm_mean + rest,
                      hypot(level.calm_margin, margin), level.fast + rest};
}

size_t ws_warm_up_bins(const ws_series *durations) {
    double means[WS_SERIES_BINS];
    double sorted[WS_SERIES_BINS];
    size_t count = ws_series_means(durations, means);
    if (count < WS_FEWEST_CALLS)
        return 0;
    /* Against the later calls, some of which may be as long by nature. */
    size_t most = count / 4;
    memcpy(sorted, means + most, (count - most) * sizeof *sorted);
    double median = ws_quantile(sorted, count - most, 0.5);
    double long_call = ws_quantile(sorted, count - most, 0.9);
    if (!(means[0] > fmax(WARM_UP_STARTS * median, WARM_UP_LASTS * long_call)))
        return 0;
    size_t bins = 1;
    while (bins < most && means[bins] > fmax(WARM_UP_LASTS * median, long_call))
        bins++;
    return bins;
}

ws_level ws_level_of(const ws_series *series, size_t skipped_bins) {
    double mean = ws_series_mean(series, skipped_bins);
    if (series->calls < WS_FEWEST_CALLS || isnan(mean))
        return ws_lone_level(mean, NAN);
    double means[WS_SERIES_BINS];
    double sorted[WS_SERIES_BINS];
    size_t count = ws_series_means(series, means) - skipped_bins;
    double *kept = means + skipped_bins;
    ws_level level = {.mean = mean, .margin = ws_margin_of_mean(kept, count), .calm_mean = mean};
    memcpy(sorted, kept, count * sizeof *sorted);
    double ceiling = CALM_UP_TO * ws_quantile(sorted, count, 0.5);
    ceiling = fmax(ceiling, sorted[(size_t)(CALM_FRACTION * (double)(count - 1))]);
    if (sorted[count - 1] > ceiling) {
        level.calm_mean = 0;
        for (size_t i = 0; i < count; i++) {
            kept[i] = fmin(kept[i], ceiling);
            level.calm_mean += kept[i] / (double)count;
        }
    }
    level.calm_margin = ws_margin_of_mean(kept, count);
    level.fast = fmax(ws_quantile(sorted, count, FAST_FRACTION), FAST_AT_LEAST * level.calm_mean);
    return level;
}

/* On the scale of logarithms, so that swapping the runs swaps only the verdict. */
static double noise_between(double base, double base_margin, double new, double new_margin) {
    return WS_RUN_TO_RUN_SHIFT + hypot(base_margin / base, new_margin / new);
}

ws_change ws_compare_levels(ws_level base, ws_level new, double further_noise) {
    double noise = noise_between(base.mean, base.margin, new.mean, new.margin) + further_noise;
    double calm_noise =
        noise_between(base.calm_mean, base.calm_margin, new.calm_mean, new.calm_margin) +
        further_noise;
    ws_change result = {.base = base.mean,
                        .new = new.mean,
                        .change = new.mean / base.mean - 1,
                        .noise = expm1(noise),
                        .calm_change = new.calm_mean / base.calm_mean - 1};
    /* A hiccup widens the margin as much as it moves the mean, and so can hide a true change. */
    if (fabs(log1p(result.change)) > noise)
        result.proven = result.change;
    else if (fabs(log1p(result.calm_change)) > calm_noise && result.calm_change * result.change > 0)
        result.proven = result.calm_change;
    return result;
}
