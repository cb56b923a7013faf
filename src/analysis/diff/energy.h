/* The energy of two sides, compared only where it is of the same things from the same source. */
#pragma once

#include "analysis/diff/sides.h"

/* Fills `diff->energy` and each timer's joules, or warns why not. It needs the launches' steady
 * parts. False if out of memory. */
bool ws_diff_energy(ws_diff *diff);
