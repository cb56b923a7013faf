#include "resolve/response.h"

#include "support/buffer.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { MOST_PADDING = 3 * (int)WS_WIDEST_BLUR + 2 };
#define STEP 0.05 /* milliseconds, for the derivatives */

/* The box starts at bin `padding`, which leaves room for the blur. The weights sum to 1. */
static void weigh(double width, const double *parameters, size_t padding, size_t count,
                  double *weights) {
    double lagged[WS_RESPONSE_BINS + 2 * MOST_PADDING] = {0};
    double kept = parameters[WS_LAG] / (1 + parameters[WS_LAG]);
    for (size_t i = padding; i < count; i++) {
        double box = WS_MAX(0, WS_MIN(1, width - (double)(i - padding)));
        lagged[padding + i] = kept * lagged[padding + i - 1] + (1 - kept) * box;
    }
    double taps[2 * MOST_PADDING + 1];
    for (size_t k = 0; k <= 2 * padding; k++) {
        double distance = ((double)k - (double)padding) / parameters[WS_BLUR];
        taps[k] = exp(-distance * distance / 2);
    }
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        weights[i] = 0;
        for (size_t k = 0; k <= 2 * padding; k++)
            weights[i] += taps[k] * lagged[i + k];
        total += weights[i];
    }
    for (size_t i = 0; i < count; i++)
        weights[i] /= total;
}

static void integrate(ws_response_table *table, size_t variant, const double *weights) {
    double sums[WS_INTEGRALS] = {0};
    for (size_t i = 0; i <= table->count; i++) {
        double weight = i < table->count ? weights[i] : 0;
        table->bins[i][0][variant] = weight;
        for (size_t order = 0; order < WS_INTEGRALS; order++)
            table->bins[i][1 + order][variant] = sums[order];
        sums[3] += sums[2] + sums[1] / 2 + sums[0] / 6 + weight / 24;
        sums[2] += sums[1] + sums[0] / 2 + weight / 6;
        sums[1] += sums[0] + weight / 2;
        sums[0] += weight;
    }
}

void ws_response_tabulate(const ws_response *response, size_t variants, ws_response_table *table) {
    const double *parameters = response->parameters;
    size_t padding = (size_t)(3 * parameters[WS_BLUR]) + 2;
    table->first_age = parameters[WS_DELAY] - (double)padding;
    table->count = 2 * padding + (size_t)(response->width + 6 * parameters[WS_LAG]) + 2;
    assert(padding <= MOST_PADDING && table->count <= WS_RESPONSE_BINS);
    double weights[WS_RESPONSE_BINS + 2] = {0}; /* with a zero at each end */
    weigh(response->width, parameters, padding, table->count, weights + 1);
    integrate(table, 0, weights + 1);
    for (size_t by = 0; by + 1 < variants; by++) {
        double moved[WS_PARAMETERS];
        double slopes[WS_RESPONSE_BINS];
        memcpy(moved, parameters, sizeof moved);
        moved[by] += STEP;
        if (by != WS_DELAY)
            weigh(response->width, moved, padding, table->count, slopes);
        for (size_t i = 0; i < table->count; i++)
            slopes[i] = by == WS_DELAY ? (weights[i] - weights[i + 2]) / 2
                                       : (slopes[i] - weights[i + 1]) / STEP;
        integrate(table, 1 + by, slopes);
    }
}
