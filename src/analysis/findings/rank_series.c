#include "analysis/findings/rank_series.h"

#include "analysis/findings/finding.h"
#include "analysis/findings/levels.h"
#include "stats/statistics.h"

#include <stdlib.h>

enum { MOST_TIMERS = 12, FEWEST_CALLS = 4, MOST_RANKS_IN_MEDIAN = 63 };

double ws_rank_series_calls(const ws_rank_series *series, size_t bin) {
    return (double)WS_MIN(UINT64_C(1) << series->shift, series->calls - (bin << series->shift));
}

double ws_rank_series_level(const ws_rank_series *series, size_t bin) {
    return ws_bin_level(series->bins[bin].mean, series->bins[bin].peak,
                        ws_rank_series_calls(series, bin));
}

static bool keep_timer(ws_rank_series_list *list, const ws_run *run,
                       const ws_process_summary *summary, const ws_timer_stats *timer) {
    const ws_series *self = &timer->self;
    ws_rank_series series = {
        .summary = summary,
        .node = timer->node,
        .track_class = timer->track_class,
        .shift = self->shift,
        .calls = self->calls,
        .start = ws_run_time(run, summary->process, timer->first_end - timer->first_duration),
        .count = self->count + (self->calls > self->count << self->shift)};
    if (!WS_RESERVE(list->items, list->capacity, list->count + 1) ||
        !(series.bins = calloc(series.count + 1, sizeof *series.bins)))
        return false;
    for (size_t i = 0; i < series.count; i++) {
        const ws_call_bin *bin = i < self->count ? &self->bins[i] : &self->open;
        int64_t end = i < self->count ? bin->end : timer->last_end;
        series.bins[i] = (ws_rank_bin){
            (float)(bin->sum / ws_rank_series_calls(&series, i) / 1e9),
            (float)(bin->peak.value / 1e9),
            fmax(ws_run_time(run, summary->process, end), ws_rank_series_start(&series, i))};
    }
    list->items[list->count++] = series;
    return true;
}

bool ws_rank_series_keep(ws_rank_series_list *list, const ws_run *run,
                         const ws_process_summary *summary) {
    if (run->rank_count < 2 || !summary->process->is_rank)
        return true;
    const ws_timer_stats *largest[MOST_TIMERS + 1];
    size_t count = 0;
    for (size_t i = 0; i < summary->timer_count; i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        if (timer->self.calls < FEWEST_CALLS || !ws_sets_pace(summary, timer))
            continue;
        size_t at = count;
        for (; at > 0 && largest[at - 1]->usage.self < timer->usage.self; at--)
            largest[at] = largest[at - 1];
        largest[at] = timer;
        count += count < MOST_TIMERS;
    }
    for (size_t i = 0; i < count; i++)
        if (!keep_timer(list, run, summary, largest[i]))
            return false;
    return true;
}

static int64_t compare_groups(const ws_rank_series *a, const ws_rank_series *b) {
    int64_t attempts = (int64_t)a->summary->process->attempt - b->summary->process->attempt;
    return attempts ? attempts : (int64_t)a->node - b->node;
}

static int by_group_and_rank(const void *left, const void *right) {
    const ws_rank_series *a = left;
    const ws_rank_series *b = right;
    int64_t order = compare_groups(a, b);
    order = order ? order : a->summary->process->rank - b->summary->process->rank;
    return (order > 0) - (order < 0);
}

static size_t group_size(const ws_rank_series_list *list, size_t first) {
    size_t size = 1;
    while (first + size < list->count &&
           compare_groups(&list->items[first], &list->items[first + size]) == 0)
        size++;
    return size;
}

static void merge_pairs(ws_rank_series *series) {
    for (size_t i = 0; i < series->count; i += 2) {
        ws_rank_bin bin = series->bins[i];
        if (i + 1 < series->count) {
            ws_rank_bin next = series->bins[i + 1];
            double later = ws_rank_series_calls(series, i + 1);
            double weight = later / (later + ws_rank_series_calls(series, i));
            bin = (ws_rank_bin){(float)(bin.mean + (next.mean - bin.mean) * weight),
                                fmaxf(bin.peak, next.peak), next.end};
        }
        series->bins[i / 2] = bin;
    }
    series->count = (series->count + 1) / 2;
    series->shift++;
}

void ws_rank_series_line_up(ws_rank_series_list *list) {
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, by_group_and_rank);
    for (size_t first = 0, size; first < list->count; first += size) {
        size = group_size(list, first);
        unsigned shift = 0;
        for (size_t i = first; i < first + size; i++)
            shift = WS_MAX(shift, list->items[i].shift);
        for (size_t i = first; i < first + size; i++)
            while (list->items[i].shift < shift)
                merge_pairs(&list->items[i]);
    }
}

static double lower_median(double *values, size_t count) {
    return isnan(ws_quantile(values, count, 0.5)) ? NAN : values[(count - 1) / 2];
}

/* In a large job, ranks from all over it stand for the rest. */
static void find_medians(ws_series_group *group) {
    size_t taken = WS_MIN(group->count, MOST_RANKS_IN_MEDIAN);
    double means[MOST_RANKS_IN_MEDIAN];
    double levels[MOST_RANKS_IN_MEDIAN];
    double ends[MOST_RANKS_IN_MEDIAN];
    for (size_t bin = 0; bin < WS_SERIES_BINS; bin++) {
        size_t count = 0;
        for (size_t i = 0; i < taken; i++) {
            const ws_rank_series *series = &group->ranks[i * group->count / taken];
            if (bin >= series->count)
                continue;
            means[count] = series->bins[bin].mean;
            levels[count] = ws_rank_series_level(series, bin);
            ends[count++] = series->bins[bin].end;
        }
        group->mean[bin] = lower_median(means, count);
        group->level[bin] = lower_median(levels, count);
        group->end[bin] = lower_median(ends, count);
    }
    for (size_t i = 0; i < taken; i++) {
        size_t rank = i * group->count / taken;
        means[i] = (double)group->ranks[rank].calls;
    }
    group->calls = lower_median(means, taken);
}

bool ws_rank_series_next_group(const ws_rank_series_list *list, ws_series_group *group) {
    size_t first = group->ranks ? (size_t)(group->ranks - list->items) + group->count : 0;
    for (; first < list->count; first += group->count) {
        group->ranks = &list->items[first];
        group->count = group_size(list, first);
        if (group->count > 1) {
            find_medians(group);
            return true;
        }
    }
    return false;
}

void ws_rank_series_free(ws_rank_series_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].bins);
    free(list->items);
}
