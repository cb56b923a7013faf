/* A machine disturbs launches in several ways, so there is a t-test for each, on logarithms. A slow
 * drift cancels within pairs of neighbouring launches. Independent noise is best judged from all
 * launches pooled. A busy spell spoils one pair, or only ever adds time, which leaves the fastest
 * calls of the faster launches as they were. */
#include "analysis/diff/spread.h"

#include "stats/statistics.h"

#include <assert.h>

/* Each test's chance of calling an unchanged figure worse. They mostly err together. */
#define PAIRED_CHANCE 0.015
#define POOLED_CHANCE 0.01
#define FASTER_HALF_CHANCE 0.025
#define CALM_PAIRS_CHANCE 0.005

#define LEAST_SPREAD 0.01 /* as a few launches may agree more closely by luck */

enum { FEWEST_TO_DROP_A_PAIR = 4 };

typedef struct sample {
    double values[WS_MOST_LAUNCHES];
    size_t count;
} sample;

typedef struct test {
    double shift;
    double noise;
} test;

static double mean_of(const sample *launches) { return ws_mean(launches->values, launches->count); }

static double squares_of(const sample *launches) {
    return ws_squares_about_mean(launches->values, launches->count);
}

static double margin(double squares, size_t freedom, double chance) {
    double spread = sqrt(squares / (double)freedom);
    return ws_student_point(freedom, chance) * (spread < LEAST_SPREAD ? LEAST_SPREAD : spread);
}

static void drop_farthest(sample *shifts) {
    double median = ws_quantile(shifts->values, shifts->count, 0.5);
    shifts->count--;
    if (median - shifts->values[0] > shifts->values[shifts->count] - median)
        shifts->values[0] = shifts->values[shifts->count];
}

static test paired(const sample *base, const sample *new, bool drops_one, double chance) {
    if (base->count != new->count || (drops_one && base->count < FEWEST_TO_DROP_A_PAIR))
        return (test){NAN, NAN};
    sample shifts = *new;
    for (size_t i = 0; i < shifts.count; i++)
        shifts.values[i] -= base->values[i];
    if (drops_one)
        drop_farthest(&shifts);
    return (test){mean_of(&shifts), margin(squares_of(&shifts), shifts.count - 1, chance) /
                                        sqrt((double)shifts.count)};
}

/* Draws those above the middle one down to it. Returns how many it left alone. */
static size_t cut_slower_half(sample *launches) {
    size_t kept = launches->count / 2 + 1;
    (void)ws_quantile(launches->values, launches->count, 0.5);
    for (size_t i = kept; i < launches->count; i++)
        launches->values[i] = launches->values[kept - 1];
    return kept;
}

static test pooled(sample *base, sample *new, bool faster_half, double chance) {
    size_t base_kept = faster_half ? cut_slower_half(base) : base->count;
    size_t new_kept = faster_half ? cut_slower_half(new) : new->count;
    return (test){mean_of(new) - mean_of(base),
                  margin(squares_of(base) + squares_of(new), base_kept + new_kept - 2, chance) *
                      sqrt(1 / (double)base_kept + 1 / (double)new_kept)};
}

typedef struct side {
    double mean;
    sample means; /* these three are logarithms */
    sample calm;
    sample fast;
} side;

static void fill_side(side *into, const ws_level *levels, size_t count) {
    assert(count > 0 && count <= WS_MOST_LAUNCHES);
    *into = (side){.means.count = count, .calm.count = count, .fast.count = count};
    for (size_t i = 0; i < count; i++) {
        into->mean += levels[i].mean / (double)count;
        into->means.values[i] = log(levels[i].mean);
        into->calm.values[i] = log(levels[i].calm_mean);
        into->fast.values[i] = log(levels[i].fast);
    }
}

ws_change ws_compare_launches(const ws_level *base, size_t base_count, const ws_level *new,
                              size_t new_count, double weight, double further_noise) {
    assert(base_count + new_count >= 3);
    side before;
    side after;
    fill_side(&before, base, base_count);
    fill_side(&after, new, new_count);
    double shift = log(after.mean / before.mean);
    double noise = further_noise +
                   fmin(paired(&before.means, &after.means, false, PAIRED_CHANCE * weight).noise,
                        pooled(&before.means, &after.means, false, POOLED_CHANCE * weight).noise);
    const test calm[] = {pooled(&before.fast, &after.fast, true, FASTER_HALF_CHANCE * weight),
                         paired(&before.calm, &after.calm, true, CALM_PAIRS_CHANCE * weight)};
    ws_change result = {.base = before.mean,
                        .new = after.mean,
                        .change = after.mean / before.mean - 1,
                        .noise = expm1(noise),
                        .calm_change = expm1(calm[0].shift)};
    if (fabs(shift) > noise)
        result.proven = result.change;
    for (size_t i = 0; result.proven == 0 && i < WS_COUNT(calm); i++) {
        /* The means decide where they are sharp enough to rule the calm figure out. */
        bool is_possible = fabs(calm[i].shift - shift) <= noise;
        if (is_possible && fabs(calm[i].shift) > calm[i].noise + further_noise)
            result.proven = result.calm_change = expm1(calm[i].shift);
    }
    return result;
}
