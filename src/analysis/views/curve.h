/* A curve of any length in bounded memory. Neighbouring points share a bucket that keeps its least
 * and its greatest, so a spike survives. */
#pragma once

#include "support/transfer.h"

enum { WS_CURVE_BUCKETS = 512, WS_CURVE_DOTS = 2 * WS_CURVE_BUCKETS + 2 };

typedef struct ws_dot {
    uint64_t number; /* its place in the whole curve; must grow from dot to dot */
    int64_t step;
    double time; /* seconds from the run's start */
    double value;
    uint32_t attempt;
} ws_dot;

/* Zeroed is empty. */
typedef struct ws_curve {
    struct ws_curve_bucket *buckets;
    size_t capacity;
    unsigned shift; /* a bucket holds 2^shift dots */
    uint64_t count; /* of finite values */
    ws_dot first;
    ws_dot last;
    uint64_t not_finite;
    int64_t not_finite_step; /* of the first such */
    uint64_t not_positive;   /* a logarithmic axis cannot show these */
} ws_curve;

/* False if out of memory. */
bool ws_curve_add(ws_curve *curve, ws_dot dot);

/* Gives the first and last dots and each bucket's extremes, in order, and their count. `smooth` is
 * the exponential mean of the buckets so far, where each keeps `weight` of the one before. */
size_t ws_curve_dots(const ws_curve *curve, double weight, ws_dot dots[WS_CURVE_DOTS],
                     double smooth[WS_CURVE_DOTS]);

void ws_curve_transfer(ws_transfer *transfer, ws_curve *curve);
void ws_curve_free(ws_curve *curve);
