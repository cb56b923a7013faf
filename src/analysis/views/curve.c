#include "analysis/views/curve.h"

#include <math.h>

typedef struct ws_curve_bucket {
    ws_dot least;
    ws_dot most;
    double sum;
} bucket;

static void merge(bucket *into, const bucket *other) {
    if (other->least.value < into->least.value)
        into->least = other->least;
    if (other->most.value > into->most.value)
        into->most = other->most;
    into->sum += other->sum;
}

static void halve(ws_curve *curve) {
    for (size_t i = 0; i < WS_CURVE_BUCKETS / 2; i++) {
        curve->buckets[i] = curve->buckets[2 * i];
        merge(&curve->buckets[i], &curve->buckets[2 * i + 1]);
    }
    curve->shift++;
}

bool ws_curve_add(ws_curve *curve, ws_dot dot) {
    if (!isfinite(dot.value)) {
        if (curve->not_finite++ == 0)
            curve->not_finite_step = dot.step;
        return true;
    }
    curve->not_positive += dot.value <= 0;
    if (curve->count >> curve->shift == WS_CURVE_BUCKETS)
        halve(curve);
    size_t index = curve->count >> curve->shift;
    if (!WS_RESERVE(curve->buckets, curve->capacity, index + 1))
        return false;
    bucket one = {dot, dot, dot.value};
    if (curve->count == index << curve->shift)
        curve->buckets[index] = one;
    else
        merge(&curve->buckets[index], &one);
    if (curve->count++ == 0)
        curve->first = dot;
    curve->last = dot;
    return true;
}

size_t ws_curve_dots(const ws_curve *curve, double weight, ws_dot dots[WS_CURVE_DOTS],
                     double smooth[WS_CURVE_DOTS]) {
    uint64_t width = UINT64_C(1) << curve->shift;
    double weighted_sum = 0;
    double weights = 0;
    size_t count = 0;
    for (uint64_t done = 0; done < curve->count; done += width) {
        const bucket *at = &curve->buckets[done >> curve->shift];
        uint64_t held = WS_MIN(width, curve->count - done);
        weighted_sum = weight * weighted_sum + at->sum;
        weights = weight * weights + (double)held;
        bool rises = at->least.number < at->most.number;
        const ws_dot *kept[] = {&curve->first, rises ? &at->least : &at->most,
                                rises ? &at->most : &at->least, &curve->last};
        size_t kept_count = done + held == curve->count ? 4 : 3;
        for (size_t i = 0; i < kept_count; i++) {
            if (count > 0 && kept[i]->number <= dots[count - 1].number)
                continue;
            dots[count] = *kept[i];
            smooth[count++] = weighted_sum / weights;
        }
    }
    return count;
}

void ws_curve_transfer(ws_transfer *transfer, ws_curve *curve) {
    WS_TRANSFER_ARRAY(transfer, curve->buckets, curve->capacity, curve->capacity, NULL);
}

void ws_curve_free(ws_curve *curve) {
    ws_curve_transfer(WS_FREEING, curve);
    *curve = (ws_curve){0};
}
