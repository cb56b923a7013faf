#include "analysis/diff/diff.h"

#include "analysis/diff/energy.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define LEAST_SHARE_TO_FAIL 0.01
#define LEAST_SHARE_OF_CAUSE 0.5

ws_verdict ws_verdict_of(const ws_change *change) {
    return change->proven > 0 ? WS_WORSE : change->proven < 0 ? WS_BETTER : WS_SAME;
}

bool ws_too_few_calls(const ws_timer_diff *timer) {
    return timer->base &&
           timer->new &&WS_MIN(timer->base->row->calls, timer->new->row->calls) < WS_FEWEST_CALLS;
}

/* `by_node` has room for all nodes of both runs. */
static bool merge_side(ws_diff *diff, const ws_side *side) {
    const ws_tree *own = &side->run->tree;
    uint32_t *merged = calloc(own->count, sizeof *merged);
    bool ok = merged != NULL;
    for (uint32_t node = WS_LOST_NODE + 1; ok && node < own->count; node++) {
        uint32_t parent = own->nodes[node].parent;
        merged[node] = ws_tree_child(&diff->tree, parent == WS_LOST_NODE ? parent : merged[parent],
                                     own->nodes[node].name);
        ok = merged[node] != WS_NO_NODE;
        if (ok && side->calls[node].row) {
            ws_timer_diff *timer = &diff->by_node[merged[node]];
            timer->node = merged[node];
            *(side == &diff->base ? &timer->base : &timer->new) = &side->calls[node];
        }
    }
    free(merged);
    return ok;
}

static void compare_timer(ws_timer_diff *timer) {
    const ws_calls *base = timer->base;
    const ws_calls *new = timer->new;
    timer->share = fmax(base ? base->row->share : 0, new ? new->row->share : 0);
    if (base && new) {
        timer->seconds = ws_compare_levels(base->seconds, new->seconds, 0);
        /* The host's time to launch work and the GPU's to do it are different things. */
        if (base->row->on_gpu != new->row->on_gpu)
            timer->seconds.proven = 0;
        timer->verdict = ws_verdict_of(&timer->seconds);
        timer->effect = (new->seconds.mean - base->seconds.mean) * (double)new->row->calls;
    } else if (base || new) {
        timer->seconds = (ws_change){.base = base ? base->seconds.mean : NAN,
                                     .new = new ? new->seconds.mean : NAN,
                                     .change = NAN,
                                     .noise = NAN};
        timer->verdict = new ? WS_ADDED : WS_REMOVED;
        timer->effect = new ? new->row->total : -base->row->total;
    }
}

static double seconds_per_parent_call(const ws_calls *child, const ws_calls *parent) {
    return child && child->row->on_gpu == parent->row->on_gpu
               ? child->seconds.mean * (double)child->row->calls / (double)parent->row->calls
               : 0;
}

/* The part of the parent's change that is the child's, be it by longer calls or by more. */
static double part_of_change(const ws_timer_diff *child, const ws_timer_diff *parent) {
    return (seconds_per_parent_call(child->new, parent->new) -
            seconds_per_parent_call(child->base, parent->base)) /
           (parent->seconds.new - parent->seconds.base);
}

static void trace_causes(ws_diff *diff) {
    for (size_t node = WS_ROOT_NODE + 1; node < diff->tree.count; node++) {
        const ws_timer_diff *child = &diff->by_node[node];
        ws_timer_diff *parent = &diff->by_node[diff->tree.nodes[node].parent];
        bool changed = parent->verdict == WS_WORSE || parent->verdict == WS_BETTER ||
                       (ws_too_few_calls(parent) && child->verdict != WS_SAME &&
                        fabs(parent->seconds.change) > WS_RUN_TO_RUN_SHIFT);
        if (changed &&
            part_of_change(child, parent) >=
                (parent->cause ? part_of_change(parent->cause, parent) : LEAST_SHARE_OF_CAUSE))
            parent->cause = child;
    }
    for (size_t node = diff->tree.count; node-- > 0;) {
        ws_timer_diff *timer = &diff->by_node[node];
        if (timer->cause && timer->cause->cause && timer->cause->effect * timer->effect > 0)
            timer->cause = timer->cause->cause;
    }
}

bool ws_has_changed(const ws_timer_diff *timer) {
    return timer->verdict != WS_SAME || timer->joules.proven != 0;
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

/* Takes the sentence, if there is one, out of `text`. */
static bool warn(ws_diff *diff, ws_buffer *text) {
    bool ok = !text->failed &&
              (!text->size || ws_names_add(&diff->warnings, ws_buffer_string(text)) != WS_NO_NAME);
    ws_buffer_free(text);
    return ok;
}

static bool warn_of_run(ws_diff *diff, const ws_side *side, const char *which) {
    ws_buffer text = {0};
    if (side->run->status != WS_STATUS_FINISHED)
        ws_buffer_printf(&text, "The %s run has not finished: its status is %s.", which,
                         ws_status_name(side->run->status));
    bool ok = warn(diff, &text);
    if (side->report.damaged)
        ws_buffer_printf(&text,
                         "The %s run has %" PRIu64 " damaged bytes, so calls may be missing.",
                         which, side->report.damaged);
    return warn(diff, &text) && ok;
}

static bool warn_of_differences(ws_diff *diff) {
    ws_buffer text = {0};
    if (diff->base.run->rank_count != diff->new.run->rank_count)
        ws_buffer_printf(&text, "The base run has %zu ranks and the new %zu.",
                         diff->base.run->rank_count, diff->new.run->rank_count);
    bool ok = warn(diff, &text);
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_diff *timer = diff->timers[i];
        if (timer->base && timer->new && timer->base->row->on_gpu != timer->new->row->on_gpu)
            ws_buffer_printf(&text, "'%s' is GPU time in only one run, so it gets no verdict.",
                             diff->tree.nodes[timer->node].name);
        ok &= warn(diff, &text);
    }
    return ok && warn_of_run(diff, &diff->base, "base") && warn_of_run(diff, &diff->new, "new");
}

static bool compare_runs(ws_diff *diff) {
    size_t most = diff->base.run->tree.count + diff->new.run->tree.count;
    diff->by_node = calloc(most, sizeof *diff->by_node);
    diff->timers = calloc(most, sizeof *diff->timers);
    if (!diff->by_node || !diff->timers || !ws_tree_init(&diff->tree) ||
        !merge_side(diff, &diff->base) || !merge_side(diff, &diff->new))
        return false;
    for (size_t node = 0; node < diff->tree.count; node++) {
        ws_timer_diff *timer = &diff->by_node[node];
        compare_timer(timer);
        if (timer->base || timer->new)
            diff->timers[diff->timer_count++] = timer;
    }
    trace_causes(diff);
    ws_buffer warning = {0};
    bool ok = ws_diff_energy(diff, &warning);
    qsort(diff->timers, diff->timer_count, sizeof *diff->timers, largest_effect_first);
    return warn(diff, &warning) && ok && warn_of_differences(diff);
}

bool ws_diff_make(ws_diff *diff, const char *base_folder, const char *new_folder,
                  wattspan_error *error) {
    *diff = (ws_diff){0};
    return ws_side_open(&diff->base, base_folder, error) &&
           ws_side_open(&diff->new, new_folder, error) &&
           (compare_runs(diff) || ws_fail_memory(error));
}

void ws_diff_free(ws_diff *diff) {
    ws_side_close(&diff->base);
    ws_side_close(&diff->new);
    ws_tree_free(&diff->tree);
    ws_names_free(&diff->warnings);
    free(diff->by_node);
    free(diff->timers);
}

bool ws_timer_fails(const ws_timer_diff *timer, double limit) {
    return timer->verdict == WS_WORSE && timer->seconds.proven > limit &&
           timer->share >= LEAST_SHARE_TO_FAIL;
}

bool ws_energy_fails(const ws_energy_diff *energy, double limit) {
    return energy->measured && energy->fair.proven > 0 && energy->fair.proven > limit;
}

bool ws_diff_fails(const ws_diff *diff, double limit) {
    for (size_t i = 0; i < diff->timer_count; i++)
        if (ws_timer_fails(diff->timers[i], limit))
            return true;
    return ws_energy_fails(&diff->energy, limit);
}
