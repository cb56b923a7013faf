#include "resolve/timer_watts.h"

#include "support/buffer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FARTHEST_BLOCK 3000.0 /* milliseconds from a segment */

/* An amount of energy that is `constant + weights . coefficients`, and the time that it is of. */
typedef struct linear_energy {
    double time;
    double constant;
    double weights[WS_MOST_COLUMNS];
    double variance; /* that does not come from the coefficients */
} linear_energy;

typedef struct timer_sums {
    linear_energy timers[WS_MOST_RESOLVED];
    linear_energy leftovers[WS_OWNER_COUNT]; /* of odd segments; the time is in ticks */
    double odd_time[WS_MOST_RESOLVED][WS_OWNER_COUNT];
} timer_sums;

static double distance_to(const ws_design *design, size_t block, double time) {
    const ws_tick *first = &design->regular[design->blocks[block].first];
    return WS_MAX(first->time - design->period - time,
                  time - first[design->blocks[block].count - 1].time);
}

/* For times in order. */
static size_t nearest_block(const ws_design *design, size_t block, double time) {
    while (block + 1 < design->block_count &&
           distance_to(design, block + 1, time) < distance_to(design, block, time))
        block++;
    return block;
}

/* Adds `time` at the block's base level: its mean reading, less what the fit explains of that. */
static void add_level(const ws_regression *work, size_t block, double time, linear_energy *energy) {
    const double *means = work->means + block * work->width;
    energy->constant += time * work->design->blocks[block].watts;
    for (size_t i = 0; i + 1 < work->width; i++)
        energy->weights[i] -= time * means[i];
}

static void add_segments(const ws_regression *work, const ws_fit *fit, timer_sums *sums) {
    const ws_design *design = work->design;
    const ws_activity *activity = design->activity;
    const ws_segment *each = activity->segments;
    const ws_segment *end = each + activity->count;
    for (size_t block = 0; block < design->block_count; block++) {
        double times[WS_MOST_RESOLVED] = {0};
        for (; each < end && nearest_block(design, block, each->start) == block; each++) {
            double length = ws_segment_length(each);
            bool odd = each->phase == WS_ODD;
            if (each->owner == WS_OWNER_UNKNOWN ||
                (!odd && distance_to(design, block, each->start) > FARTHEST_BLOCK))
                continue;
            for (uint32_t rest = each->timers; rest; rest &= rest - 1) {
                int timer = __builtin_ctz(rest);
                if (odd) {
                    sums->odd_time[timer][each->owner] += length;
                } else {
                    times[timer] += length;
                    sums->timers[timer].weights[each->phase] += length;
                }
            }
        }
        for (size_t i = 0; i < activity->timer_count; i++) {
            add_level(work, block, times[i], &sums->timers[i]);
            sums->timers[i].time += times[i];
            sums->timers[i].variance +=
                times[i] * times[i] * fit->variance / (double)design->blocks[block].count;
        }
    }
}

/* The owner of the odd segment that weighs most in the tick. */
static uint8_t odd_owner(const ws_regression *work, double time, size_t cursor, double *weight) {
    uint8_t owner = WS_OWNER_UNKNOWN;
    double most = 0;
    *weight = 0;
    for (const ws_segment *each = &work->design->activity->segments[cursor];
         time - each->start > work->table.first_age; each++) {
        if (each->phase != WS_ODD)
            continue;
        double own = ws_response_weight(&work->table, time - each->start) -
                     ws_response_weight(&work->table, time - each[1].start);
        *weight += own;
        owner = own > most ? each->owner : owner;
        most = fmax(most, own);
    }
    return owner;
}

/* Odd segments get what is left of the ticks that see them, after the fitted phases' part. */
static void add_leftovers(const ws_regression *work, const ws_fit *fit, timer_sums *sums) {
    const ws_design *design = work->design;
    size_t cursor = 0;
    size_t block = 0;
    for (const ws_tick *tick = design->odd; tick != WS_END(design->odd, design->odd_count);
         tick++) {
        double row[WS_MOST_COLUMNS] = {0};
        ws_design_row(design, &work->table, fit->coefficients, tick->time, &cursor, row);
        double weight;
        linear_energy *leftover = &sums->leftovers[odd_owner(work, tick->time, cursor, &weight)];
        if (weight < 0.02)
            continue;
        block = nearest_block(design, block, tick->time);
        add_level(work, block, weight - 1, leftover);
        for (size_t i = 0; i + WS_PARAMETERS < design->column_count; i++)
            leftover->weights[i] -= row[i];
        leftover->constant += tick->watts;
        leftover->time += weight;
        leftover->variance += fit->variance;
    }
}

static void add_odd_time(const ws_regression *work, const ws_fit *fit, const timer_sums *sums,
                         size_t owner, double time, linear_energy *energy) {
    const ws_design *design = work->design;
    const linear_energy *leftover = &sums->leftovers[owner];
    double range = ws_watts_range(design->activity, fit);
    energy->time += time;
    if (leftover->time < 0.5) {
        energy->constant += time * design->mean_watts;
        energy->variance += pow(time * fmax(range, design->mean_watts) / 2, 2);
        return;
    }
    double scale = time / leftover->time;
    energy->constant += scale * leftover->constant;
    for (size_t i = 0; i < design->column_count; i++)
        energy->weights[i] += scale * leftover->weights[i];
    /* A sensor that sees only part of each period takes a sample of the odd calls. */
    double unseen = fmax(1 - fit->response.width / design->period, 0);
    energy->variance +=
        scale * scale * leftover->variance + unseen * pow(time * range / 4, 2) / leftover->time;
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* By block: the sum of the rows times their residuals. To free. */
static double *score_blocks(const ws_regression *work, const ws_fit *fit) {
    const ws_design *design = work->design;
    double *scores = calloc(design->block_count * work->width, sizeof *scores);
    for (size_t number = 0; scores && number < design->block_count; number++) {
        const ws_tick_block *block = &design->blocks[number];
        for (size_t tick = block->first; tick < block->first + block->count; tick++) {
            double residual = ws_regression_residual(work, fit, tick);
            for (size_t i = 0; i < work->width; i++)
                scores[number * work->width + i] += residual * work->rows[tick * work->width + i];
        }
    }
    return scores;
}

/* The noise is the larger of two estimates: by the model, and by how much the blocks disagree. */
static ws_watts evaluate(const ws_regression *work, const ws_fit *fit, const double *scores,
                         const linear_energy *energy) {
    size_t count = work->design->column_count;
    double influence[WS_MOST_COLUMNS];
    memcpy(influence, energy->weights, sizeof influence);
    ws_regression_solve(work, influence);
    double variance = fit->variance * fit->redundancy;
    double hidden = 0;
    for (size_t i = 0; i < count; i++)
        hidden += variance * work->ridge[i] * influence[i] * influence[i];
    double by_model = variance * dot(influence, energy->weights, count) - hidden;
    double by_blocks = 0;
    for (size_t block = 0; block < work->design->block_count; block++)
        by_blocks += pow(dot(influence, scores + block * work->width, count), 2);
    double noise = fmax(by_model, 1.2 * by_blocks);
    return (ws_watts){(energy->constant + dot(energy->weights, fit->coefficients, count)) /
                          energy->time,
                      2 * sqrt(noise + hidden + energy->variance) / energy->time};
}

bool ws_timer_watts(const ws_regression *work, const ws_fit *fit, ws_watts *watts) {
    timer_sums *sums = calloc(1, sizeof *sums);
    double *scores = sums ? score_blocks(work, fit) : NULL;
    if (scores) {
        add_segments(work, fit, sums);
        add_leftovers(work, fit, sums);
        for (size_t i = 0; i < work->design->activity->timer_count; i++) {
            for (size_t owner = 0; owner < WS_OWNER_UNKNOWN; owner++)
                if (sums->odd_time[i][owner] > 0)
                    add_odd_time(work, fit, sums, owner, sums->odd_time[i][owner],
                                 &sums->timers[i]);
            watts[i] = evaluate(work, fit, scores, &sums->timers[i]);
        }
    }
    bool ok = scores != NULL;
    free(sums);
    free(scores);
    return ok;
}

double ws_watts_range(const ws_activity *activity, const ws_fit *fit) {
    double least = 0;
    double most = 0;
    for (size_t i = 0; i < activity->phase_count; i++) {
        if (activity->phases[i].milliseconds < 0.02 * activity->known)
            continue;
        least = fmin(least, fit->coefficients[i]);
        most = fmax(most, fit->coefficients[i]);
    }
    return most - least;
}
