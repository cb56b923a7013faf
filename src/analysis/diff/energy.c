#include "analysis/diff/energy.h"

#include "analysis/diff/basis.h"
#include "analysis/diff/overall.h"
#include "support/units.h"

#include <math.h>

#define MOST_COVERAGE_APART 0.03
#define LEAST_IN_LOOP 0.25 /* of a run's joules, to compare runs of different lengths */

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

static bool are_alike(const ws_run *a, const ws_run *b) {
    return (isnan(a->joules) && isnan(b->joules)) ||
           (a->joules >= 0 && b->joules >= 0 && a->sources == b->sources &&
            kinds_counted(a) == kinds_counted(b) &&
            fabs(a->coverage - b->coverage) <= MOST_COVERAGE_APART);
}

/* The first launch whose energy is unlike that of the first of all, or 0. */
static size_t find_unlike(const ws_diff *diff) {
    for (size_t i = 1; i < diff->launch_count; i++)
        if (!are_alike(diff->launches[0].run, diff->launches[i].run))
            return i;
    return 0;
}

static bool warn_of_sources(ws_diff *diff, size_t unlike) {
    ws_buffer text = {0};
    describe_source(&text, diff->launches[0].run);
    ws_buffer_text(&text, " in the base run, ");
    describe_source(&text, diff->launches[unlike].run);
    bool ok =
        !text.failed &&
        ws_names_printf(&diff->warnings, "Energy is not compared, as its sources differ: %s in %s.",
                        ws_buffer_string(&text),
                        unlike < diff->base_count ? "another base run" : "the new");
    ws_buffer_free(&text);
    return ok;
}

/* What a sensor's lag can move in or out of so many seconds, as a fraction. Between several
 * launches the lag differs, so their spread has it already. */
static double sensor_noise(const ws_diff *diff, double seconds) {
    int64_t resolution = 0;
    for (size_t i = 0; diff->launch_count == WS_SIDES && i < diff->launch_count; i++) {
        const ws_run *run = diff->launches[i].run;
        if (run->process_count > 0)
            resolution = WS_MAX(resolution, run->processes[0]->resolution);
    }
    return (double)resolution / 1e9 / 2 / seconds;
}

static void compare_timer(const ws_diff *diff, ws_timer_diff *timer) {
    timer->joules = ws_compare_timer(diff, timer, true, true, 0);
    timer->work_joules = WS_UNKNOWN_CHANGE;
    if (!diff->energy.comparable)
        timer->joules.change = NAN;
    else if (timer->base && timer->new)
        timer->work_joules = ws_compare_timer(
            diff, timer, true, timer->per_call,
            ws_rounding_noise(diff, timer) +
                sensor_noise(diff, fmin(timer->base->row->total, timer->new->row->total)));
}

/* One launch's joules in the loop: in timers that both sides call often, and in their children. */
typedef struct loop {
    double spent;
    ws_level fair; /* without warm-up; by calls, at the new run's numbers of calls */
} loop;

static const ws_timer_diff *outermost_in_loop(const ws_diff *diff, const ws_timer_diff *timer,
                                              size_t launch) {
    const ws_timer_diff *outermost = NULL;
    for (; timer->node != WS_ROOT_NODE; timer = ws_parent_of(diff, timer))
        if (timer->calls[launch] && timer->fewest_calls >= WS_FEWEST_CALLS &&
            (timer->repeats || diff->by_calls) && isfinite(timer->work_joules.noise) &&
            isfinite(timer->calls[launch]->energy.margin))
            outermost = timer;
    return outermost;
}

/* By self_joules, so that timers on several tracks do not count a joule twice. */
static loop sum_loop(const ws_diff *diff, size_t launch) {
    loop sum = {0};
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_calls *own = diff->timers[i]->calls[launch];
        const ws_timer_diff *outer = outermost_in_loop(diff, diff->timers[i], launch);
        if (!own || !outer || !(own->row->self_joules > 0))
            continue;
        const ws_calls *around = outer->calls[launch];
        double calls = (double)(diff->by_calls ? outer->new : around)->row->calls;
        sum.spent += own->row->self_joules;
        ws_level_add(&sum.fair, ws_level_times(around->energy, own->row->self_joules /
                                                                   around->row->joules * calls));
    }
    return sum;
}

/* Runs of one length are compared whole, and others by their steady parts. By calls, only the loop
 * can be brought to one length. */
static bool compare_runs(ws_diff *diff) {
    bool loop_only = diff->by_calls && !diff->same_length;
    double most_in_loop = 0;
    double shortest = INFINITY;
    for (size_t i = 0; i < diff->launch_count; i++) {
        const ws_launch *launch = &diff->launches[i];
        loop part = sum_loop(diff, i);
        /* With no steady part to speak of, the work is in the timers that were set aside. */
        bool is_whole = diff->same_length || isnan(diff->overall.change);
        double joules = is_whole ? launch->run->joules : launch->steady.joules;
        ws_level level = loop_only ? part.fair : ws_level_with_rest(part.fair, joules - part.spent);
        diff->levels[i] = ws_level_over(level, launch->work);
        most_in_loop = fmax(most_in_loop, part.spent / launch->run->joules);
        shortest = fmin(shortest, launch->run->seconds);
    }
    if (loop_only && most_in_loop <= LEAST_IN_LOOP)
        return ws_names_printf(&diff->warnings,
                               "The runs differ in length, and too little of their energy is in "
                               "timers that both call often to compare it for the same work.");
    diff->energy.fair =
        ws_compare_sides(diff, 1, sensor_noise(diff, shortest) + ws_tail_noise(diff));
    return true;
}

bool ws_diff_energy(ws_diff *diff) {
    const ws_run *first = diff->launches[0].run;
    size_t unlike = find_unlike(diff);
    diff->energy = (ws_energy_diff){.base = ws_side_joules(diff, WS_BASE),
                                    .new = ws_side_joules(diff, WS_NEW),
                                    .comparable = !unlike && !isnan(first->joules),
                                    .measured = !(first->sources & WS_ESTIMATED),
                                    .fair = WS_UNKNOWN_CHANGE};
    for (size_t node = 0; node < diff->tree.count; node++)
        compare_timer(diff, &diff->by_node[node]);
    return unlike ? warn_of_sources(diff, unlike) : !diff->energy.comparable || compare_runs(diff);
}
