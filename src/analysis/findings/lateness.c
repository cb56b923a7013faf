/* Where the waits have timers, a rank's work is the rest of its time, which includes untimed code.
 * Elsewhere it is the time in its timers, against the median rank's for the same calls. */
#include "analysis/findings/lateness.h"

#include <math.h>
#include <stdlib.h>

enum { STRETCHES = WS_LATENESS_STRETCHES };

#define LEAST_WORK 0.01 /* of a stretch, so that no fraction is of nothing */

/* One rank's work in each stretch is `own / whole`. */
typedef struct rank_work {
    double own[STRETCHES];
    double whole[STRETCHES];
} rank_work;

typedef struct picture {
    ws_lateness *lateness;
    rank_work *work; /* as the lateness's ranks */
    double stretch_seconds;
} picture;

static int by_value(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static rank_work *work_of(const picture *drawn, const ws_rank_series *series) {
    const ws_lateness *lateness = drawn->lateness;
    const int64_t *rank = bsearch(&series->summary->process->rank, lateness->ranks,
                                  lateness->rank_count, sizeof *rank, by_value);
    return &drawn->work[rank - lateness->ranks];
}

/* Adds `amount` to the stretches from `start` to `end`, evenly over that time. */
static void spread(const picture *drawn, double *stretches, double start, double end,
                   double amount) {
    start /= drawn->stretch_seconds;
    end /= drawn->stretch_seconds;
    for (size_t i = (size_t)fmin(start, STRETCHES); i < STRETCHES && (double)i < end && start < end;
         i++)
        stretches[i] +=
            amount * (fmin(end, (double)i + 1) - fmax(start, (double)i)) / (end - start);
}

static void spread_bin(const picture *drawn, double *stretches, const ws_rank_series *series,
                       size_t bin, double seconds_a_call) {
    spread(drawn, stretches, ws_rank_series_start(series, bin), series->bins[bin].end,
           seconds_a_call * ws_rank_series_calls(series, bin));
}

static void add_all_but_waits(const picture *drawn, const ws_rank_series_list *list,
                              const ws_lockstep *lockstep) {
    for (const ws_rank_series *series = list->items; series != WS_END(list->items, list->count);
         series++) {
        if (!ws_lockstep_waits_in(lockstep, series->node))
            continue;
        rank_work *work = work_of(drawn, series);
        double covered[STRETCHES] = {0};
        double end = series->bins[series->count - 1].end;
        spread(drawn, covered, series->start, end, end - series->start);
        for (size_t i = 0; i < STRETCHES; i++) {
            double more = fmax(covered[i] - work->whole[i], 0);
            work->own[i] += more;
            work->whole[i] += more;
        }
        for (size_t bin = 0; bin < series->count; bin++)
            spread_bin(drawn, work->own, series, bin, -series->bins[bin].mean);
    }
}

static void add_timers(const picture *drawn, const ws_rank_series_list *list,
                       const ws_lockstep *classes) {
    for (ws_series_group group = {0}; ws_rank_series_next_group(list, &group);) {
        if (ws_lockstep_waits_in(&classes[group.ranks->track_class], group.ranks->node))
            continue;
        for (const ws_rank_series *series = group.ranks; series != WS_END(group.ranks, group.count);
             series++) {
            rank_work *work = work_of(drawn, series);
            for (size_t bin = 0; bin < series->count && !isnan(group.mean[bin]); bin++) {
                spread_bin(drawn, work->own, series, bin, series->bins[bin].mean);
                spread_bin(drawn, work->whole, series, bin, group.mean[bin]);
            }
        }
    }
}

/* `known` is scratch, of a value for each rank. */
static void compare_ranks(const picture *drawn, size_t stretch, double *known) {
    ws_lateness *lateness = drawn->lateness;
    size_t count = 0;
    for (size_t rank = 0; rank < lateness->rank_count; rank++) {
        rank_work *work = &drawn->work[rank];
        double whole = work->whole[stretch];
        work->own[stretch] = whole > 0 ? fmax(work->own[stretch] / whole, LEAST_WORK) : NAN;
        if (whole > 0)
            known[count++] = work->own[stretch];
    }
    ws_quantile(known, count, 0.5);
    double median = count > 1 ? known[(count - 1) / 2] : NAN;
    for (size_t rank = 0; rank < lateness->rank_count; rank++)
        lateness->values[rank * STRETCHES + stretch] =
            (float)(drawn->work[rank].own[stretch] / median - 1);
}

static bool has_timed_waits(const ws_lockstep *lockstep) {
    return lockstep->has_waits && !ws_lockstep_waits_in(lockstep, WS_ROOT_NODE);
}

static void draw(const picture *drawn, const ws_rank_series_list *series,
                 const ws_lockstep *classes, double *scratch) {
    const ws_lockstep *timed = classes;
    while (timed < classes + WS_TRACK_CLASSES && !has_timed_waits(timed))
        timed++;
    if (timed < classes + WS_TRACK_CLASSES)
        add_all_but_waits(drawn, series, timed);
    else
        add_timers(drawn, series, classes);
    for (size_t stretch = 0; stretch < STRETCHES; stretch++)
        compare_ranks(drawn, stretch, scratch);
}

bool ws_lateness_make(ws_lateness *lateness, const ws_run *run, const ws_rank_series_list *series,
                      const ws_lockstep *classes) {
    *lateness = (ws_lateness){0};
    if (series->count == 0 || run->end_wall <= run->start_wall)
        return true;
    size_t most = run->process_count;
    *lateness = (ws_lateness){.stretch_count = STRETCHES,
                              .seconds = ((double)run->end_wall - (double)run->start_wall) / 1e9,
                              .ranks = calloc(most, sizeof *lateness->ranks),
                              .values = calloc(most * STRETCHES, sizeof *lateness->values)};
    picture drawn = {lateness, calloc(most, sizeof *drawn.work), lateness->seconds / STRETCHES};
    double *scratch = calloc(most, sizeof *scratch);
    bool ok = lateness->ranks && lateness->values && drawn.work && scratch;
    for (size_t i = 0; ok && i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        size_t count = lateness->rank_count;
        if (process->is_rank && (!count || lateness->ranks[count - 1] != process->rank))
            lateness->ranks[lateness->rank_count++] = process->rank;
    }
    if (ok)
        draw(&drawn, series, classes, scratch);
    free(drawn.work);
    free(scratch);
    return ok;
}

void ws_lateness_free(ws_lateness *lateness) {
    free(lateness->ranks);
    free(lateness->values);
    *lateness = (ws_lateness){0};
}
