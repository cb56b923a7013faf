/* Whether a figure differs between two sides by more than it does between their launches. */
#pragma once

#include "analysis/diff/compare.h"

enum { WS_MOST_LAUNCHES = 256 }; /* a side */

/* Each side's levels are in the order of launch, and the two have three or more together. `weight`,
 * up to 1, is this figure's part of the false alarms that are allowed to all figures. */
ws_change ws_compare_launches(const ws_level *base, size_t base_count, const ws_level *new,
                              size_t new_count, double weight, double further_noise);
