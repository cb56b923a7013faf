/* The energy of two runs, compared only where it is of the same things from the same source. */
#pragma once

#include "analysis/diff/diff.h"

/* Fills `diff->energy` and each timer's joules. Where they cannot be compared, appends the reason
 * to `warning`. False if out of memory. */
bool ws_diff_energy(ws_diff *diff, ws_buffer *warning);
