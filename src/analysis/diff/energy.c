#include "analysis/diff/energy.h"

#include "support/units.h"

#include <math.h>
#include <stdlib.h>

#define MOST_COVERAGE_APART 0.03
#define LEAST_IN_LOOP 0.25  /* of a run's joules, to compare runs of different lengths */
#define ONE_OFF_MARGIN 0.05 /* taken for energy that has no repeated calls to show its spread */

static unsigned kinds_counted(const ws_run *run) {
    unsigned kinds = 0;
    for (size_t i = 0; i < run->channel_count; i++)
        if (run->channels[i].counted && !isnan(run->channels[i].joules))
            kinds |= 1U << WS_MIN(run->channels[i].record->kind, WS_CHANNEL_PLATFORM);
    return kinds;
}

static void describe_source(ws_buffer *out, const ws_run *run) {
    static const char *const kinds[] = {[WS_CHANNEL_OTHER] = "other",
                                        [WS_CHANNEL_GPU] = "GPU",
                                        [WS_CHANNEL_CPU] = "CPU",
                                        [WS_CHANNEL_MEMORY] = "memory",
                                        [WS_CHANNEL_PLATFORM] = "platform"};
    if (isnan(run->joules)) {
        ws_buffer_text(out, "none");
        return;
    }
    ws_buffer_printf(out, "%s (", ws_source_name(run->sources));
    for (unsigned kind = 0; kind < WS_COUNT(kinds); kind++)
        if (kinds_counted(run) >> kind & 1)
            ws_buffer_printf(out, "%s, ", kinds[kind]);
    ws_buffer_printf(out, "%s of the time)", ws_show_percent(run->coverage).text);
}

static bool are_comparable(const ws_run *base, const ws_run *new, ws_buffer *warning) {
    if (isnan(base->joules) && isnan(new->joules))
        return false;
    if (base->joules >= 0 && new->joules >= 0 && base->sources == new->sources &&
        kinds_counted(base) == kinds_counted(new) &&
        fabs(base->coverage - new->coverage) <= MOST_COVERAGE_APART)
        return true;
    ws_buffer_text(warning, "Energy is not compared, as its sources differ: ");
    describe_source(warning, base);
    ws_buffer_text(warning, " in the base run, ");
    describe_source(warning, new);
    ws_buffer_text(warning, " in the new.");
    return false;
}

/* What a sensor's lag can move in or out of so many seconds, as a fraction. */
static double sensor_noise(const ws_diff *diff, double seconds) {
    int64_t resolution = 0;
    for (int side = 0; side < 2; side++) {
        const ws_run *run = side ? diff->new.run : diff->base.run;
        if (run->process_count > 0)
            resolution = WS_MAX(resolution, run->processes[0]->resolution);
    }
    return (double)resolution / 1e9 / 2 / seconds;
}

static void compare_timer(const ws_diff *diff, ws_timer_diff *timer) {
    timer->joules = (ws_change){.base = timer->base ? timer->base->energy.mean : NAN,
                                .new = timer->new ? timer->new->energy.mean : NAN,
                                .change = NAN,
                                .noise = NAN};
    if (diff->energy.comparable && timer->base && timer->new)
        timer->joules = ws_compare_levels(
            timer->base->energy, timer->new->energy,
            sensor_noise(diff, fmin(timer->base->row->total, timer->new->row->total)));
}

/* One run's joules in the loop: in timers that both runs call often, and in their children. */
typedef struct loop {
    double spent;
    ws_level fair; /* at the new run's numbers of calls */
} loop;

/* By self_joules, so that timers on several tracks do not count a joule twice. */
static void add_to_loop(loop *sum, const ws_calls *own, const ws_calls *outermost,
                        uint64_t new_calls) {
    if (!own || !(own->row->self_joules > 0))
        return;
    double scale = own->row->self_joules / outermost->row->joules * (double)new_calls;
    sum->spent += own->row->self_joules;
    sum->fair.mean += outermost->energy.mean * scale;
    sum->fair.margin += outermost->energy.margin * scale;
    sum->fair.calm_mean += outermost->energy.calm_mean * scale;
    sum->fair.calm_margin += outermost->energy.calm_margin * scale;
}

static bool sum_loops(const ws_diff *diff, loop *base, loop *new) {
    const ws_timer_diff **outermost = calloc(diff->tree.count + 1, sizeof *outermost);
    if (!outermost)
        return false;
    for (size_t node = WS_ROOT_NODE + 1; node < diff->tree.count; node++) {
        const ws_timer_diff *timer = &diff->by_node[node];
        const ws_timer_diff *outer = outermost[diff->tree.nodes[node].parent];
        if (!outer && timer->base && timer->new &&isfinite(timer->joules.noise))
            outer = timer;
        outermost[node] = outer;
        if (outer) {
            add_to_loop(base, timer->base, outer->base, outer->new->row->calls);
            add_to_loop(new, timer->new, outer->new, outer->new->row->calls);
        }
    }
    free(outermost);
    return true;
}

static ws_level with_the_rest(const loop *part, double whole) {
    double rest = fmax(whole - part->spent, 0);
    return (ws_level){part->fair.mean + rest, hypot(part->fair.margin, ONE_OFF_MARGIN * rest),
                      part->fair.calm_mean + rest,
                      hypot(part->fair.calm_margin, ONE_OFF_MARGIN * rest)};
}

/* A changed number of calls within a step is a change in the work's cost, not in its amount. */
static bool have_same_length(const ws_diff *diff) {
    for (size_t node = WS_ROOT_NODE + 1; node < diff->tree.count; node++) {
        const ws_timer_diff *timer = &diff->by_node[node];
        const ws_timer_diff *parent = &diff->by_node[diff->tree.nodes[node].parent];
        bool in_loop = parent->base && parent->new && !ws_too_few_calls(parent);
        if (timer->base && timer->new && !in_loop &&
            timer->base->row->calls != timer->new->row->calls)
            return false;
    }
    return diff->timer_count > 0 || diff->base.run->steps == diff->new.run->steps;
}

bool ws_diff_energy(ws_diff *diff, ws_buffer *warning) {
    const ws_run *base = diff->base.run;
    const ws_run *new = diff->new.run;
    ws_energy_diff *energy = &diff->energy;
    *energy = (ws_energy_diff){.base = base->joules,
                               .new = new->joules,
                               .comparable = are_comparable(base, new, warning),
                               .measured = !(new->sources &WS_ESTIMATED),
                               .same_length = have_same_length(diff),
                               .fair = {NAN, NAN, NAN, NAN, 0}};
    for (size_t node = 0; node < diff->tree.count; node++)
        compare_timer(diff, &diff->by_node[node]);
    if (!energy->comparable)
        return true;
    loop before = {0};
    loop after = {0};
    if (!sum_loops(diff, &before, &after))
        return false;
    double lag = sensor_noise(diff, fmin(base->seconds, new->seconds));
    if (energy->same_length)
        energy->fair = ws_compare_levels(with_the_rest(&before, base->joules),
                                         with_the_rest(&after, new->joules), lag);
    else if (before.spent / base->joules > LEAST_IN_LOOP ||
             after.spent / new->joules > LEAST_IN_LOOP)
        energy->fair = ws_compare_levels(before.fair, after.fair, lag);
    else
        ws_buffer_text(warning, "The runs differ in length, and too little of their energy is in "
                                "timers that both call often to compare it for the same work.");
    return true;
}
