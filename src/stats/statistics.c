#include "stats/statistics.h"

#include "support/buffer.h"

#include <math.h>
#include <stdlib.h>

enum { STRETCHES = 10 };

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void sort(double *values, size_t count) {
    for (size_t i = 1; i < count; i++) {
        if (values[i] < values[i - 1]) {
            qsort(values, count, sizeof *values, compare_values);
            return;
        }
    }
}

static double mean_of(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

static double squares_about_mean(const double *values, size_t count) {
    double mean = mean_of(values, count);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return squares;
}

double ws_quantile(double *values, size_t count, double fraction) {
    if (count == 0)
        return NAN;
    sort(values, count);
    double rank = fraction * (double)(count - 1);
    size_t below = (size_t)rank;
    double above = values[WS_MIN(below + 1, count - 1)];
    return values[below] + (above - values[below]) * (rank - (double)below);
}

/* The error is Yuen's, from the values with their outer quarters drawn in. */
ws_estimate ws_middle_mean(double *values, size_t count) {
    sort(values, count);
    size_t cut = count / 4;
    size_t kept = count - 2 * cut;
    for (size_t i = 0; i < cut; i++) {
        values[i] = values[cut];
        values[count - 1 - i] = values[count - 1 - cut];
    }
    double variance = squares_about_mean(values, count) / ((double)kept * (double)(kept - 1));
    return (ws_estimate){mean_of(values + cut, kept), sqrt(variance)};
}

/* Student's 95% point by its series in 1/freedom: within 2% from two degrees on. */
static double student(double freedom) {
    return 1.645 + (1.524 + (1.420 + 0.983 / freedom) / freedom) / freedom;
}

/* Between the means of neighbouring stretches of this length, if the values are an AR(1) series. */
static double stretch_correlation(const double *values, size_t count, double length) {
    double mean = mean_of(values, count);
    double products = 0;
    for (size_t i = 1; i < count; i++)
        products += (values[i - 1] - mean) * (values[i] - mean);
    double memory = fmin(fmax(products / squares_about_mean(values, count), 0), 0.95);
    double faded = 1 - pow(memory, length);
    return memory * faded * faded / (length * (1 - memory * memory) - 2 * memory * faded);
}

double ws_margin_of_mean(const double *values, size_t count) {
    double means[STRETCHES] = {0};
    size_t stretches = WS_MIN(count, STRETCHES);
    for (size_t i = 0; i < stretches; i++) {
        size_t first = i * count / stretches;
        means[i] = mean_of(values + first, (i + 1) * count / stretches - first);
    }
    double freedom = (double)stretches - 1;
    double variance = squares_about_mean(means, stretches) / freedom / (double)stretches;
    double correlation = stretch_correlation(values, count, (double)count / (double)stretches);
    return student(freedom) * sqrt(variance * (1 + 2 * correlation));
}
