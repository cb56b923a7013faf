#include "analysis/findings/long_calls.h"

#include "analysis/findings/levels.h"
#include "stats/statistics.h"

#include <math.h>

enum { MOST_RHYTHMS = 4, MOST_BEGINNINGS = 8, MOST_PERIODS = 16 };

#define TIMES_USUAL 2 /* for a call to be part of a rhythm */

/* Only the longest call of each bin is known. */
typedef struct peaks {
    const ws_series *series;
    size_t count; /* with the open bin */
    double usual;
    uint64_t warm_up;
    bool expected[WS_SERIES_BINS];
} peaks;

static const ws_peak *peak_at(const peaks *all, size_t bin) {
    return bin < all->series->count ? &all->series->bins[bin].peak : &all->series->open.peak;
}

static double highest_unexpected(const peaks *all) {
    double highest = 0;
    for (size_t i = 0; i < all->count; i++)
        highest = all->expected[i] ? highest : fmax(highest, peak_at(all, i)->value);
    return highest;
}

/* If every `period`th call from `first` to the last is at least `least` long, marks those calls. */
static void mark_rhythm(peaks *all, uint64_t first, uint64_t period, double least) {
    const ws_series *series = all->series;
    size_t found = 0;
    size_t hidden = 0;
    size_t missed = 0;
    for (uint64_t call = first; call < series->calls; call += period) {
        const ws_peak *peak = peak_at(all, call >> series->shift);
        *(peak->value < least ? &missed : peak->call == call ? &found : &hidden) += 1;
    }
    /* Two are enough if they divide the run exactly, as in two epochs. */
    if (found < (series->calls == 2 * period ? 2 : 3) || missed > found / 8 || hidden > found)
        return;
    for (uint64_t call = first; call < series->calls; call += period)
        all->expected[call >> series->shift] |= peak_at(all, call >> series->shift)->call == call;
}

/* Work that is done every so many calls. There may be several rhythms, of calls of any length. */
static void mark_rhythms(peaks *all) {
    double highest = highest_unexpected(all);
    for (int round = 0; round < MOST_RHYTHMS; round++) {
        double least = fmax(TIMES_USUAL * all->usual, highest / 4);
        uint64_t calls[WS_SERIES_BINS];
        size_t count = 0;
        for (size_t i = 0; i < all->count; i++)
            if (peak_at(all, i)->value >= least)
                calls[count++] = peak_at(all, i)->call;
        for (size_t i = 0; i < WS_MIN(count, MOST_BEGINNINGS); i++) {
            for (size_t j = i + 1; j < WS_MIN(count, i + MOST_PERIODS); j++) {
                uint64_t period = calls[j] - calls[i];
                if (calls[i] <= period + all->warm_up && period >> all->series->shift && period > 1)
                    mark_rhythm(all, calls[i], period, fmax(TIMES_USUAL * all->usual, least / 2));
            }
        }
        double before = highest;
        if ((highest = highest_unexpected(all)) == before)
            return;
    }
}

static bool are_alike(double a, double b) { return a > 0.7 * b && a < 1.4 * b; }

/* About evenly spaced from the start of the run to its end, as saves every ten minutes are. One
 * call keeps a rhythm with a like one at the start or, if `last` is not 0, at the end. */
static bool keep_loose_rhythm(const ws_long_calls *found, const ws_timer_stats *timer,
                              double last_value) {
    double first = (double)found->items[0].call;
    double last = (double)found->items[found->count - 1].call;
    double calls = (double)timer->self.calls;
    if (found->count == 1)
        return (calls == 2 * first &&
                are_alike((double)timer->first_duration, found->items[0].value)) ||
               (calls <= 2 * first + 2 && are_alike(last_value, found->items[0].value));
    double period = (last - first) / (double)(found->count - 1);
    for (size_t i = 1; i < found->count; i++)
        if (fabs((double)(found->items[i].call - found->items[i - 1].call) - period) > period / 20)
            return false;
    return fabs(first - period) <= 1 + period / 20 && calls - last <= 1 + period * 1.05;
}

/* A call on a plateau, or in a bin of many long calls, is long only if it is far above those. */
static void mark_slow_stretches(peaks *all, const double *levels) {
    const ws_series *series = all->series;
    ws_bin_range plateau = ws_find_plateau(series, 1);
    double high = plateau.end ? ws_quantile_inside(levels, plateau, 0.5) : 0;
    for (size_t i = 0; i < all->count; i++) {
        double level = i + 1 >= plateau.first && i <= plateau.end ? high : 0;
        for (size_t near = i - (i > 0); series->shift >= 3 && near <= i + 1 && near < series->count;
             near++)
            level = fmax(level, levels[near]);
        all->expected[i] |= peak_at(all, i)->value < 3 * level && level > TIMES_USUAL * all->usual;
    }
}

/* Its peak's, and that of its other calls if they may hold one of `least` or more. */
static double excess_in_bin(const peaks *all, size_t bin, double least) {
    const ws_series *series = all->series;
    double peak = peak_at(all, bin)->value;
    if (bin == 0 || bin == series->count)
        return peak - all->usual;
    double others =
        series->bins[bin].sum - peak - all->usual * (double)((UINT64_C(1) << series->shift) - 1);
    return peak - all->usual + (others >= least - all->usual ? others : 0);
}

void ws_find_long_calls(ws_long_calls *found, const ws_timer_stats *timer, bool ended,
                        bool restarts) {
    const ws_series *series = &timer->self;
    double values[WS_SERIES_BINS];
    ws_bin_range full = {0, ws_series_levels(series, values)};
    peaks all = {.series = series,
                 .count = series->count + 1,
                 .usual = ws_quantile_inside(values, full, 0.5),
                 .warm_up = series->calls >= 30 ? 3 : 1};
    double last_value = 0;
    for (size_t i = 0; i < all.count; i++) {
        const ws_peak *peak = peak_at(&all, i);
        bool is_final = ended && peak->call + 1 == series->calls;
        last_value = is_final ? peak->value : last_value;
        all.expected[i] = peak->call < all.warm_up || is_final ||
                          (restarts && are_alike(peak->value, (double)timer->first_duration) &&
                           peak->value > TIMES_USUAL * all.usual);
    }
    *found = (ws_long_calls){.usual = all.usual};
    if (highest_unexpected(&all) < TIMES_USUAL * all.usual)
        return;
    mark_slow_stretches(&all, values);
    mark_rhythms(&all);

    double least = (all.usual + highest_unexpected(&all)) / 2;
    size_t others = 0;
    for (size_t i = 0; i < all.count; i++) {
        const ws_peak *peak = peak_at(&all, i);
        if (!all.expected[i] && peak->value >= least && peak->value > all.usual) {
            found->items[found->count++] = *peak;
            found->excess += excess_in_bin(&all, i, least);
        } else if (!all.expected[i]) {
            values[others++] = peak->value;
        }
    }
    found->next_longest = ws_quantile(values, others, 0.9);
    if (found->count && keep_loose_rhythm(found, timer, last_value))
        found->count = 0;
}
