#include "stats/statistics.h"

#include "support/buffer.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum { STRETCHES = 10, SHORT_LIST = 128 };

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Findings sort thousands of short lists, some of them again, and qsort is slow at both. */
static void sort(double *values, size_t count) {
    for (size_t i = 1; i < count; i++) {
        double value = values[i];
        if (value < values[i - 1] && count > SHORT_LIST) {
            qsort(values, count, sizeof *values, compare_values);
            return;
        }
        size_t at = i;
        for (; at && value < values[at - 1]; at--)
            values[at] = values[at - 1];
        values[at] = value;
    }
}

double ws_mean(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

double ws_squares_about_mean(const double *values, size_t count) {
    double mean = ws_mean(values, count);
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
    double variance = ws_squares_about_mean(values, count) / ((double)kept * (double)(kept - 1));
    return (ws_estimate){ws_mean(values + cut, kept), sqrt(variance)};
}

/* The chance that |t| is below sqrt(freedom) tan(angle): a finite series, for whole degrees. */
static double student_within(size_t freedom, double angle) {
    bool odd = freedom % 2;
    double cosine = cos(angle);
    double term = odd ? cosine : 1;
    double sum = 0;
    for (size_t power = odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double ws_student_point(size_t freedom, double chance) {
    assert(freedom > 0);
    double low = 0;
    double high = M_PI_2;
    while (high - low > 1e-7) {
        double middle = (low + high) / 2;
        *(student_within(freedom, middle) < 1 - 2 * chance ? &low : &high) = middle;
    }
    return sqrt((double)freedom) * tan(high);
}

/* Between the means of neighbouring stretches of this length, if the values are an AR(1) series. */
static double stretch_correlation(const double *values, size_t count, double length) {
    double mean = ws_mean(values, count);
    double products = 0;
    for (size_t i = 1; i < count; i++)
        products += (values[i - 1] - mean) * (values[i] - mean);
    double memory = fmin(fmax(products / ws_squares_about_mean(values, count), 0), 0.95);
    double faded = 1 - pow(memory, length);
    return memory * faded * faded / (length * (1 - memory * memory) - 2 * memory * faded);
}

double ws_margin_of_mean(const double *values, size_t count) {
    double means[STRETCHES] = {0};
    size_t stretches = WS_MIN(count, STRETCHES);
    for (size_t i = 0; i < stretches; i++) {
        size_t first = i * count / stretches;
        means[i] = ws_mean(values + first, (i + 1) * count / stretches - first);
    }
    double freedom = (double)stretches - 1;
    double variance = ws_squares_about_mean(means, stretches) / freedom / (double)stretches;
    double correlation = stretch_correlation(values, count, (double)count / (double)stretches);
    return ws_student_point(stretches - 1, 0.05) * sqrt(variance * (1 + 2 * correlation));
}
