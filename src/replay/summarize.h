/* Makes the summaries of all a run's processes, several ranks at a time. */
#pragma once

#include "replay/summary.h"

/* Gets each process's summary, in the run's order, and for one process at a time, though on any
 * thread. It may trim one that is not followed. False stops, and has set `error`. */
typedef bool ws_summary_visitor(void *context, ws_process_summary *summary, wattspan_error *error);

/* It owns the summaries, which keep their addresses until it is closed. */
typedef struct ws_summarizer ws_summarizer;

typedef struct ws_summary_options {
    int64_t rank; /* whose processes are summarized, or WS_ALL_RANKS */
    int64_t
        resolved_rank; /* whose short timers are resolved; WS_ALL_RANKS for a few, or WS_NO_RANK */
    /* For a summarizer that is updated again after each ws_run_refresh, and then reads only what is
     * new. The summary of a running process stays a moment behind, where all its tracks and
     * readings are in. */
    bool follow;
} ws_summary_options;

ws_summarizer *ws_summarizer_open(const ws_run *run, ws_summary_options options,
                                  wattspan_error *error);
bool ws_summarizer_update(ws_summarizer *summarizer, ws_summary_visitor *visit, void *context,
                          wattspan_error *error);
void ws_summarizer_close(ws_summarizer *summarizer);
