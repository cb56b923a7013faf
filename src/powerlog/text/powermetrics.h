/* Finds the labelled values in the text that macOS's powermetrics prints:
 *   *** Sampled system activity (Wed Mar  4 10:00:00 2026 +0100) (1004.97ms elapsed) ***
 *   Combined Power (CPU + GPU + ANE): 6140 mW
 * Its tables of tasks, frequencies and residencies are passed over. */
#pragma once

#include "powerlog/text/labels.h"

#define WS_POWERMETRICS_HEADING "*** Sampled system activity ("

ws_pair_reader ws_next_powermetrics_pair;
