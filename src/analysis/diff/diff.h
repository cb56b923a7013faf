/* What got slower or hungrier from one run to another. docs/diff.md has the method. */
#pragma once

#include "analysis/diff/side.h"

typedef enum ws_verdict { WS_SAME, WS_WORSE, WS_BETTER, WS_ADDED, WS_REMOVED } ws_verdict;

/* One place in the call tree of either run. */
typedef struct ws_timer_diff {
    uint32_t node;        /* in the diff's tree */
    const ws_calls *base; /* NULL where that run has no calls */
    const ws_calls *new;
    ws_change seconds; /* per call */
    ws_change joules;
    ws_verdict verdict;
    double effect;                     /* seconds gained or lost over the new run's calls */
    double share;                      /* the larger of the two runs' */
    const struct ws_timer_diff *cause; /* the descendant behind most of the change, or NULL */
} ws_timer_diff;

typedef struct ws_energy_diff {
    double base; /* the runs' joules */
    double new;
    bool comparable;
    bool measured;
    bool same_length;
    ws_change fair; /* for the new run's amount of work, without warm-up */
} ws_energy_diff;

typedef struct ws_diff {
    ws_side base;
    ws_side new;
    ws_tree tree;                 /* of both runs */
    ws_timer_diff *by_node;       /* unused where neither run has calls */
    const ws_timer_diff **timers; /* the changed ones, then the rest; largest effect first */
    size_t timer_count;
    ws_energy_diff energy;
    ws_names warnings;
} ws_diff;

/* Free it even on failure. */
bool ws_diff_make(ws_diff *diff, const char *base_folder, const char *new_folder,
                  wattspan_error *error);
void ws_diff_free(ws_diff *diff);

ws_verdict ws_verdict_of(const ws_change *change);
bool ws_has_changed(const ws_timer_diff *timer); /* in time or in energy */
bool ws_too_few_calls(const ws_timer_diff *timer);

/* Such watts are shown, and decide nothing. */
static inline bool ws_is_resolved_in_both(const ws_timer_diff *timer) {
    return timer->base && timer->new && !timer->base->row->resolved.refusal &&
           !timer->new->row->resolved.refusal;
}

/* `limit` is a fraction; nothing is above NAN. */
bool ws_timer_fails(const ws_timer_diff *timer, double limit);
bool ws_energy_fails(const ws_energy_diff *energy, double limit);
bool ws_diff_fails(const ws_diff *diff, double limit);
