/* Ridge regression of a channel's ticks on the phases, for one response. */
#pragma once

#include "resolve/design.h"

typedef struct ws_fit {
    ws_response response;
    double coefficients[WS_MOST_COLUMNS]; /* watts; a phase's are relative to the mean */
    double variance;                      /* of a reading about the fit */
    double redundancy;   /* how many readings tell as much as one independent reading; from 1 */
    double shape_spread; /* the prior of the shapes, as a part of the mean watts; it is learned */
    double squares;      /* of the residuals */
    double explained;    /* the fraction of the variance within blocks */
    double freedom;      /* readings, less blocks */
    double penalty;      /* -2 log of the priors of the response and the shapes */
} ws_fit;

enum { WS_MATRIX_SIDE = WS_MOST_COLUMNS + 4 };
typedef double ws_matrix[WS_MATRIX_SIDE][WS_MATRIX_SIDE];

/* Working space, which describes the last fit made in it. */
typedef struct ws_regression {
    const ws_design *design;
    size_t stride;  /* of the blocks that were used */
    size_t width;   /* of a row: the columns, then the reading */
    double *rows;   /* by regular tick, less their block's means */
    double *means;  /* by block */
    ws_matrix sums; /* of the products of columns; the lower triangle */
    ws_matrix root; /* the Cholesky factor of those, with the priors */
    double ridge[WS_MOST_COLUMNS];
    ws_response_table table;
} ws_regression;

/* NULL if out of memory. */
ws_regression *ws_regression_new(const ws_design *design);
void ws_regression_free(ws_regression *work);

/* Fits the first signals alone, on every `stride`th block. */
ws_fit ws_fit_roughly(ws_regression *work, ws_response response, size_t stride);

/* Fits all signals, and moves the response by one Gauss-Newton step. Returns the longest move in
 * milliseconds. */
double ws_fit_refine(ws_regression *work, ws_fit *fit, size_t stride);

/* Replaces a vector by the inverse of the last fit's normal matrix times it. */
void ws_regression_solve(const ws_regression *work, double *vector);

double ws_regression_residual(const ws_regression *work, const ws_fit *fit, size_t tick);
