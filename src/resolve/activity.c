#include "resolve/activity.h"

#include "stats/statistics.h"
#include "support/buffer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPEN = 64, MEDIAN_SAMPLES = 127, PHASE_KEYS = WS_OWNER_COUNT * WS_OWNER_COUNT };
#define ENDLESS 1e15
#define SHORTEST_SEGMENT 0.3 /* milliseconds; shorter ones join the segment before */
#define ODD_EXCESS 50.0      /* milliseconds over the median, as well as twice the median */
#define MOST_SLOWNESS 3.0

static int by_time_taken(const void *left, const void *right) {
    const ws_active_timer *a = left;
    const ws_active_timer *b = right;
    if (a->milliseconds != b->milliseconds)
        return a->milliseconds > b->milliseconds ? -1 : 1;
    return a->node < b->node ? -1 : 1;
}

/* Sets `owners`, by node: the timer's number, or WS_OWNER_UNTIMED for one that is left out. */
static bool choose_timers(const ws_excerpts *excerpts, ws_activity *activity, uint8_t *owners) {
    ws_active_timer *all = calloc(excerpts->node_count, sizeof *all);
    if (!all)
        return false;
    for (size_t i = 0; i < excerpts->count; i++) {
        const ws_excerpt_call *call = &excerpts->calls[i];
        if (call->node == WS_FOLD_NODE)
            continue;
        ws_active_timer *timer = &all[call->node];
        timer->node = call->node;
        timer->calls++;
        timer->synchronised_calls += call->synchronised;
        timer->milliseconds += call->end - call->start;
        timer->joules += call->joules;
    }
    size_t count = 0;
    for (size_t node = 0; node < excerpts->node_count; node++)
        if (all[node].milliseconds > WS_SHORTEST_MEAN_CALL * (double)all[node].calls)
            all[count++] = all[node];
    qsort(all, count, sizeof *all, by_time_taken);
    activity->timer_count = WS_MIN(count, WS_MOST_RESOLVED);
    memset(owners, WS_OWNER_UNTIMED, excerpts->node_count);
    for (size_t i = 0; i < activity->timer_count; i++) {
        activity->timers[i] = all[i];
        owners[all[i].node] = (uint8_t)i;
    }
    for (size_t i = 0; i < activity->timer_count; i++)
        for (uint32_t node = all[i].node; node; node = excerpts->parents[node])
            if (owners[node] != WS_OWNER_UNTIMED)
                activity->timers[owners[node]].family |= 1U << i;
    free(all);
    return true;
}

/* Parents before their children. */
static int by_start(const void *left, const void *right) {
    const ws_excerpt_call *a = left;
    const ws_excerpt_call *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

typedef struct painter {
    ws_activity *activity;
    const uint8_t *owners;
    const ws_excerpt_call *open[MOST_OPEN]; /* in the order of their starts */
    size_t open_count;
    const ws_excerpt_call *innermost; /* of the last segment */
    double now;
} painter;

static uint8_t owner_of(const painter *work, const ws_excerpt_call *call) {
    return !call                        ? WS_OWNER_UNTIMED
           : call->node == WS_FOLD_NODE ? WS_OWNER_UNKNOWN
                                        : work->owners[call->node];
}

static void add_unknown(ws_activity *activity, double start) {
    activity->segments[activity->count++] =
        (ws_segment){.start = start, .owner = WS_OWNER_UNKNOWN, .after = WS_OWNER_UNKNOWN};
}

/* Covers the time up to `until`, in which no call starts or ends. */
static void paint(painter *work, double until) {
    double start = work->now;
    work->now = until;
    if (until - start < SHORTEST_SEGMENT)
        return;
    const ws_excerpt_call *innermost = NULL;
    uint32_t timers = 0;
    for (size_t i = 0; i < work->open_count; i++) {
        if (work->open[i]->node != WS_FOLD_NODE)
            timers |= 1U << owner_of(work, work->open[i]);
        if (!innermost || work->open[i]->class >= innermost->class)
            innermost = work->open[i];
    }
    ws_activity *activity = work->activity;
    uint8_t owner = owner_of(work, innermost);
    uint8_t before = activity->segments[activity->count - 1].owner;
    activity->folded += owner == WS_OWNER_UNKNOWN ? until - start : 0;
    if (innermost == work->innermost && owner == before)
        return;
    bool starts = innermost && start - innermost->start < 2 * SHORTEST_SEGMENT;
    activity->segments[activity->count++] = (ws_segment){
        .start = start, .timers = timers, .owner = owner, .after = starts ? owner : before};
    work->innermost = innermost;
}

static void close_calls(painter *work, double until) {
    while (work->open_count) {
        size_t first = 0;
        for (size_t i = 1; i < work->open_count; i++)
            first = work->open[i]->end <= work->open[first]->end ? i : first;
        if (work->open[first]->end > until)
            return;
        paint(work, work->open[first]->end);
        for (work->open_count--; first < work->open_count; first++)
            work->open[first] = work->open[first + 1];
    }
}

/* Before an excerpt's first call and after its last, a call that was left out may be running. */
static void paint_all(const ws_excerpts *excerpts, painter *work) {
    const ws_excerpt_call *call = excerpts->calls;
    const ws_excerpt_call *end = call + excerpts->count;
    add_unknown(work->activity, -ENDLESS);
    for (size_t i = 0; i < excerpts->end_count; i++) {
        if (call == end || call->start >= excerpts->ends[i])
            continue;
        for (work->now = call->start; call < end && call->start < excerpts->ends[i]; call++) {
            close_calls(work, call->start);
            paint(work, call->start);
            if (work->open_count < MOST_OPEN)
                work->open[work->open_count++] = call;
        }
        close_calls(work, ENDLESS);
        add_unknown(work->activity, work->now);
    }
    work->activity->segments[work->activity->count] = (ws_segment){.start = ENDLESS};
}

typedef struct candidate {
    size_t key;
    ws_phase sum;
} candidate;

static size_t key_of(const ws_segment *segment) {
    return (size_t)segment->owner * WS_OWNER_COUNT + segment->after;
}

static int by_phase_time(const void *left, const void *right) {
    const candidate *a = left;
    const candidate *b = right;
    if (a->sum.milliseconds != b->sum.milliseconds)
        return a->sum.milliseconds > b->sum.milliseconds ? -1 : 1;
    return a->key < b->key ? -1 : 1;
}

static void assign_phases(ws_activity *activity) {
    candidate candidates[PHASE_KEYS] = {0};
    ws_segment *end = activity->segments + activity->count;
    for (const ws_segment *each = activity->segments; each < end; each++) {
        if (each->owner == WS_OWNER_UNKNOWN)
            continue;
        candidates[key_of(each)].sum.count++;
        candidates[key_of(each)].sum.milliseconds += ws_segment_length(each);
        activity->known += ws_segment_length(each);
    }
    size_t count = 0;
    for (size_t key = 0; key < PHASE_KEYS; key++)
        if (candidates[key].sum.count >= WS_FEWEST_FITTED)
            candidates[count++] = (candidate){key, candidates[key].sum};
    qsort(candidates, count, sizeof *candidates, by_phase_time);
    activity->phase_count = WS_MIN(count, WS_MOST_PHASES);
    uint8_t phases[PHASE_KEYS];
    memset(phases, WS_ODD, sizeof phases);
    for (size_t i = 0; i < activity->phase_count; i++) {
        phases[candidates[i].key] = (uint8_t)i;
        activity->phases[i] = candidates[i].sum;
    }
    for (ws_segment *each = activity->segments; each < end; each++)
        each->phase = phases[key_of(each)];
}

/* A stall draws other power than the usual call, and a few of them would decide the fit. */
static void set_stalls_aside(ws_activity *activity) {
    double lengths[WS_MOST_PHASES][MEDIAN_SAMPLES];
    size_t seen[WS_MOST_PHASES] = {0};
    size_t taken[WS_MOST_PHASES] = {0};
    ws_segment *end = activity->segments + activity->count;
    for (const ws_segment *each = activity->segments; each < end; each++) {
        size_t phase = each->phase;
        if (phase != WS_ODD &&
            seen[phase]++ * MEDIAN_SAMPLES >= taken[phase] * activity->phases[phase].count)
            lengths[phase][taken[phase]++] = ws_segment_length(each);
    }
    double longest[WS_MOST_PHASES];
    for (size_t phase = 0; phase < activity->phase_count; phase++) {
        double median = ws_quantile(lengths[phase], taken[phase], 0.5);
        longest[phase] = median + fmax(median, ODD_EXCESS);
    }
    for (ws_segment *each = activity->segments; each < end; each++) {
        if (each->phase == WS_ODD || ws_segment_length(each) <= longest[each->phase])
            continue;
        activity->phases[each->phase].count--;
        activity->phases[each->phase].milliseconds -= ws_segment_length(each);
        each->phase = WS_ODD;
    }
}

static void set_slowness(ws_activity *activity) {
    double means[WS_MOST_PHASES + 1] = {0};
    ws_segment *end = activity->segments + activity->count;
    for (ws_segment *each = activity->segments; each < end; each++) {
        if (each->phase == WS_ODD)
            continue;
        const ws_phase *phase = &activity->phases[each->phase];
        double ratio = phase->milliseconds / (double)phase->count / ws_segment_length(each);
        each->slowness = (float)WS_MIN(ratio, MOST_SLOWNESS);
        means[each->phase] += each->slowness * ws_segment_length(each) / phase->milliseconds;
    }
    for (ws_segment *each = activity->segments; each < end; each++)
        each->slowness -= (float)means[each->phase];
}

static void sum_own_time(ws_activity *activity) {
    double by_owner[WS_OWNER_COUNT][WS_OWNER_COUNT] = {0}; /* open timer, then owner */
    for (const ws_segment *each = activity->segments;
         each != WS_END(activity->segments, activity->count); each++)
        for (uint32_t rest = each->timers; rest; rest &= rest - 1)
            by_owner[__builtin_ctz(rest)][each->owner] += ws_segment_length(each);
    for (size_t i = 0; i < activity->timer_count; i++) {
        ws_active_timer *timer = &activity->timers[i];
        uint32_t anchored = 0;
        for (size_t k = 0; k < activity->timer_count; k++)
            if (timer->family >> k & 1 && ws_is_synchronised(&activity->timers[k]))
                anchored |= activity->timers[k].family;
        for (size_t k = 0; k < activity->timer_count; k++) {
            timer->own += timer->family >> k & 1 ? by_owner[i][k] : 0;
            timer->anchored += anchored >> k & 1 ? by_owner[i][k] : 0;
        }
    }
}

bool ws_activity_build(ws_excerpts *excerpts, ws_activity *activity) {
    size_t most_segments = 2 * excerpts->count + excerpts->end_count + 2;
    *activity = (ws_activity){.segments = malloc(most_segments * sizeof *activity->segments)};
    uint8_t *owners = malloc(excerpts->node_count);
    bool ok = activity->segments && owners && choose_timers(excerpts, activity, owners);
    if (ok) {
        painter work = {.activity = activity, .owners = owners};
        size_t kept = 0;
        for (size_t i = 0; i < excerpts->count; i++)
            if (owner_of(&work, &excerpts->calls[i]) != WS_OWNER_UNTIMED)
                excerpts->calls[kept++] = excerpts->calls[i];
        if ((excerpts->count = kept))
            qsort(excerpts->calls, kept, sizeof *excerpts->calls, by_start);
        paint_all(excerpts, &work);
        assign_phases(activity);
        set_stalls_aside(activity);
        set_slowness(activity);
        sum_own_time(activity);
    }
    free(owners);
    return ok;
}

void ws_activity_free(ws_activity *activity) { free(activity->segments); }

size_t ws_segment_at(const ws_activity *activity, double time, size_t guess) {
    const ws_segment *segments = activity->segments;
    size_t low = guess;
    size_t high = guess + 1;
    for (size_t stride = 1; segments[low].start > time; stride *= 2) {
        high = low;
        low -= WS_MIN(stride, low);
    }
    for (size_t stride = 1; segments[high].start <= time; stride *= 2) {
        low = high;
        high = WS_MIN(high + stride, activity->count);
    }
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(segments[middle].start <= time ? &low : &high) = middle;
    }
    return low;
}
