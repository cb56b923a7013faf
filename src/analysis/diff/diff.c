#include "analysis/diff/diff.h"

#include "analysis/diff/basis.h"
#include "analysis/diff/energy.h"
#include "analysis/diff/overall.h"
#include "analysis/diff/settings.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define LEAST_SHARE_TO_FAIL 0.01
#define LEAST_SHARE_OF_CAUSE 0.5

ws_verdict ws_verdict_of(const ws_change *change) {
    return change->proven > 0 ? WS_WORSE : change->proven < 0 ? WS_BETTER : WS_SAME;
}

bool ws_too_few_calls(const ws_timer_diff *timer) {
    return timer->base && timer->new &&
           timer->fewest_calls < WS_FEWEST_CALLS &&isnan(timer->work_seconds.noise);
}

/* The host's time to launch work and the GPU's to do it are different things. */
static bool has_two_clocks(const ws_timer_diff *timer) {
    return timer->base && timer->new && timer->base->row->on_gpu != timer->new->row->on_gpu;
}

/* The mean over a side's launches of a timer's total seconds, or of the work that it is judged by.
 */
static double side_mean(const ws_diff *diff, const ws_timer_diff *timer, ws_side side, bool work) {
    double sum = 0;
    double count = 0;
    for (size_t i = ws_side_begin(diff, side); i < ws_side_end(diff, side); i++) {
        if (timer->calls[i]) {
            sum += work ? ws_work_of(diff, timer, i) : timer->calls[i]->row->total;
            count++;
        }
    }
    return count > 0 ? sum / count : 0;
}

static void compare_timer(const ws_diff *diff, ws_timer_diff *timer) {
    ws_change *work = &timer->work_seconds;
    timer->seconds = ws_compare_timer(diff, timer, false, true, 0);
    *work = ws_compare_timer(diff, timer, false, timer->per_call, ws_rounding_noise(diff, timer));
    if (has_two_clocks(timer))
        work->proven = 0;
    if (timer->base && timer->new) {
        timer->verdict = ws_verdict_of(work);
        timer->effect = (work->new - work->base) * side_mean(diff, timer, WS_NEW, true);
    } else if (timer->base || timer->new) {
        timer->verdict = timer->new ? WS_ADDED : WS_REMOVED;
        timer->effect =
            side_mean(diff, timer, WS_NEW, false) - side_mean(diff, timer, WS_BASE, false);
    }
}

static double seconds_per_parent_work(const ws_diff *diff, const ws_timer_diff *child,
                                      const ws_timer_diff *parent, ws_side side) {
    double sum = 0;
    double count = 0;
    for (size_t i = ws_side_begin(diff, side); i < ws_side_end(diff, side); i++) {
        const ws_calls *calls = child->calls[i];
        if (!parent->calls[i])
            continue;
        count++;
        if (calls && calls->row->on_gpu == parent->calls[i]->row->on_gpu)
            sum += calls->seconds.mean * (double)calls->row->calls / ws_work_of(diff, parent, i);
    }
    return sum / count;
}

/* The part of the parent's change that is the child's, be it by longer calls or by more. */
static double part_of_change(const ws_diff *diff, const ws_timer_diff *child,
                             const ws_timer_diff *parent) {
    return (seconds_per_parent_work(diff, child, parent, WS_NEW) -
            seconds_per_parent_work(diff, child, parent, WS_BASE)) /
           (parent->work_seconds.new - parent->work_seconds.base);
}

static void trace_causes(ws_diff *diff) {
    for (size_t node = WS_ROOT_NODE + 1; node < diff->tree.count; node++) {
        const ws_timer_diff *child = &diff->by_node[node];
        ws_timer_diff *parent = &diff->by_node[diff->tree.nodes[node].parent];
        bool changed = parent->verdict == WS_WORSE || parent->verdict == WS_BETTER ||
                       (ws_too_few_calls(parent) && child->verdict != WS_SAME &&
                        fabs(parent->seconds.change) > WS_RUN_TO_RUN_SHIFT);
        if (changed && part_of_change(diff, child, parent) >=
                           (parent->cause ? part_of_change(diff, parent->cause, parent)
                                          : LEAST_SHARE_OF_CAUSE))
            parent->cause = child;
    }
    for (size_t node = diff->tree.count; node-- > 0;) {
        ws_timer_diff *timer = &diff->by_node[node];
        if (timer->cause && timer->cause->cause && timer->cause->effect * timer->effect > 0)
            timer->cause = timer->cause->cause;
    }
}

bool ws_has_changed(const ws_timer_diff *timer) {
    return timer->verdict != WS_SAME || timer->work_joules.proven != 0;
}

static int largest_effect_first(const void *left, const void *right) {
    const ws_timer_diff *a = *(const ws_timer_diff *const *)left;
    const ws_timer_diff *b = *(const ws_timer_diff *const *)right;
    if (ws_has_changed(a) != ws_has_changed(b))
        return ws_has_changed(a) ? -1 : 1;
    if (fabs(a->effect) != fabs(b->effect))
        return fabs(a->effect) > fabs(b->effect) ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

static bool warn_of_launch(ws_diff *diff, size_t index) {
    const ws_launch *launch = &diff->launches[index];
    const ws_run *run = launch->run;
    const char *side = ws_side_name(index < diff->base_count ? WS_BASE : WS_NEW);
    const char *space = diff->launch_count > WS_SIDES ? " " : "";
    const char *id = *space ? run->header.run_id : "";
    return (run->status == WS_STATUS_FINISHED ||
            ws_names_printf(&diff->warnings, "The %s run%s%s has not finished: its status is %s.",
                            side, space, id, ws_status_name(run->status))) &&
           (!launch->report.damaged || ws_names_printf(&diff->warnings,
                                                       "The %s run%s%s has %" PRIu64
                                                       " damaged bytes, so calls may be missing.",
                                                       side, space, id, launch->report.damaged));
}

static bool warn_of_differences(ws_diff *diff) {
    size_t base_ranks = ws_first_launch(diff, WS_BASE)->run->rank_count;
    size_t new_ranks = ws_first_launch(diff, WS_NEW)->run->rank_count;
    bool ok = base_ranks == new_ranks ||
              ws_names_printf(&diff->warnings, "The base run has %zu ranks and the new %zu.",
                              base_ranks, new_ranks);
    for (size_t i = 0; ok && i < diff->timer_count; i++)
        ok = !has_two_clocks(diff->timers[i]) ||
             ws_names_printf(&diff->warnings,
                             "'%s' is GPU time in only one run, so it gets no verdict.",
                             diff->tree.nodes[diff->timers[i]->node].name);
    for (size_t i = 0; ok && i < diff->launch_count; i++)
        ok = warn_of_launch(diff, i);
    return ok;
}

static bool compare_timers(ws_diff *diff) {
    for (size_t node = 0; node < diff->tree.count; node++)
        compare_timer(diff, &diff->by_node[node]);
    trace_causes(diff);
    bool ok = ws_diff_energy(diff);
    qsort(diff->timers, diff->timer_count, sizeof *diff->timers, largest_effect_first);
    return ok;
}

bool ws_diff_make_sides(ws_diff *diff, const ws_paths folders[WS_SIDES], const char *per,
                        wattspan_error *error) {
    *diff = (ws_diff){0};
    return ws_open_sides(diff, folders, error) && ws_choose_basis(diff, per, error) &&
           ws_diff_overall(diff, error) &&
           ((compare_timers(diff) && ws_diff_settings(diff) && warn_of_differences(diff)) ||
            ws_fail_memory(error));
}

void ws_diff_free(ws_diff *diff) {
    for (size_t i = 0; i < diff->launch_count; i++)
        ws_launch_close(&diff->launches[i]);
    ws_tree_free(&diff->tree);
    ws_names_free(&diff->units);
    ws_names_free(&diff->settings);
    ws_names_free(&diff->warnings);
    free(diff->launches);
    free(diff->levels);
    free(diff->by_node);
    free(diff->calls);
    free(diff->timers);
}

static bool is_worse_by(const ws_change *change, double limit) {
    return change->proven > 0 && change->proven > limit;
}

bool ws_timer_fails(const ws_timer_diff *timer, double limit) {
    return is_worse_by(&timer->work_seconds, limit) && timer->share >= LEAST_SHARE_TO_FAIL;
}

bool ws_overall_fails(const ws_diff *diff, double limit) {
    return is_worse_by(&diff->overall, limit) && diff->overall_share >= LEAST_SHARE_TO_FAIL;
}

bool ws_energy_fails(const ws_energy_diff *energy, double limit) {
    return energy->measured && is_worse_by(&energy->fair, limit);
}

bool ws_diff_fails(const ws_diff *diff, double limit) {
    for (size_t i = 0; i < diff->timer_count; i++)
        if (ws_timer_fails(diff->timers[i], limit))
            return true;
    return ws_overall_fails(diff, limit) || ws_energy_fails(&diff->energy, limit);
}
