#include "analysis/findings/slow_stretch.h"

#include "analysis/findings/levels.h"

enum { FEWEST_CALLS = 5, WARM_UP_CALLS = 3 };

#define LEAST_OF_STEP 0.08
#define LEAST_SECONDS 0.05
/* With more than either of these, the rank is slow throughout. */
#define MOST_OF_CALLS 0.8
#define MOST_OUTSIDE 0.15 /* of the excess inside */

/* A shared machine's speed wanders more within a minute. */
static const struct limits {
    double times_others;
    double share_of_run;
} brief = {2, 0.01}, lasting = {1.25, 0.002};

/* By bin: what a call takes beyond the median rank's. False if no bin is far enough above it. */
static bool find_excess(const ws_series_group *group, const ws_rank_series *series, size_t count,
                        double times_others, double *excess) {
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        double level = ws_rank_series_level(series, i);
        excess[i] = i << series->shift < WARM_UP_CALLS || isnan(group->level[i])
                        ? 0
                        : level - group->level[i];
        any |= excess[i] > 0 && level >= times_others * group->level[i];
    }
    return any;
}

static bool stands_apart(const double *excess, size_t count, ws_bin_range range) {
    double inside = ws_quantile_inside(excess, range, 0.5);
    double outside = ws_quantile_outside(excess, count, range, 0.5);
    double spread = ws_quantile_outside(excess, count, range, 0.7) - outside;
    return (double)(range.end - range.first) <= MOST_OF_CALLS * (double)count &&
           outside < MOST_OUTSIDE * inside && inside - outside > 10 * spread &&
           ws_quantile_inside(excess, range, 0.2) > inside / 3;
}

/* A rank that is late ends its calls after the others; one that waits does not. */
static bool falls_behind(const ws_series_group *group, const ws_rank_series *series,
                         ws_bin_range range, double excess) {
    double lag = 0;
    for (size_t i = range.first; i < range.end; i++)
        lag += (series->bins[i].end - group->end[i]) / (double)(range.end - range.first);
    return lag - (series->bins[0].end - group->end[0]) > excess / 4;
}

static void examine(ws_finding_context *context, const ws_series_group *group,
                    const ws_rank_series *series) {
    double run_seconds = ws_process_seconds(series->summary->process);
    const struct limits *limits = run_seconds < WS_BRIEF_SECONDS ? &brief : &lasting;
    size_t count = (size_t)(series->calls >> series->shift);
    double bin_calls = ws_rank_series_calls(series, 0);
    double excess[WS_SERIES_BINS];
    if (!find_excess(group, series, count, limits->times_others, excess))
        return;
    ws_bin_range range = ws_highest_range(excess, count, 1, (size_t)ceil(FEWEST_CALLS / bin_calls));
    if (!range.end || !stands_apart(excess, count, range))
        return;

    /* A stretch seldom begins or ends just where a bin does. */
    double usual = ws_quantile_inside(excess, range, 0.5);
    double others = ws_quantile_inside(group->level, range, 0.5);
    ws_bin_range wide = range;
    wide.first -= excess[wide.first - 1] > usual / 5;
    wide.end += wide.end < count && excess[wide.end] > usual / 5;
    double lost = 0;
    double longest = 0;
    for (size_t i = wide.first; i < wide.end; i++) {
        lost += excess[i] * bin_calls;
        longest = fmax(longest, fmin(series->bins[i].peak - others, excess[i] * bin_calls));
    }
    ws_period when = {ws_rank_series_start(series, wide.first), series->bins[wide.end - 1].end};
    double of_step = lost / fmax(when.end - when.start - lost, lost / 1e3);
    if (others + usual >= limits->times_others * others && of_step >= LEAST_OF_STEP &&
        lost >= fmax(limits->share_of_run * run_seconds, LEAST_SECONDS) &&
        lost >= 3 * longest && /* else a few long calls make it, and they are spikes */
        (context->classes[series->track_class].has_waits ||
         falls_behind(group, series, range, usual)))
        ws_add_candidate(&context->candidates, &(ws_finding_candidate){.summary = series->summary,
                                                                       .node = series->node,
                                                                       .usual = others,
                                                                       .seen = others + usual,
                                                                       .seconds = lost,
                                                                       .stretch = {when, of_step}});
}

void ws_find_slow_stretches(ws_finding_context *context) {
    for (ws_series_group group = {0}; ws_rank_series_next_group(context->series, &group);) {
        if (ws_is_wait(context, group.ranks->node))
            continue;
        /* Calls of the same number are the same work only on ranks that make as many. */
        for (size_t i = 0; i < group.count; i++)
            if (fabs((double)group.ranks[i].calls - group.calls) <= 2 + 0.02 * group.calls)
                examine(context, &group, &group.ranks[i]);
    }
    ws_sort_candidates(&context->candidates);
}
