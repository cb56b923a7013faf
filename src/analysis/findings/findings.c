#include "analysis/findings/findings.h"

#include "analysis/findings/detector.h"

#include <assert.h>
#include <stdlib.h>

/* Most urgent first. */
static const ws_detector *const detectors[] = {&ws_detector_stalled,   &ws_detector_missing_rank,
                                               &ws_detector_slow_rank, &ws_detector_slowdown,
                                               &ws_detector_spike,     &ws_detector_untimed};

enum {
    SAMPLED_CALL_BYTES = 128 << 20, /* for all processes together */
    FEWEST_TIMERS_KEPT = 8,
    MOST_TIMERS_KEPT = 128,
    MOST_CANDIDATES = 32 /* of one kind, from one process */
};

struct ws_finder {
    const ws_run *run;
    const ws_process_summary **summaries; /* as `run->processes` */
    size_t count;
    ws_finding_candidates candidates[WS_COUNT(detectors)];
};

ws_finder *ws_finder_open(const ws_run *run) {
    ws_finder *finder = calloc(1, sizeof *finder);
    if (!finder || !(finder->summaries = calloc(run->process_count, sizeof *finder->summaries))) {
        free(finder);
        return NULL;
    }
    finder->run = run;
    return finder;
}

static int most_at_stake_first(const void *left, const void *right) {
    const ws_finding_candidate *a = left;
    const ws_finding_candidate *b = right;
    if (a->seconds != b->seconds)
        return a->seconds < b->seconds ? 1 : -1;
    int64_t ranks = a->summary->process->rank - b->summary->process->rank;
    return ranks ? (ranks > 0) - (ranks < 0) : (a->node > b->node) - (a->node < b->node);
}

static void sort_candidates(ws_finding_candidates *candidates) {
    if (candidates->count > 1)
        qsort(candidates->items, candidates->count, sizeof *candidates->items, most_at_stake_first);
}

bool ws_finder_add(ws_finder *finder, const ws_process_summary *summary) {
    assert(summary->process == finder->run->processes[finder->count]);
    finder->summaries[finder->count++] = summary;
    bool ok = true;
    for (size_t kind = 0; ok && kind < WS_COUNT(detectors); kind++) {
        ws_finding_candidates own = {0};
        if (detectors[kind]->review)
            detectors[kind]->review(summary, &own);
        sort_candidates(&own);
        for (size_t i = 0; i < WS_MIN(own.count, MOST_CANDIDATES); i++)
            ws_add_candidate(&finder->candidates[kind], &own.items[i]);
        ok = !own.failed && !finder->candidates[kind].failed;
        free(own.items);
    }
    return ok;
}

size_t ws_timers_to_compare(const ws_run *run) {
    size_t affordable =
        SAMPLED_CALL_BYTES / (WS_MOST_SAMPLED_CALLS * sizeof(ws_sampled_call)) / run->process_count;
    return WS_MIN(WS_MAX(affordable, FEWEST_TIMERS_KEPT), MOST_TIMERS_KEPT);
}

bool ws_finder_conclude(ws_finder *finder, const ws_timer_table *table, ws_findings *findings) {
    const ws_run *run = finder->run;
    ws_lockstep classes[WS_TRACK_CLASSES] = {0};
    ws_finding_context context = {.run = run,
                                  .table = table,
                                  .summaries = finder->summaries,
                                  .classes = classes,
                                  .findings = findings};
    assert(finder->count == run->process_count);
    for (ws_track_class each = 0; !context.failed && each < WS_TRACK_CLASSES; each++)
        context.failed = !ws_lockstep_make(&classes[each], run, finder->summaries, each);
    for (size_t kind = 0; !context.failed && kind < WS_COUNT(detectors); kind++) {
        context.kind = detectors[kind]->name;
        context.candidates = finder->candidates[kind];
        sort_candidates(&context.candidates);
        detectors[kind]->conclude(&context);
    }
    for (ws_track_class each = 0; each < WS_TRACK_CLASSES; each++)
        ws_lockstep_free(&classes[each]);
    return !context.failed;
}

void ws_finder_close(ws_finder *finder) {
    if (!finder)
        return;
    for (size_t kind = 0; kind < WS_COUNT(detectors); kind++)
        free(finder->candidates[kind].items);
    free(finder->summaries);
    free(finder);
}
