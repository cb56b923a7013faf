#include "analysis/findings/findings.h"

#include "analysis/findings/detector.h"

#include <stdlib.h>

/* Most urgent first. */
static const ws_detector *const detectors[] = {&ws_detector_stalled,   &ws_detector_missing_rank,
                                               &ws_detector_slow_rank, &ws_detector_slowdown,
                                               &ws_detector_spike,     &ws_detector_untimed};

enum {
    LAP_BYTES = 128 << 20, /* for all processes together */
    FEWEST_TIMERS_KEPT = 8,
    MOST_TIMERS_KEPT = 128,
    MOST_CANDIDATES = 32 /* of one kind, from one process */
};

typedef struct process_findings {
    ws_watch watch;
    ws_finding_candidates candidates[WS_COUNT(detectors)];
} process_findings;

struct ws_finder {
    const ws_run *run;
    process_findings **processes; /* by the process's index */
    size_t capacity;
    process_findings *current;
};

ws_finder *ws_finder_open(const ws_run *run) {
    ws_finder *finder = calloc(1, sizeof *finder);
    if (finder)
        finder->run = run;
    return finder;
}

static process_findings *findings_of(ws_finder *finder, const ws_process *process) {
    if (!WS_RESERVE(finder->processes, finder->capacity, process->index + 1))
        return NULL;
    process_findings **slot = &finder->processes[process->index];
    if (!*slot && (*slot = calloc(1, sizeof **slot)))
        (*slot)->watch = (ws_watch){.process = process, .first_start = INT64_MAX};
    return *slot;
}

static bool begin_process(void *context, const ws_process *process, wattspan_error *error) {
    ws_finder *finder = context;
    bool has_peers = finder->run->rank_count > 1 || process->header->world_size > 1;
    finder->current = findings_of(finder, process);
    if (!finder->current)
        return ws_fail_memory(error);
    ws_watch_begin(&finder->current->watch, process->is_rank && has_peers);
    return true;
}

static bool take_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    ws_finder *finder = context;
    return ws_watch_spans(&finder->current->watch, &finder->run->tree, spans, count) ||
           ws_fail_memory(error);
}

static void state_terms(void *context, uint32_t node, ws_terms *terms) {
    ws_watch_terms(&((ws_finder *)context)->current->watch, node, terms);
}

static int most_at_stake_first(const void *left, const void *right) {
    const ws_finding_candidate *a = left;
    const ws_finding_candidate *b = right;
    if (a->seconds != b->seconds)
        return a->seconds < b->seconds ? 1 : -1;
    int64_t ranks = a->watch->process->rank - b->watch->process->rank;
    return ranks ? (ranks > 0) - (ranks < 0) : (a->node > b->node) - (a->node < b->node);
}

static void sort_candidates(ws_finding_candidates *candidates) {
    if (candidates->count > 1)
        qsort(candidates->items, candidates->count, sizeof *candidates->items, most_at_stake_first);
}

static bool review(process_findings *file, size_t kind, const ws_totals *totals) {
    ws_finding_candidates all = {0};
    detectors[kind]->review(&file->watch, totals, &all);
    sort_candidates(&all);
    file->candidates[kind].count = 0;
    for (size_t i = 0; i < WS_MIN(all.count, MOST_CANDIDATES); i++)
        ws_add_candidate(&file->candidates[kind], &all.items[i]);
    free(all.items);
    return !all.failed && !file->candidates[kind].failed;
}

static bool end_process(void *context, const ws_process *process, const ws_totals *totals,
                        wattspan_error *error) {
    ws_finder *finder = context;
    process_findings *file = finder->processes[process->index];
    for (size_t kind = 0; kind < WS_COUNT(detectors); kind++)
        if (detectors[kind]->review && !review(file, kind, totals))
            return ws_fail_memory(error);
    size_t affordable = LAP_BYTES / (WS_MOST_LAPS * sizeof(ws_lap)) / finder->run->process_count;
    if (totals->final)
        ws_watch_retire(&file->watch,
                        WS_MIN(WS_MAX(affordable, FEWEST_TIMERS_KEPT), MOST_TIMERS_KEPT));
    return true;
}

ws_span_visitor ws_finder_subscriber(ws_finder *finder) {
    return (ws_span_visitor){finder, begin_process, take_spans, end_process, state_terms};
}

static bool conclude_kind(const ws_finder *finder, ws_finding_context *context, size_t kind) {
    context->kind = detectors[kind]->name;
    context->candidates.count = 0;
    for (size_t i = 0; i < finder->run->process_count; i++) {
        const ws_finding_candidates *own =
            &finder->processes[finder->run->processes[i]->index]->candidates[kind];
        for (size_t candidate = 0; candidate < own->count; candidate++)
            ws_add_candidate(&context->candidates, &own->items[candidate]);
    }
    sort_candidates(&context->candidates);
    detectors[kind]->conclude(context);
    return !context->failed && !context->candidates.failed;
}

bool ws_finder_conclude(ws_finder *finder, ws_report *report, wattspan_error *error) {
    const ws_run *run = finder->run;
    const ws_watch **watches = calloc(run->process_count + 1, sizeof *watches);
    ws_lockstep classes[WS_TRACK_CLASSES] = {0};
    ws_finding_context context = {
        .run = run, .report = report, .watches = watches, .classes = classes};
    bool ok = watches != NULL;
    for (size_t i = 0; ok && i < run->process_count; i++) {
        const process_findings *file = findings_of(finder, run->processes[i]);
        if ((ok = file != NULL))
            watches[i] = &file->watch;
    }
    for (ws_track_class track_class = 0; ok && track_class < WS_TRACK_CLASSES; track_class++)
        ok = ws_lockstep_make(&classes[track_class], run, watches, track_class);
    for (size_t kind = 0; ok && kind < WS_COUNT(detectors); kind++)
        ok = conclude_kind(finder, &context, kind);
    for (ws_track_class track_class = 0; track_class < WS_TRACK_CLASSES; track_class++)
        ws_lockstep_free(&classes[track_class]);
    free(context.candidates.items);
    free(watches);
    return ok || ws_fail_memory(error);
}

void ws_finder_close(ws_finder *finder) {
    if (!finder)
        return;
    for (size_t i = 0; i < finder->capacity; i++) {
        process_findings *file = finder->processes[i];
        if (!file)
            continue;
        ws_watch_free(&file->watch);
        for (size_t kind = 0; kind < WS_COUNT(detectors); kind++)
            free(file->candidates[kind].items);
        free(file);
    }
    free(finder->processes);
    free(finder);
}
