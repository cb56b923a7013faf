/* One timer over the epochs, on every rank.
 *
 * An epoch is one call of the outermost timer around it that repeats within an attempt, which may
 * be the timer itself. Ranks are matched by counting those calls in each attempt, as their steps
 * may differ. */
#pragma once

#include "analysis/report.h"
#include "analysis/views/curve.h"
#include "replay/span_stream.h"

enum { WS_EPOCH_POINTS = 600 };

/* One epoch, or a stretch of them where there are too many. Times are the timer's, in one epoch. */
typedef struct ws_epoch_point {
    uint64_t epochs;     /* summed over the ranks; 0 if no rank has come this far */
    uint64_t own_epochs; /* these three are of the reported rank */
    uint64_t own_calls;
    double own_seconds;
    int64_t step;  /* of the first epoch, on the first rank to have it */
    double joules; /* of all ranks and epochs; NAN if unknown */
    double least;
    double most;
    int64_t slowest_rank;
    double runner_up;   /* the most of any other rank; 0 if there is none */
    int64_t start_wall; /* of the epoch on the ranks that keep pace, else of the slowest */
    int64_t end_wall;
} ws_epoch_point;

typedef struct ws_attempt_epochs {
    ws_epoch_point *points;
    size_t count;
    size_t capacity;
    uint64_t epochs;
    bool has_steps; /* of its own, and not only the one that it inherited; they lie in: */
    int64_t lowest_step;
    int64_t highest_step;
} ws_attempt_epochs;

typedef struct ws_epochs {
    const ws_run *run;
    uint32_t node;
    uint32_t epoch_node;
    int64_t rank;   /* the reported one */
    unsigned shift; /* a point holds 2^shift epochs */
    ws_attempt_epochs *attempts;
    size_t attempt_capacity;
    size_t point_count;
    ws_histogram durations; /* of the reported rank's calls */
    ws_curve joules;        /* of the reported rank, by epoch */

    struct ws_epoch_progress *processes;
    size_t process_capacity;
} ws_epochs;

/* The timer whose calls are the epochs of `row`. */
uint32_t ws_epoch_node(const ws_report *report, const ws_timer_row *row);

/* The epochs are the calls of the timer at `depth` on the row's path, where the top level is 1.
 * With no such depth, they are those of ws_epoch_node. */
ws_epochs ws_epochs_of(const ws_report *report, const ws_timer_row *row, uint32_t depth);

/* Whether a later attempt went over this step again. */
bool ws_epochs_replaced(const ws_epochs *epochs, uint32_t attempt, int64_t step);

/* Whether the point's slowest rank is clearly slower than every other. */
bool ws_epoch_rank_stands_out(const ws_epoch_point *point);

/* Fills `epochs` from a span stream, in one round or many. */
ws_span_visitor ws_epochs_visitor(ws_epochs *epochs);

void ws_epochs_transfer(ws_transfer *transfer, void *epochs);
void ws_epochs_free(ws_epochs *epochs);
