#include "analysis/diff/basis.h"

static bool is_steps(const char *unit) { return strcmp(unit, WS_STEPS_UNIT) == 0; }

static double amount_of(const ws_launch *launch, const char *unit) {
    const ws_work *work = &launch->report.work;
    size_t index = ws_work_find(work, unit);
    return is_steps(unit) ? work->steps.count : index == WS_NO_UNIT ? 0 : work->units[index].total;
}

static bool offer(ws_diff *diff, const char *unit) {
    for (size_t i = 0; i < diff->launch_count; i++)
        if (!(amount_of(&diff->launches[i], unit) > 0))
            return true;
    return ws_names_add(&diff->units, unit) != WS_NO_NAME;
}

/* In the order in which they are preferred. */
static bool list_units(ws_diff *diff) {
    const ws_work *work = &diff->launches[0].report.work;
    for (size_t i = 0; i < work->count; i++) {
        const char *unit = work->units[i].name;
        if (!is_steps(unit) && strcmp(unit, WS_CALLS_UNIT) != 0 && !offer(diff, unit))
            return false;
    }
    return offer(diff, WS_STEPS_UNIT) && ws_names_add(&diff->units, WS_CALLS_UNIT) != WS_NO_NAME;
}

static bool have_equal(const ws_diff *diff, const char *unit) {
    for (size_t i = 1; i < diff->launch_count; i++)
        if (amount_of(&diff->launches[i], unit) != amount_of(&diff->launches[0], unit))
            return false;
    return true;
}

/* Logged steps that differ may only mean that the runs log at different rates, and a lone one is a
 * final result, which says nothing of a run's length. */
static const char *best_unit(const ws_diff *diff) {
    const char *unit = diff->units.texts[0];
    for (size_t i = 0; is_steps(unit) && i < diff->launch_count; i++) {
        ws_steps steps = diff->launches[i].report.work.steps;
        if (steps.source != WS_STEPS_COUNTED && (steps.count <= 1 || !have_equal(diff, unit)))
            return WS_CALLS_UNIT;
    }
    return unit;
}

static bool refuse_unit(const ws_diff *diff, const char *per, wattspan_error *error) {
    ws_buffer known = {0};
    for (size_t i = 0; i < diff->units.count; i++)
        ws_buffer_printf(&known, "%s%s", i ? ", " : "", diff->units.texts[i]);
    ws_error_set(error, WATTSPAN_BAD_ARGUMENT,
                 "not every run counts '%s'; these runs can be compared per: %s", per,
                 ws_buffer_string(&known));
    ws_buffer_free(&known);
    return false;
}

static bool is_in_all(const ws_diff *diff, const ws_timer_diff *timer) {
    for (size_t i = 0; i < diff->launch_count; i++)
        if (!timer->calls[i])
            return false;
    return true;
}

static bool is_common_loop(const ws_timer_diff *timer) {
    return timer->base && timer->new && timer->fewest_calls >= WS_FEWEST_CALLS;
}

static const ws_timer_diff *find_leading(const ws_diff *diff) {
    const ws_timer_diff *leading = NULL;
    double longest = 0;
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_diff *timer = diff->timers[i];
        if (!is_common_loop(timer) || !is_in_all(diff, timer) || !timer->base->merged->extent_count)
            continue;
        double seconds = timer->base->row->total + timer->new->row->total;
        if (seconds > longest) {
            longest = seconds;
            leading = timer;
        }
    }
    return leading;
}

/* A changed number of calls within a step is a change in the work's cost, not in its amount. */
static bool calls_match(const ws_diff *diff) {
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_diff *timer = diff->timers[i];
        if (timer->base && timer->new && !is_common_loop(ws_parent_of(diff, timer)) &&
            timer->fewest_calls != timer->most_calls)
            return false;
    }
    return diff->timer_count > 0 || have_equal(diff, WS_STEPS_UNIT);
}

static bool overlap(const ws_merged_timer *a, const ws_merged_timer *b) {
    for (const ws_timer_extent *x = a->extents; x != WS_END(a->extents, a->extent_count); x++)
        for (size_t i = 0; i < b->extent_count; i++)
            if (x->process == b->extents[i].process && x->start < b->extents[i].end &&
                b->extents[i].start < x->end)
                return true;
    return false;
}

/* Such as loading shards or a last evaluation: a shorter run has as much of it. */
static bool is_fixed_job(const ws_diff *diff, const ws_timer_diff *timer) {
    const ws_timer_diff *loop = diff->leading;
    if (diff->same_length || !loop || loop->fewest_calls == loop->most_calls ||
        timer->fewest_calls != timer->most_calls || !is_in_all(diff, timer))
        return false;
    for (size_t i = 0; i < diff->launch_count; i++)
        if (overlap(timer->calls[i]->merged, loop->calls[i]->merged))
            return false;
    return true;
}

static void assign_roles(ws_diff *diff) {
    for (size_t node = diff->tree.count; node-- > WS_LOST_NODE + 1;) {
        ws_timer_diff *timer = &diff->by_node[node];
        timer->repeats = timer->most_calls >= WS_FEWEST_CALLS && !is_fixed_job(diff, timer);
        timer->per_call =
            diff->by_calls || !timer->repeats || timer->fewest_calls < WS_FEWEST_CALLS;
        ws_parent_of(diff, timer)->encloses |= timer->repeats || timer->encloses;
    }
}

bool ws_choose_basis(ws_diff *diff, const char *per, wattspan_error *error) {
    if (!list_units(diff))
        return ws_fail_memory(error);
    uint32_t chosen = ws_names_find(&diff->units, per ? per : best_unit(diff));
    if (chosen == WS_NO_NAME)
        return refuse_unit(diff, per, error);
    diff->per = diff->units.texts[chosen];
    diff->by_calls = strcmp(diff->per, WS_CALLS_UNIT) == 0;
    diff->leading = find_leading(diff);
    diff->same_length = diff->by_calls ? calls_match(diff) : have_equal(diff, diff->per);
    /* By calls, all launches get one number: it is used only where their calls match. */
    double calls = diff->leading ? (double)diff->leading->base->row->calls : 1;
    for (size_t i = 0; i < diff->launch_count; i++)
        diff->launches[i].work = diff->by_calls ? calls : amount_of(&diff->launches[i], diff->per);
    assign_roles(diff);
    return true;
}

double ws_rounding_noise(const ws_diff *diff, const ws_timer_diff *timer) {
    if (timer->per_call || diff->same_length)
        return 0;
    double least = INFINITY;
    double most = 0;
    for (size_t i = 0; i < diff->launch_count; i++) {
        if (timer->calls[i]) {
            double rate = (double)timer->calls[i]->row->calls / diff->launches[i].work;
            least = fmin(least, rate);
            most = fmax(most, rate);
        }
    }
    return fmin(log(most / least), 1 / (double)timer->fewest_calls);
}
