/* A rank's running total of each unit of work, as scalars. */
#pragma once

#include "analysis/scalars.h"

/* The points of `key`, or with NULL of all units. The totals go on from one attempt to the next.
 * A point's `key_id` is its unit's index in the rank's ws_work. Its step is that of the latest
 * logged scalar, or where its process logs none, the number of the unit's points before it. */
bool ws_visit_work_points(const ws_run *run, int64_t rank, const char *key, ws_point_visitor *visit,
                          void *context, wattspan_error *error);

/* Adds their keys. False if out of memory. */
bool ws_add_work_keys(const ws_run *run, int64_t rank, ws_names *keys);
