/* What a diff is made of: the launches of its two sides, and each timer's calls in them. */
#pragma once

#include "analysis/diff/launch.h"
#include "store/folder.h"

#define WS_CALLS_UNIT "calls"

typedef enum ws_side { WS_BASE, WS_NEW, WS_SIDES } ws_side;

typedef enum ws_verdict { WS_SAME, WS_WORSE, WS_BETTER, WS_ADDED, WS_REMOVED } ws_verdict;

/* One place in the call tree of any launch. */
typedef struct ws_timer_diff {
    uint32_t node;          /* in the diff's tree */
    const ws_calls **calls; /* by launch; NULL where it has none */
    const ws_calls *base;   /* of the side's first launch that has calls, or NULL */
    const ws_calls *new;
    uint64_t fewest_calls; /* among the launches that have any */
    uint64_t most_calls;
    double share; /* the largest */

    bool per_call; /* it is judged per call, and not by the run's work */
    bool repeats;  /* it is part of the work: called often, and not a fixed job beside the loop */
    bool encloses; /* a timer that repeats */

    ws_change seconds; /* these two are per call, and decide nothing */
    ws_change joules;
    ws_change work_seconds; /* these two are per unit of work */
    ws_change work_joules;
    ws_verdict verdict;
    double effect;                     /* seconds gained or lost over the new run's work */
    const struct ws_timer_diff *cause; /* the descendant behind most of the change, or NULL */
} ws_timer_diff;

typedef struct ws_energy_diff {
    double base; /* the runs' joules */
    double new;
    bool comparable;
    bool measured;
    ws_change fair; /* for the same work, without warm-up */
} ws_energy_diff;

typedef struct ws_diff {
    ws_launch *launches; /* the base side's, then the new side's; each by start */
    size_t launch_count;
    size_t base_count;
    ws_level *levels; /* by launch: what ws_compare_sides compares */

    ws_tree tree;                 /* of all launches */
    ws_timer_diff *by_node;       /* with no calls where no launch has any */
    const ws_calls **calls;       /* holds the timers' `calls` */
    const ws_timer_diff **timers; /* the changed ones, then the rest; largest effect first */
    size_t timer_count;

    ws_names units;  /* those that the runs can be compared by */
    const char *per; /* one of them */
    bool by_calls;
    bool same_length;             /* the work is equal in all launches, or by calls, the calls */
    const ws_timer_diff *leading; /* the longest timer that all launches call often, or NULL */

    ws_change overall; /* seconds for one unit */
    double overall_share;
    ws_energy_diff energy;
    ws_names settings; /* the config keys that differ between the sides */
    ws_names warnings;
} ws_diff;

static inline size_t ws_side_begin(const ws_diff *diff, ws_side side) {
    return side == WS_BASE ? 0 : diff->base_count;
}

static inline size_t ws_side_end(const ws_diff *diff, ws_side side) {
    return side == WS_BASE ? diff->base_count : diff->launch_count;
}

static inline const ws_launch *ws_first_launch(const ws_diff *diff, ws_side side) {
    return &diff->launches[ws_side_begin(diff, side)];
}

static inline ws_timer_diff *ws_parent_of(const ws_diff *diff, const ws_timer_diff *timer) {
    return &diff->by_node[diff->tree.nodes[timer->node].parent];
}

/* Opens the launches and merges their call trees. One that cannot be read is left out with a
 * warning, unless its side has no other. */
bool ws_open_sides(ws_diff *diff, const ws_paths folders[WS_SIDES], wattspan_error *error);

/* Compares `diff->levels`, passing over launches whose mean is NAN. See ws_compare_launches. */
ws_change ws_compare_sides(const ws_diff *diff, double weight, double further_noise);

/* The same for a timer's seconds or joules, per call or per unit of work. */
ws_change ws_compare_timer(const ws_diff *diff, const ws_timer_diff *timer, bool joules,
                           bool per_call, double further_noise);

/* What a timer's figures in a launch are divided by. */
double ws_work_of(const ws_diff *diff, const ws_timer_diff *timer, size_t launch);

/* Means over a side's launches. */
double ws_side_seconds(const ws_diff *diff, ws_side side);
double ws_side_joules(const ws_diff *diff, ws_side side);

const char *ws_side_name(ws_side side);
