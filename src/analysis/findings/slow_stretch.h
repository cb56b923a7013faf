/* The part of `slow_rank` that finds a rank which is slow for only a stretch of the run. */
#pragma once

#include "analysis/findings/detector.h"

/* Adds a candidate for each such rank and timer: `seen` and `usual` are a call's seconds on that
 * rank and on the median one, and `stretch` is set. */
void ws_find_slow_stretches(ws_finding_context *context);
