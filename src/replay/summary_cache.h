/* Keeps the summary of a large file in the cache, with the state of its replay, so that the next
 * reader replays only what is new. An entry is used only if a replay from the start would reach the
 * very same state. */
#pragma once

#include "replay/merge_tracks.h"

/* Whether the process's file is large enough for the cache, be that on or off. */
bool ws_is_worth_caching(const ws_run *run, const ws_process *process);

/* Whether its summary is to be saved and loaded. */
bool ws_summary_is_cached(const ws_run *run, const ws_process *process);

/* The time up to which a replay may go and still hold once the run has grown. */
int64_t ws_cacheable_until(const ws_process *process);

/* Given an empty summary with `earlier` set, fills it and returns its replay. NULL if there is no
 * entry that holds. */
ws_replay *ws_summary_load(const ws_run *run, ws_process_summary *summary);

/* Call after ws_replay_advance. */
void ws_summary_save(const ws_run *run, const ws_process_summary *summary, ws_replay *replay);
