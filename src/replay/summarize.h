/* Makes the summaries of all a run's processes, several ranks at a time. */
#pragma once

#include "replay/summary.h"

/* Gets each process's summary, in the run's order, and for one process at a time, though on any
 * thread. It may trim one that is not followed. False stops, and has set `error`. */
typedef bool ws_summary_visitor(void *context, ws_process_summary *summary, wattspan_error *error);

/* It owns the summaries, which keep their addresses until it is closed. */
typedef struct ws_summarizer ws_summarizer;

/* With `follow`, it may be updated again after each ws_run_refresh, and then reads only what is
 * new. The summary of a running process then stays a moment behind, where all its tracks and
 * readings are in. Short timers are resolved for `resolved_rank`, which may be WS_ALL_RANKS. */
ws_summarizer *ws_summarizer_open(const ws_run *run, int64_t resolved_rank, bool follow,
                                  wattspan_error *error);
bool ws_summarizer_update(ws_summarizer *summarizer, ws_summary_visitor *visit, void *context,
                          wattspan_error *error);
void ws_summarizer_close(ws_summarizer *summarizer);
