/* What "the same work" is for the launches of a diff, and which timers are part of it. */
#pragma once

#include "analysis/diff/sides.h"

/* Sets the unit, each launch's work, and each timer's role. `per` is a unit's name, or NULL for the
 * best that the launches have. The error for any other name lists those. */
bool ws_choose_basis(ws_diff *diff, const char *per, wattspan_error *error);

/* A timer that comes round every so often can be a call ahead in a run of another length. Returns
 * the fraction that this may explain. */
double ws_rounding_noise(const ws_diff *diff, const ws_timer_diff *timer);
