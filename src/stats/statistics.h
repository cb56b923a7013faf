/* Estimates from small samples of durations, which have outliers and are not independent. */
#pragma once

#include <stddef.h>

typedef struct ws_estimate {
    double value;
    double error; /* the standard error */
} ws_estimate;

double ws_mean(const double *values, size_t count);
double ws_squares_about_mean(const double *values, size_t count);

/* Sorts `values`. NAN if there are none. */
double ws_quantile(double *values, size_t count, double fraction);

/* The mean of the middle half, so a quarter of the values may be anything. Needs four, and
 * overwrites them. */
ws_estimate ws_middle_mean(double *values, size_t count);

/* The value that Student's t exceeds with this chance, which is under a half. */
double ws_student_point(size_t freedom, double chance);

/* Half the width of the 90% interval of the mean of values in time order. Neighbours may be
 * alike, so it goes by the means of ten stretches. Needs three. */
double ws_margin_of_mean(const double *values, size_t count);
