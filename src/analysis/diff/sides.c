#include "analysis/diff/sides.h"

#include "analysis/diff/spread.h"

#include <assert.h>
#include <stdlib.h>

#define LEAST_WEIGHT 0.01

const char *ws_side_name(ws_side side) { return side == WS_BASE ? "base" : "new"; }

/* Keeps the side in the order of launch, so that neighbours in time are paired. */
static bool insert_launch(ws_diff *diff, size_t begin, ws_launch launch, wattspan_error *error) {
    size_t place = diff->launch_count++;
    for (; place > begin && diff->launches[place - 1].run->start_wall > launch.run->start_wall;
         place--)
        diff->launches[place] = diff->launches[place - 1];
    diff->launches[place] = launch;
    for (size_t i = begin; i < diff->launch_count; i++)
        if (i != place && strcmp(diff->launches[i].run->folder, launch.run->folder) == 0)
            return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                           "%s is given twice on one side; each launch must be a run of its own",
                           launch.run->folder);
    return true;
}

static bool open_side(ws_diff *diff, ws_side side, const ws_paths *folders, wattspan_error *error) {
    size_t begin = diff->launch_count;
    for (size_t i = 0; i < folders->count; i++) {
        ws_launch launch;
        wattspan_error fault;
        if (ws_launch_open(&launch, folders->items[i], &fault)) {
            if (!insert_launch(diff, begin, launch, error))
                return false;
            continue;
        }
        ws_launch_close(&launch);
        if (i + 1 == folders->count && diff->launch_count == begin)
            return ws_fail(error, fault.code, "%s", fault.message);
        if (!ws_names_printf(&diff->warnings, "A %s run is left out: %s.", ws_side_name(side),
                             fault.message))
            return ws_fail_memory(error);
    }
    return true;
}

/* Gives the launch's nodes their numbers in the diff's tree, to free. NULL if out of memory. */
static uint32_t *merge_tree(ws_tree *tree, const ws_tree *own) {
    uint32_t *merged = calloc(own->count, sizeof *merged);
    for (uint32_t node = WS_LOST_NODE + 1; merged && node < own->count; node++) {
        uint32_t parent = own->nodes[node].parent;
        merged[node] = ws_tree_child(tree, parent == WS_LOST_NODE ? parent : merged[parent],
                                     own->nodes[node].name);
        if (merged[node] == WS_NO_NODE) {
            free(merged);
            return NULL;
        }
    }
    return merged;
}

static void add_calls(ws_diff *diff, ws_timer_diff *timer, size_t launch, const ws_calls *calls) {
    const ws_calls **first = launch < diff->base_count ? &timer->base : &timer->new;
    *first = *first ? *first : calls;
    timer->calls[launch] = calls;
    uint64_t count = calls->row->calls;
    timer->fewest_calls = timer->most_calls ? WS_MIN(timer->fewest_calls, count) : count;
    timer->most_calls = WS_MAX(timer->most_calls, count);
    timer->share = fmax(timer->share, calls->row->share);
}

static bool make_timers(ws_diff *diff) {
    size_t nodes = diff->tree.count;
    assert(nodes > 0 && diff->launch_count > 0);
    diff->by_node = calloc(nodes, sizeof *diff->by_node);
    diff->timers = calloc(nodes, sizeof *diff->timers);
    diff->calls = calloc(nodes, diff->launch_count * sizeof *diff->calls);
    if (!diff->by_node || !diff->timers || !diff->calls)
        return false;
    for (uint32_t node = 0; node < nodes; node++)
        diff->by_node[node] =
            (ws_timer_diff){.node = node, .calls = &diff->calls[node * diff->launch_count]};
    return true;
}

static bool merge_launches(ws_diff *diff) {
    uint32_t *merged[WS_SIDES * WS_MOST_LAUNCHES] = {0};
    size_t count = diff->launch_count;
    bool ok = ws_tree_init(&diff->tree);
    for (size_t i = 0; ok && i < count; i++)
        ok = (merged[i] = merge_tree(&diff->tree, &diff->launches[i].run->tree)) != NULL;
    ok = ok && make_timers(diff);
    for (size_t i = 0; i < count; i++) {
        const ws_launch *launch = &diff->launches[i];
        for (size_t node = WS_LOST_NODE + 1; ok && node < launch->run->tree.count; node++)
            if (launch->calls[node].row)
                add_calls(diff, &diff->by_node[merged[i][node]], i, &launch->calls[node]);
    }
    for (size_t i = 0; i < WS_COUNT(merged); i++)
        free(merged[i]);
    for (size_t node = 0; ok && node < diff->tree.count; node++)
        if (diff->by_node[node].most_calls)
            diff->timers[diff->timer_count++] = &diff->by_node[node];
    return ok;
}

bool ws_open_sides(ws_diff *diff, const ws_paths folders[WS_SIDES], wattspan_error *error) {
    for (ws_side side = WS_BASE; side < WS_SIDES; side++)
        if (folders[side].count == 0 || folders[side].count > WS_MOST_LAUNCHES)
            return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "diff takes 1 to %d %s runs",
                           WS_MOST_LAUNCHES, ws_side_name(side));
    size_t count = folders[WS_BASE].count + folders[WS_NEW].count;
    diff->launches = calloc(count, sizeof *diff->launches);
    diff->levels = calloc(count, sizeof *diff->levels);
    if (!diff->launches || !diff->levels)
        return ws_fail_memory(error);
    if (!open_side(diff, WS_BASE, &folders[WS_BASE], error))
        return false;
    diff->base_count = diff->launch_count;
    return open_side(diff, WS_NEW, &folders[WS_NEW], error) &&
           (merge_launches(diff) || ws_fail_memory(error));
}

ws_change ws_compare_sides(const ws_diff *diff, double weight, double further_noise) {
    ws_level *levels[WS_SIDES];
    size_t counts[WS_SIDES] = {0};
    double means[WS_SIDES] = {0};
    for (ws_side side = WS_BASE; side < WS_SIDES; side++) {
        levels[side] = &diff->levels[ws_side_begin(diff, side)];
        for (size_t i = ws_side_begin(diff, side); i < ws_side_end(diff, side); i++) {
            if (!isnan(diff->levels[i].mean)) {
                means[side] += diff->levels[i].mean;
                levels[side][counts[side]++] = diff->levels[i];
            }
        }
        means[side] = counts[side] ? means[side] / (double)counts[side] : NAN;
    }
    if (!counts[WS_BASE] || !counts[WS_NEW])
        return (ws_change){means[WS_BASE], means[WS_NEW], NAN, NAN, NAN, 0};
    if (counts[WS_BASE] == 1 && counts[WS_NEW] == 1)
        return ws_compare_levels(*levels[WS_BASE], *levels[WS_NEW], further_noise);
    return ws_compare_launches(levels[WS_BASE], counts[WS_BASE], levels[WS_NEW], counts[WS_NEW],
                               weight, further_noise);
}

double ws_work_of(const ws_diff *diff, const ws_timer_diff *timer, size_t launch) {
    return timer->per_call ? (double)timer->calls[launch]->row->calls : diff->launches[launch].work;
}

/* The timers share one allowance of false alarms by their time, however many they are. */
ws_change ws_compare_timer(const ws_diff *diff, const ws_timer_diff *timer, bool joules,
                           bool per_call, double further_noise) {
    for (size_t i = 0; i < diff->launch_count; i++) {
        const ws_calls *calls = timer->calls[i];
        diff->levels[i] = !calls   ? ws_lone_level(NAN, NAN)
                          : joules ? calls->energy
                                   : calls->seconds;
        if (calls && !per_call)
            diff->levels[i] =
                ws_level_times(diff->levels[i], (double)calls->row->calls / diff->launches[i].work);
    }
    double weight = timer->share / (timer->repeats ? diff->overall_share : 1);
    return ws_compare_sides(diff, fmin(fmax(weight, LEAST_WEIGHT), 1), further_noise);
}

static double side_mean(const ws_diff *diff, ws_side side, bool joules) {
    double sum = 0;
    for (size_t i = ws_side_begin(diff, side); i < ws_side_end(diff, side); i++)
        sum += joules ? diff->launches[i].run->joules : diff->launches[i].run->seconds;
    return sum / (double)(ws_side_end(diff, side) - ws_side_begin(diff, side));
}

double ws_side_seconds(const ws_diff *diff, ws_side side) { return side_mean(diff, side, false); }

double ws_side_joules(const ws_diff *diff, ws_side side) { return side_mean(diff, side, true); }
