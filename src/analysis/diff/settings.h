/* The settings in which the two sides of a diff differ. */
#pragma once

#include "analysis/diff/sides.h"

/* Fills `diff->settings`, and warns if one of them may change the work in a step or call. False if
 * out of memory. */
bool ws_diff_settings(ws_diff *diff);

ws_value ws_setting_of(const ws_diff *diff, ws_side side, const char *key);
