#include "resolve/regression.h"

#include "support/buffer.h"
#include "support/cpu.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The priors' standard deviations, as parts of the mean watts. */
#define WATTS_SPREAD 1.0
#define SLOWNESS_SPREAD 0.5
#define LEAST_SHAPE_SPREAD 0.08
#define MOST_SHAPE_SPREAD 0.4
#define LEAST_NOISE 0.003
/* The same in milliseconds, with their means. */
#define USUAL_DELAY 5.0
#define DELAY_SPREAD 10.0
#define USUAL_BLUR 1.5
#define BLUR_SPREAD 1.5
#define LONGEST_MOVE 6.0

typedef double four __attribute__((vector_size(4 * sizeof(double)), aligned(8), may_alias));

ws_regression *ws_regression_new(const ws_design *design) {
    size_t width = design->column_count + 1;
    ws_regression *work = malloc(sizeof *work);
    double *rows = calloc((design->regular_count + design->block_count) * width, sizeof *rows);
    if (!work || !rows) {
        free(work);
        free(rows);
        return NULL;
    }
    work->design = design;
    work->rows = rows;
    work->means = rows + design->regular_count * width;
    return work;
}

void ws_regression_free(ws_regression *work) {
    if (work)
        free(work->rows);
    free(work);
}

static double dot(const double *a, const double *b, size_t count) {
    double sums[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (size_t k = 0; k < 4; k++)
            sums[k] += a[i + k] * b[i + k];
    for (; i < count; i++)
        sums[0] += a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Four rows at a time, so that the sums are loaded and stored a quarter as often; and four columns,
 * which reads a little past a row's end and sums a little above the diagonal. */
WS_INLINE void add_products(ws_matrix sums, const double *rows, size_t count, size_t width) {
    static const double zeros[WS_MATRIX_SIDE];
    for (size_t first = 0; first < count; first += 4) {
        const double *a = rows + first * width;
        const double *b = first + 1 < count ? a + width : zeros;
        const double *c = first + 2 < count ? b + width : zeros;
        const double *d = first + 3 < count ? c + width : zeros;
        for (size_t i = 0; i < width; i++) {
            const double of[] = {a[i], b[i], c[i], d[i]};
            for (size_t j = 0; j <= i; j += 4)
                *(four *)&sums[i][j] +=
                    (of[0] * *(const four *)&a[j] + of[1] * *(const four *)&b[j]) +
                    (of[2] * *(const four *)&c[j] + of[3] * *(const four *)&d[j]);
        }
    }
}

WS_WIDE_VECTORS static void add_products_faster(ws_matrix sums, const double *rows, size_t count,
                                                size_t width) {
    add_products(sums, rows, count, width);
}

/* With no `coefficients`, of the first signals alone. Returns the degrees of freedom. */
static double sum_rows(ws_regression *work, const double *coefficients, size_t stride) {
    const ws_design *design = work->design;
    size_t width = (coefficients ? design->column_count : design->activity->phase_count) + 1;
    work->width = width;
    work->stride = stride;
    for (size_t i = 0; i < width; i++)
        memset(work->sums[i], 0, (i + 4) * sizeof(double));
    size_t cursor = 0;
    size_t freedom = 0;
    for (size_t number = 0; number < design->block_count; number += stride) {
        const ws_tick_block *block = &design->blocks[number];
        double *rows =
            memset(work->rows + block->first * width, 0, block->count * width * sizeof *work->rows);
        double *restrict means = memset(work->means + number * width, 0, width * sizeof *means);
        for (size_t k = 0; k < block->count; k++) {
            const ws_tick *tick = &design->regular[block->first + k];
            double *row = rows + k * width;
            if (coefficients)
                ws_design_row(design, &work->table, coefficients, tick->time, &cursor, row);
            else
                ws_design_short_row(design, &work->table, tick->time, &cursor, row);
            row[width - 1] = tick->watts;
            for (size_t i = 0; i < width; i++)
                means[i] += row[i];
        }
        for (size_t i = 0; i < width; i++)
            means[i] /= (double)block->count;
        for (size_t k = 0; k < block->count; k++)
            for (size_t i = 0; i < width; i++)
                rows[k * width + i] -= means[i];
        if (ws_cpu_has_wide_vectors())
            add_products_faster(work->sums, rows, block->count, width);
        else
            add_products(work->sums, rows, block->count, width);
        freedom += block->count - 1;
    }
    return (double)WS_MAX(freedom, 1);
}

static void factorise(ws_regression *work) {
    for (size_t i = 0; i + 1 < work->width; i++) {
        double *row = work->root[i];
        for (size_t j = 0; j < i; j++)
            row[j] = (work->sums[i][j] - dot(row, work->root[j], j)) / work->root[j][j];
        row[i] = sqrt(fmax(work->sums[i][i] - dot(row, row, i), 0) + work->ridge[i]);
    }
}

static void solve_lower(const ws_regression *work, size_t first, double *vector) {
    for (size_t i = first; i + 1 < work->width; i++)
        vector[i] =
            (vector[i] - dot(work->root[i] + first, vector + first, i - first)) / work->root[i][i];
}

void ws_regression_solve(const ws_regression *work, double *vector) {
    solve_lower(work, 0, vector);
    for (size_t i = work->width - 1; i-- > 0;) {
        vector[i] /= work->root[i][i];
        for (size_t j = 0; j < i; j++)
            vector[j] -= work->root[i][j] * vector[i];
    }
}

/* From 0, where only the prior speaks for the column, to 1, where only the readings do. */
static double freedom_of(const ws_regression *work, size_t column) {
    double unit[WS_MOST_COLUMNS] = {0};
    unit[column] = 1;
    solve_lower(work, column, unit);
    return 1 - work->ridge[column] * dot(unit + column, unit + column, work->width - 1 - column);
}

/* `priors` are the coefficients' means and `spreads` their standard deviations beforehand. */
static void solve(ws_regression *work, const double *priors, const double *spreads, ws_fit *fit) {
    size_t count = work->width - 1;
    const double *with_reading = work->sums[count];
    double *b = fit->coefficients;
    for (size_t i = 0; i < count; i++) {
        work->ridge[i] = fit->variance * fit->redundancy / (spreads[i] * spreads[i]);
        b[i] = with_reading[i] + work->ridge[i] * priors[i];
    }
    factorise(work);
    ws_regression_solve(work, b);
    double least = LEAST_NOISE * work->design->mean_watts;
    double squares = with_reading[count];
    for (size_t i = 0; i < count; i++)
        squares -= b[i] * (with_reading[i] + work->ridge[i] * (b[i] - priors[i]));
    fit->explained = with_reading[count] > 0 ? 1 - squares / with_reading[count] : 0;
    fit->squares = fmax(squares, 0) + least * least * fit->freedom;
}

ws_fit ws_fit_roughly(ws_regression *work, ws_response response, size_t stride) {
    double mean = work->design->mean_watts;
    ws_response_tabulate(&response, 1, &work->table);
    ws_fit fit = {.response = response,
                  .variance = 1e-3 * mean * mean,
                  .redundancy = 1,
                  .shape_spread = LEAST_SHAPE_SPREAD,
                  .freedom = sum_rows(work, NULL, stride)};
    double priors[WS_MOST_PHASES] = {0};
    double spreads[WS_MOST_PHASES];
    for (size_t i = 0; i < WS_MOST_PHASES; i++)
        spreads[i] = WATTS_SPREAD * mean;
    solve(work, priors, spreads, &fit);
    fit.variance = fit.squares / fit.freedom;
    return fit;
}

double ws_regression_residual(const ws_regression *work, const ws_fit *fit, size_t tick) {
    const double *row = work->rows + tick * work->width;
    return row[work->width - 1] - dot(row, fit->coefficients, work->width - 1);
}

/* Residuals are not all noise. Neighbours may be alike; and what the signals cannot describe comes
 * back in every step, at the same spot, so that more steps do not average it away. */
static double measure_redundancy(const ws_regression *work, const ws_fit *fit) {
    const ws_design *design = work->design;
    double sums[WS_SPOTS] = {0};
    double counts[WS_SPOTS] = {0};
    double product = 0;
    for (size_t number = 0; number < design->block_count; number += work->stride) {
        const ws_tick_block *block = &design->blocks[number];
        double before = 0;
        for (size_t tick = block->first; tick < block->first + block->count; tick++) {
            double residual = ws_regression_residual(work, fit, tick);
            sums[design->spots[tick]] += residual;
            counts[design->spots[tick]]++;
            product += residual * before;
            before = residual;
        }
    }
    double between = 0;
    double spots = 0;
    for (size_t i = 0; i < WS_SPOTS; i++) {
        between += counts[i] > 0 ? sums[i] * sums[i] / counts[i] : 0;
        spots += counts[i] > 0;
    }
    double correlation = fmin(fmax(product / fit->squares, 0), 0.9);
    return fmax((1 + correlation) / (1 - correlation), between / spots / fit->variance);
}

static void learn_spreads(const ws_regression *work, ws_fit *fit) {
    size_t first_shape = 2 * work->design->activity->phase_count;
    size_t end = work->design->column_count - WS_PARAMETERS;
    double freedom = 0;
    for (size_t i = first_shape; i < end; i++)
        freedom += freedom_of(work, i);
    double squares =
        dot(fit->coefficients + first_shape, fit->coefficients + first_shape, end - first_shape);
    double mean = work->design->mean_watts;
    double spread = sqrt(squares / fmax(freedom, 1)) / mean;
    fit->shape_spread = fmin(fmax(spread, LEAST_SHAPE_SPREAD), MOST_SHAPE_SPREAD);
    fit->penalty = squares / pow(LEAST_SHAPE_SPREAD * mean, 2);
    double used = freedom + (double)first_shape;
    fit->variance = fit->squares / fmax(fit->freedom - used, fit->freedom / 4);
}

double ws_fit_refine(ws_regression *work, ws_fit *fit, size_t stride) {
    const ws_design *design = work->design;
    ws_response *response = &fit->response;
    ws_response_tabulate(response, WS_VARIANTS, &work->table);
    fit->freedom = sum_rows(work, fit->coefficients, stride);

    const double usual[WS_PARAMETERS] = {USUAL_DELAY, response->usual_lag, USUAL_BLUR};
    const double usual_spread[WS_PARAMETERS] = {DELAY_SPREAD, response->lag_spread, BLUR_SPREAD};
    size_t phase_count = design->activity->phase_count;
    size_t first_parameter = design->column_count - WS_PARAMETERS;
    double priors[WS_MOST_COLUMNS] = {0};
    double spreads[WS_MOST_COLUMNS];
    for (size_t by = 0; by < WS_PARAMETERS; by++) {
        priors[first_parameter + by] = usual[by] - response->parameters[by];
        spreads[first_parameter + by] = usual_spread[by];
    }
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < first_parameter; i++)
            spreads[i] = design->mean_watts * (i < phase_count       ? WATTS_SPREAD
                                               : i < 2 * phase_count ? SLOWNESS_SPREAD
                                                                     : fit->shape_spread);
        solve(work, priors, spreads, fit);
        learn_spreads(work, fit);
        if (round == 0)
            fit->redundancy = measure_redundancy(work, fit);
    }

    const double least[WS_PARAMETERS] = {-INFINITY, 0, 0.6};
    const double most[WS_PARAMETERS] = {INFINITY, WS_LONGEST_LAG, WS_WIDEST_BLUR};
    const double *moves = fit->coefficients + first_parameter;
    double longest = fmax(fabs(moves[WS_DELAY]), fmax(fabs(moves[WS_LAG]), fabs(moves[WS_BLUR])));
    double part = LONGEST_MOVE / fmax(longest, LONGEST_MOVE);
    longest = 0;
    for (size_t by = 0; by < WS_PARAMETERS; by++) {
        double moved = fmin(fmax(response->parameters[by] + part * moves[by], least[by]), most[by]);
        longest = fmax(longest, fabs(moved - response->parameters[by]));
        response->parameters[by] = moved;
        fit->penalty += pow((moved - usual[by]) / usual_spread[by], 2);
    }
    return longest;
}
