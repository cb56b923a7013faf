/* What got slower or hungrier from one run to another. docs/diff.md has the method. */
#pragma once

#include "analysis/diff/sides.h"

/* `folders` has each side's launches. `per` is a unit of work, or NULL for the best that they have.
 * Free the diff even on failure. */
bool ws_diff_make_sides(ws_diff *diff, const ws_paths folders[WS_SIDES], const char *per,
                        wattspan_error *error);
void ws_diff_free(ws_diff *diff);

ws_verdict ws_verdict_of(const ws_change *change);
bool ws_has_changed(const ws_timer_diff *timer); /* in time or in energy */

/* To show their spread, with no further launches to show it instead. */
bool ws_too_few_calls(const ws_timer_diff *timer);

/* Such watts are shown, and decide nothing. */
static inline bool ws_is_resolved_in_both(const ws_timer_diff *timer) {
    return timer->base && timer->new && !timer->base->row->resolved.refusal &&
           !timer->new->row->resolved.refusal;
}

/* `limit` is a fraction; nothing is above NAN. */
bool ws_timer_fails(const ws_timer_diff *timer, double limit);
bool ws_overall_fails(const ws_diff *diff, double limit);
bool ws_energy_fails(const ws_energy_diff *energy, double limit);
bool ws_diff_fails(const ws_diff *diff, double limit);
