#include "replay/summarize.h"

#include "replay/summary_cache.h"
#include "support/parallel.h"

#include <assert.h>
#include <stdlib.h>

enum { MOST_RESOLVED_RANKS = 8 };

typedef struct summarized_process {
    ws_process_summary summary;
    ws_replay *replay; /* NULL before the first round and after the last */
    bool done;
} summarized_process;

struct ws_summarizer {
    const ws_run *run;
    ws_summary_options options;
    bool failed;
    summarized_process **processes; /* by index */
    size_t process_capacity;
    size_t *rank_starts; /* where each rank begins among the run's processes, and then their end */
    size_t rank_start_capacity;
    ws_summary_visitor *visit;
    void *context;
};

static summarized_process *state_at(const ws_summarizer *summarizer, size_t position) {
    return summarizer->processes[summarizer->run->processes[position]->index];
}

static bool resolve_process(const ws_run *run, ws_process_summary *summary, bool wanted, bool *anew,
                            wattspan_error *error) {
    *anew = false;
    if (!wanted) {
        free(summary->resolution);
        summary->resolution = NULL;
        return true;
    }
    if (!summary->resolution && !(summary->resolution = calloc(1, sizeof *summary->resolution)))
        return ws_fail_memory(error);
    return ws_process_resolution_update(run, summary->process, summary->resolution, anew, error);
}

/* Replays as far as will still hold when the run has grown, and saves that if it is news. */
static void update_cache(const ws_run *run, const summarized_process *state, bool resolved_anew) {
    uint64_t offset = ws_replay_extent_of(state->replay).offset;
    int64_t now = ws_replay_extent_of(state->replay).now;
    bool ok = ws_replay_advance(state->replay, ws_cacheable_until(state->summary.process));
    ws_replay_extent extent = ws_replay_extent_of(state->replay);
    if (ok && (extent.offset > offset || extent.now > now || resolved_anew))
        ws_summary_save(run, &state->summary, state->replay);
}

static bool summarize_process(const ws_summarizer *summarizer, const ws_process *process,
                              const ws_call_history *earlier, bool resolves,
                              wattspan_error *error) {
    assert(process);
    const ws_run *run = summarizer->run;
    summarized_process *state = summarizer->processes[process->index];
    bool resolved_anew;
    if (state->done)
        return resolve_process(run, &state->summary, resolves, &resolved_anew, error);
    bool uses_cache = !state->replay && ws_summary_is_cached(run, process);
    if (!state->replay)
        state->summary = ws_summary_empty(run, process);
    state->summary.earlier = earlier;
    if (uses_cache)
        state->replay = ws_summary_load(run, &state->summary);
    if (!state->replay && !(state->replay = ws_replay_new(ws_is_worth_caching(run, process))))
        return ws_fail_memory(error);
    if (!resolve_process(run, &state->summary, resolves, &resolved_anew, error))
        return false;

    ws_span_sink sink = {.summary = &state->summary, .to = INT64_MAX, .error = error};
    state->done = !summarizer->options.follow || process->status != WS_STATUS_RUNNING;
    ws_replay_begin(state->replay, run, process, &sink);
    if (uses_cache)
        update_cache(run, state, resolved_anew);
    bool ok = ws_replay_finish(state->replay, state->done);
    state->summary.earlier = NULL;
    if (state->done) {
        ws_replay_free(state->replay);
        state->replay = NULL;
    }
    return ok;
}

/* The process whose short timers stand for the rank's: its longest, or NULL if the rank is not
 * examined. Of many ranks a few are, evenly spread. */
static const ws_process *process_to_resolve(const ws_summarizer *summarizer, size_t rank) {
    const ws_run *run = summarizer->run;
    const ws_process *longest = NULL;
    for (size_t i = summarizer->rank_starts[rank]; i < summarizer->rank_starts[rank + 1]; i++)
        if (run->processes[i]->is_rank && (!longest || run->processes[i]->end > longest->end))
            longest = run->processes[i];
    if (!longest || summarizer->options.resolved_rank != WS_ALL_RANKS)
        return longest && longest->rank == summarizer->options.resolved_rank ? longest : NULL;
    size_t position = rank - (run->processes[0]->rank < 0);
    return position * MOST_RESOLVED_RANKS % run->rank_count < MOST_RESOLVED_RANKS ? longest : NULL;
}

static bool is_wanted(const ws_summarizer *summarizer, size_t rank) {
    return ws_process_in(summarizer->run->processes[summarizer->rank_starts[rank]],
                         summarizer->options.rank);
}

/* A rank is the unit of work, as each timer's history runs on from one process to the next. */
static bool summarize_rank(void *context, size_t rank, wattspan_error *error) {
    const ws_summarizer *summarizer = context;
    if (!is_wanted(summarizer, rank))
        return true;
    const ws_run *run = summarizer->run;
    size_t first = summarizer->rank_starts[rank];
    size_t end = summarizer->rank_starts[rank + 1];
    /* By node. Its series are borrowed from the summaries. */
    ws_call_history *earlier = end - first > 1 ? calloc(run->tree.count, sizeof *earlier) : NULL;
    bool ok = end - first == 1 || earlier || ws_fail_memory(error);
    const ws_process *resolved = process_to_resolve(summarizer, rank);
    for (size_t i = first; ok && i < end; i++) {
        const ws_process *process = run->processes[i];
        ok = summarize_process(summarizer, process, earlier, process == resolved, error);
        const ws_process_summary *summary = &state_at(summarizer, i)->summary;
        for (size_t at = 0; earlier && at < summary->timer_count; at++)
            earlier[summary->timers[at].node] = summary->timers[at].history;
    }
    free(earlier);
    return ok;
}

static bool visit_rank(void *context, size_t rank, wattspan_error *error) {
    const ws_summarizer *summarizer = context;
    if (!is_wanted(summarizer, rank))
        return true;
    for (size_t i = summarizer->rank_starts[rank]; i < summarizer->rank_starts[rank + 1]; i++)
        if (!summarizer->visit(summarizer->context, &state_at(summarizer, i)->summary, error))
            return false;
    return true;
}

/* Returns the number of ranks, with the wrappers as one; 0 if out of memory. */
static size_t prepare_ranks(ws_summarizer *summarizer) {
    const ws_run *run = summarizer->run;
    if (!WS_RESERVE(summarizer->processes, summarizer->process_capacity, run->process_count) ||
        !WS_RESERVE(summarizer->rank_starts, summarizer->rank_start_capacity,
                    run->process_count + 1))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < run->process_count; i++) {
        summarized_process **state = &summarizer->processes[i];
        if (!*state && !(*state = calloc(1, sizeof **state)))
            return 0;
        if (i == 0 || run->processes[i]->rank != run->processes[i - 1]->rank)
            summarizer->rank_starts[count++] = i;
    }
    summarizer->rank_starts[count] = run->process_count;
    return count;
}

bool ws_summarizer_update(ws_summarizer *summarizer, ws_summary_visitor *visit, void *context,
                          wattspan_error *error) {
    if (summarizer->failed)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "a report that failed cannot go on");
    summarizer->visit = visit;
    summarizer->context = context;
    ws_tasks ranks = {prepare_ranks(summarizer), summarizer, summarize_rank, visit_rank};
    bool ok = ranks.count ? ws_run_tasks(&ranks, summarizer->run->options.threads, error)
                          : ws_fail_memory(error);
    ws_cache_trim(summarizer->run->cache);
    summarizer->failed = !ok;
    return ok;
}

ws_summarizer *ws_summarizer_open(const ws_run *run, ws_summary_options options,
                                  wattspan_error *error) {
    if (!ws_run_check_indexed(run, error))
        return NULL;
    ws_summarizer *summarizer = malloc(sizeof *summarizer);
    if (summarizer)
        *summarizer = (ws_summarizer){.run = run, .options = options};
    else
        (void)ws_fail_memory(error);
    return summarizer;
}

void ws_summarizer_close(ws_summarizer *summarizer) {
    if (!summarizer)
        return;
    for (size_t i = 0; i < summarizer->process_capacity && summarizer->processes[i]; i++) {
        ws_summary_transfer(WS_FREEING, &summarizer->processes[i]->summary);
        ws_replay_free(summarizer->processes[i]->replay);
        free(summarizer->processes[i]);
    }
    free(summarizer->processes);
    free(summarizer->rank_starts);
    free(summarizer);
}
