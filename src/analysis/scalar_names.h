/* The keys of a rank's scalars, from the index and the summaries rather than from every point. */
#pragma once

#include "reader/stored_run.h"

/* Adds the keys for which ws_visit_scalars has points. */
bool ws_list_scalar_names(const ws_run *run, int64_t rank, ws_names *names, wattspan_error *error);
