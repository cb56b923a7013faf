/* How much each earlier instant weighs in a sensor's reading: a mean over `width` that ends `delay`
 * before the tick, then an exponential `lag`, then a Gaussian `blur`. All are milliseconds. */
#pragma once

#include <stddef.h>

typedef enum ws_response_parameter {
    WS_DELAY,
    WS_LAG,
    WS_BLUR,
    WS_PARAMETERS
} ws_response_parameter;

typedef struct ws_response {
    double width;
    double parameters[WS_PARAMETERS];
    double usual_lag; /* what is known of this kind of sensor beforehand */
    double lag_spread;
} ws_response;

enum {
    WS_VARIANTS = 1 + WS_PARAMETERS, /* the response, then its derivative by each parameter */
    WS_INTEGRALS = 4,                /* enough to integrate a cubic against the response */
    WS_RESPONSE_BINS = 1100,
};
#define WS_LONGEST_LAG 40.0
#define WS_WIDEST_BLUR 10.0

/* One number for each variant, which the compiler works on together. */
typedef double ws_variants __attribute__((vector_size(WS_VARIANTS * sizeof(double)), aligned(16)));

/* A response in bins of 1 ms. Each holds the weight, and its repeated integrals up to the bin. */
typedef struct ws_response_table {
    double first_age; /* of the first bin: how long before the tick it is */
    size_t count;
    ws_variants bins[WS_RESPONSE_BINS + 1][1 + WS_INTEGRALS];
} ws_response_table;

/* With `variants` of 1, the derivatives are left out. */
void ws_response_tabulate(const ws_response *response, size_t variants, ws_response_table *table);

/* Splits an age into its bin, which is returned, and the milliseconds past that bin's start. */
static inline size_t ws_response_bin(const ws_response_table *table, double age, double *past) {
    double at = age > table->first_age ? age - table->first_age : 0;
    size_t bin = at < (double)table->count ? (size_t)(int)at : table->count;
    *past = at - (double)(int)bin;
    return bin;
}

/* The weight of all instants that are younger than `age`. */
static inline double ws_response_weight(const ws_response_table *table, double age) {
    double past;
    size_t bin = ws_response_bin(table, age, &past);
    return table->bins[bin][1][0] + table->bins[bin][0][0] * past;
}
