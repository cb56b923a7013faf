#include "resolve/design.h"

#include "support/buffer.h"
#include "support/cpu.h"

#include <math.h>
#include <stdlib.h>

enum { BLOCK_TICKS = 32 };
/* Milliseconds. */
#define BLOCK_LENGTH 3000.0
#define LONGEST_PAUSE 3000.0 /* within a block */
#define REACH_BEFORE 45.0    /* how far a tick may see beyond its own period */
#define REACH_AFTER 10.0
#define SPOT_LENGTH 8.0
#define SHORTEST_SHAPED 4.0 /* a phase's mean length */

static bool sees_odd_segment(const ws_design *design, double time, size_t *cursor) {
    const ws_activity *activity = design->activity;
    *cursor = ws_segment_at(activity, time - design->period - REACH_BEFORE, *cursor);
    for (const ws_segment *each = &activity->segments[*cursor]; each->start < time + REACH_AFTER;
         each++)
        if (each->phase == WS_ODD)
            return true;
    return false;
}

static uint16_t spot_of(const ws_activity *activity, double time, size_t cursor) {
    const ws_segment *segment = &activity->segments[ws_segment_at(activity, time, cursor)];
    const ws_phase *phase = &activity->phases[segment->phase];
    double spots = phase->milliseconds / (double)phase->count / SPOT_LENGTH;
    double position = (time - segment->start) / ws_segment_length(segment);
    return (uint16_t)(segment->phase * WS_PHASE_SPOTS +
                      (int)(position * WS_MIN(spots, WS_PHASE_SPOTS - 0.5)));
}

static void make_blocks(ws_design *design) {
    const ws_tick *ticks = design->regular;
    size_t size = WS_MAX(BLOCK_TICKS, (size_t)(BLOCK_LENGTH / design->period));
    for (size_t first = 0, end; first < design->regular_count; first = end) {
        for (end = first + 1;
             end < design->regular_count && ticks[end].time - ticks[end - 1].time < LONGEST_PAUSE;)
            end++;
        for (size_t left = WS_MAX((end - first + size / 2) / size, 1); left > 0; left--) {
            ws_tick_block block = {first, (end - first) / left};
            for (; first < block.first + block.count; first++)
                block.watts += ticks[first].watts;
            design->mean_watts += block.watts / (double)design->regular_count;
            block.watts /= (double)block.count;
            design->blocks[design->block_count++] = block;
        }
    }
}

bool ws_design_build(const ws_activity *activity, const ws_ticks *ticks, ws_design *design) {
    *design = (ws_design){.activity = activity,
                          .period = ticks->period,
                          .regular = malloc((ticks->count + 1) * sizeof *design->regular),
                          .spots = malloc((ticks->count + 1) * sizeof *design->spots),
                          .odd = malloc((ticks->count + 1) * sizeof *design->odd),
                          .blocks = malloc((ticks->count + 1) * sizeof *design->blocks)};
    if (!design->regular || !design->spots || !design->odd || !design->blocks)
        return false;
    size_t cursor = 0;
    for (size_t i = 0; i < ticks->count; i++) {
        ws_tick tick = ticks->items[i];
        if (sees_odd_segment(design, tick.time, &cursor)) {
            design->odd[design->odd_count++] = tick;
        } else {
            design->spots[design->regular_count] =
                spot_of(activity, tick.time - SPOT_LENGTH, cursor);
            design->regular[design->regular_count++] = tick;
        }
    }
    make_blocks(design);
    design->column_count = 2 * activity->phase_count;
    for (size_t i = 0; i < WS_MIN(activity->phase_count, WS_MOST_SHAPED); i++) {
        const ws_phase *phase = &activity->phases[i];
        if (phase->milliseconds < SHORTEST_SHAPED * (double)phase->count)
            continue;
        design->shape_columns[i] = design->column_count;
        design->column_count += WS_SHAPES;
    }
    design->column_count += WS_PARAMETERS;
    return true;
}

void ws_design_free(ws_design *design) {
    free(design->regular);
    free(design->spots);
    free(design->odd);
    free(design->blocks);
}

static const ws_segment *oldest_seen(const ws_design *design, const ws_response_table *table,
                                     double time, size_t *cursor) {
    double oldest = time - table->first_age - (double)table->count;
    *cursor = ws_segment_at(design->activity, oldest, *cursor);
    return &design->activity->segments[*cursor];
}

void ws_design_short_row(const ws_design *design, const ws_response_table *table, double time,
                         size_t *cursor, double *row) {
    double older = 1;
    for (const ws_segment *each = oldest_seen(design, table, time, cursor);
         time - each->start > table->first_age; each++) {
        double newer = ws_response_weight(table, time - each[1].start);
        if (each->phase != WS_ODD)
            row[each->phase] += older - newer;
        older = newer;
    }
}

/* The repeated integrals of the response and its derivatives, up to one age. */
typedef struct integrals {
    ws_variants of[WS_INTEGRALS];
} integrals;

WS_INLINE void integrals_at(const ws_response_table *table, double age, integrals *at) {
    double x;
    const ws_variants *bin = table->bins[ws_response_bin(table, age, &x)];
    double x2 = x * x / 2;
    double x3 = x2 * x * (1.0 / 3);
    double x4 = x2 * x2 * (1.0 / 6);
    at->of[0] = bin[1] + bin[0] * x;
    at->of[1] = bin[2] + bin[1] * x + bin[0] * x2;
    at->of[2] = bin[3] + bin[2] * x + bin[1] * x2 + bin[0] * x3;
    at->of[3] = bin[4] + bin[3] * x + bin[2] * x2 + bin[1] * x3 + bin[0] * x4;
}

/* Integration by parts gives a polynomial against the response from the segment's two ends alone.
 * The factors scale each polynomial to a variance of 1. */
WS_INLINE void weigh_shapes(const integrals *start, const integrals *end, double length,
                            ws_variants *shapes) {
    double h = 2 / length;
    ws_variants sum0 = start->of[0] + end->of[0];
    ws_variants gap0 = start->of[0] - end->of[0];
    ws_variants sum1 = (start->of[1] + end->of[1]) * h;
    ws_variants gap1 = (start->of[1] - end->of[1]) * h;
    ws_variants sum2 = (start->of[2] + end->of[2]) * (h * h);
    ws_variants gap2 = (start->of[2] - end->of[2]) * (h * h);
    ws_variants gap3 = (start->of[3] - end->of[3]) * (h * h * h);
    shapes[0] = sqrt(3) * (gap1 - sum0);
    shapes[1] = sqrt(5) * (gap0 + 3 * (gap2 - sum1));
    shapes[2] = sqrt(7) * (6 * gap1 - sum0 + 15 * (gap3 - sum2));
}

WS_INLINE void add_row(const ws_design *design, const ws_response_table *table,
                       const double *coefficients, double time, size_t *cursor, double *row) {
    size_t phase_count = design->activity->phase_count;
    const ws_segment *each = oldest_seen(design, table, time, cursor);
    ws_variants predicted = {0};
    integrals start;
    integrals end;
    for (integrals_at(table, time - each->start, &start); time - each->start > table->first_age;
         each++, start = end) {
        integrals_at(table, time - each[1].start, &end);
        size_t phase = each->phase;
        if (phase == WS_ODD)
            continue;
        ws_variants seen = start.of[0] - end.of[0];
        predicted +=
            (coefficients[phase] + coefficients[phase_count + phase] * each->slowness) * seen;
        row[phase] += seen[0];
        row[phase_count + phase] += seen[0] * each->slowness;
        size_t column = design->shape_columns[phase];
        if (!column)
            continue;
        ws_variants shapes[WS_SHAPES];
        weigh_shapes(&start, &end, ws_segment_length(each), shapes);
        for (size_t k = 0; k < WS_SHAPES; k++) {
            row[column + k] += shapes[k][0];
            predicted += coefficients[column + k] * shapes[k];
        }
    }
    for (size_t by = 0; by < WS_PARAMETERS; by++)
        row[design->column_count - WS_PARAMETERS + by] = predicted[1 + by];
}

WS_WIDE_VECTORS static void add_row_faster(const ws_design *design, const ws_response_table *table,
                                           const double *coefficients, double time, size_t *cursor,
                                           double *row) {
    add_row(design, table, coefficients, time, cursor, row);
}

void ws_design_row(const ws_design *design, const ws_response_table *table,
                   const double *coefficients, double time, size_t *cursor, double *row) {
    if (ws_cpu_has_wide_vectors())
        add_row_faster(design, table, coefficients, time, cursor, row);
    else
        add_row(design, table, coefficients, time, cursor, row);
}
