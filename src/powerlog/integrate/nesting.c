#include "powerlog/integrate/nesting.h"

#include "support/buffer.h"
#include "support/clock.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST_NESTING = 16, /* deeper windows add no detail */
    /* Between its inner windows, a window draws at most this many times its mean power. Rounding
     * would otherwise put joules into gaps of a microsecond. */
    HIGHEST_PEAK = 10
};

typedef struct output {
    ws_spill *spill;
    ws_chain_end *chain;
    int64_t slack;
} output;

static void put(const output *out, int64_t start, int64_t end, double watts) {
    assert(start <= end && watts >= 0);
    if (start < end)
        ws_spill_append(out->spill, out->chain, (ws_power_segment){start, end, watts, watts});
}

static int compare_times(int64_t a, int64_t b) { return (a > b) - (a < b); }

/* A window comes before those inside it. */
static int by_start(const void *a, const void *b) {
    const ws_power_segment *x = a;
    const ws_power_segment *y = b;
    return x->start != y->start ? compare_times(x->start, y->start)
           : x->end != y->end
               ? compare_times(y->end, x->end)
               : (x->start_watts < y->start_watts) - (x->start_watts > y->start_watts);
}

static int by_end(const void *a, const void *b) {
    return compare_times(((const ws_power_segment *)a)->end, ((const ws_power_segment *)b)->end);
}

static bool put_sum(const output *out, const ws_power_segment *starting, size_t count) {
    ws_power_segment *ending = malloc(count * sizeof *ending);
    if (!ending)
        return false;
    memcpy(ending, starting, count * sizeof *ending);
    qsort(ending, count, sizeof *ending, by_end);
    double watts = 0;
    int64_t now = 0;
    for (size_t started = 0, ended = 0; ended < count;) {
        bool starts = started < count && starting[started].start < ending[ended].end;
        int64_t next = starts ? starting[started].start : ending[ended].end;
        if (started > ended)
            put(out, now, next, fmax(watts, 0));
        else
            watts = 0;
        watts += starts ? starting[started++].start_watts : -ending[ended++].start_watts;
        now = next;
    }
    free(ending);
    return true;
}

/* One of the outermost windows of a list, cut to what no earlier one covers. */
typedef struct window {
    int64_t start;
    int64_t end;
    double joules;
    const ws_power_segment *inner; /* those inside it, up to the next outermost one */
    const ws_power_segment *inner_end;
} window;

/* Takes the window at `*next`, with those inside it. Time before `from` is covered already. */
static window take_window(const ws_power_segment **next, const ws_power_segment *end, int64_t from,
                          int64_t slack) {
    const ws_power_segment *outer = (*next)++;
    window taken = {WS_MIN(WS_MAX(outer->start, from), outer->end), outer->end, .inner = *next};
    bool only_rounding = taken.start - outer->start <= slack && taken.start < taken.end;
    taken.joules =
        outer->start_watts * ws_seconds(taken.end - (only_rounding ? outer->start : taken.start));
    while (*next < end && (*next)->end <= outer->end)
        ++*next;
    taken.inner_end = *next;
    return taken;
}

/* Spreads the window's joules over it: its inner windows get theirs, and the time between them gets
 * the rest. If that does not add up, the inner windows are scaled. */
static void put_window(const output *out, window outer, unsigned depth) {
    int64_t inner_time = 0;
    double inner_joules = 0;
    window inner = {.end = outer.start};
    for (const ws_power_segment *next = outer.inner;
         next < outer.inner_end && depth < DEEPEST_NESTING;) {
        inner = take_window(&next, outer.inner_end, WS_MAX(inner.end, outer.start), out->slack);
        inner_time += inner.end - inner.start;
        inner_joules += inner.joules;
    }
    if (outer.start == outer.end)
        return;
    double mean_watts = outer.joules / ws_seconds(outer.end - outer.start);
    if (inner_joules == 0) {
        put(out, outer.start, outer.end, mean_watts);
        return;
    }
    double between = ws_seconds(outer.end - outer.start - inner_time);
    double watts = between > 0 ? fmax(outer.joules - inner_joules, 0) / between : 0;
    watts = fmin(watts, HIGHEST_PEAK * mean_watts);
    double joules_for_inner = fmax(outer.joules - watts * between, 0);
    int64_t now = outer.start;
    for (const ws_power_segment *next = outer.inner; next < outer.inner_end;) {
        inner = take_window(&next, outer.inner_end, now, out->slack);
        if (inner.start == inner.end)
            continue;
        put(out, now, inner.start, watts);
        inner.joules = inner.joules / inner_joules * joules_for_inner;
        put_window(out, inner, depth + 1);
        now = inner.end;
    }
    put(out, now, outer.end, watts);
}

static void put_windows(const output *out, const ws_power_segment *windows, size_t count) {
    window outer = {.end = INT64_MIN};
    for (const ws_power_segment *next = windows; next < windows + count;) {
        outer = take_window(&next, windows + count, outer.end, out->slack);
        put_window(out, outer, 0);
    }
}

bool ws_flatten_intervals(const ws_log *log, ws_chain chain, size_t count, ws_overlap_rule rule,
                          ws_chain_end *out, uint64_t *overlaps) {
    ws_power_segment *intervals = calloc(count, sizeof *intervals);
    if (!intervals)
        return false;
    ws_log_cursor cursor;
    ws_spill_open(&cursor, log, chain);
    for (size_t i = 0; i < count && ws_spill_next(&cursor, &intervals[i]); i++) {
        intervals[i].start -= log->spill->shift;
        intervals[i].end -= log->spill->shift;
    }
    qsort(intervals, count, sizeof *intervals, by_start);
    int64_t covered = intervals[0].end;
    for (size_t i = 1; i < count; i++) {
        *overlaps +=
            intervals[i].start + rule.slack < covered || (!rule.add && intervals[i].end <= covered);
        covered = WS_MAX(covered, intervals[i].end);
    }
    output to = {log->spill, out, rule.slack};
    bool ok = !cursor.failed && (!rule.add || put_sum(&to, intervals, count));
    if (ok && !rule.add)
        put_windows(&to, intervals, count);
    free(intervals);
    return ok;
}
