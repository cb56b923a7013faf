#include "analysis/findings/findings.h"

#include "analysis/findings/detector.h"
#include "support/units.h"

#include <assert.h>
#include <stdlib.h>

/* Most urgent first. */
static const ws_detector *const detectors[] = {
    &ws_detector_stalled,     &ws_detector_missing_rank,    &ws_detector_throttled,
    &ws_detector_slow_rank,   &ws_detector_slowdown,        &ws_detector_spike,
    &ws_detector_input_bound, &ws_detector_checkpoint_cost, &ws_detector_idle_gpu,
    &ws_detector_untimed};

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
    ws_rank_series_list series;
    double start_up; /* of the rank in hand, over its attempts so far */
    double longest_start_up;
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

static void add_start_up(ws_finder *finder, const ws_process_summary *summary) {
    const ws_process *process = summary->process;
    if (finder->count && finder->summaries[finder->count - 1]->process->rank != process->rank)
        finder->start_up = 0;
    finder->start_up += process->is_rank ? ws_start_up_seconds(finder->run, summary) : 0;
    finder->longest_start_up = fmax(finder->longest_start_up, finder->start_up);
}

bool ws_finder_add(ws_finder *finder, const ws_process_summary *summary) {
    assert(summary->process == finder->run->processes[finder->count]);
    add_start_up(finder, summary);
    finder->summaries[finder->count++] = summary;
    bool ok = ws_rank_series_keep(&finder->series, finder->run, summary);
    for (size_t kind = 0; ok && kind < WS_COUNT(detectors); kind++) {
        ws_finding_candidates own = {0};
        if (detectors[kind]->review)
            detectors[kind]->review(finder->run, summary, &own);
        ws_sort_candidates(&own);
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

/* Takes the finding's cost out of what is left of the run's. False if out of memory. */
static bool charge(ws_finding *finding, double *seconds_left, double *joules_left) {
    double excess = finding->seconds - *seconds_left;
    if (excess > 0) {
        finding->joules *= *seconds_left / finding->seconds;
        finding->seconds = *seconds_left;
    }
    if (finding->joules > *joules_left)
        finding->joules = *joules_left;
    *seconds_left -= finding->seconds;
    *joules_left -= isnan(finding->joules) ? 0 : finding->joules;
    if (excess <= 0.01 * finding->seconds)
        return true;
    ws_buffer message = {0};
    ws_buffer_printf(&message, "%s Other findings already count %s of that time.", finding->message,
                     ws_show_seconds(excess).text);
    free(finding->message);
    return (finding->message = ws_buffer_take(&message));
}

/* Several findings may be about the same time, as when every rank is stuck. Together they never
 * cost more than the run. */
static bool limit_costs(const ws_run *run, ws_findings *findings) {
    double seconds = run->seconds * (1 - 1e-12); /* leaves room for the rounding of a sum */
    double joules = run->joules * (1 - 1e-12);
    bool ok = true;
    for (int owners = 1; owners >= 0; owners--)
        for (size_t kind = 0; kind < WS_COUNT(detectors); kind++)
            for (size_t i = 0; ok && i < findings->count; i++)
                if (detectors[kind]->owns_its_time == owners &&
                    findings->items[i].kind == detectors[kind]->name)
                    ok = charge(&findings->items[i], &seconds, &joules);
    return ok;
}

bool ws_finder_conclude(ws_finder *finder, const ws_timer_table *table, const ws_site *untimed_site,
                        ws_findings *findings, ws_lateness *lateness) {
    const ws_run *run = finder->run;
    ws_lockstep classes[WS_TRACK_CLASSES] = {0};
    ws_finding_context context = {.run = run,
                                  .table = table,
                                  .untimed_site = untimed_site,
                                  .summaries = finder->summaries,
                                  .classes = classes,
                                  .series = &finder->series,
                                  .start_up = finder->longest_start_up,
                                  .findings = findings};
    assert(finder->count == run->process_count);
    for (ws_track_class each = 0; !context.failed && each < WS_TRACK_CLASSES; each++)
        context.failed = !ws_lockstep_make(&classes[each], run, finder->summaries, each);
    ws_rank_series_line_up(&finder->series);
    context.failed = context.failed || !ws_lateness_make(lateness, run, &finder->series, classes);
    for (size_t kind = 0; !context.failed && kind < WS_COUNT(detectors); kind++) {
        context.kind = detectors[kind]->name;
        context.candidates = finder->candidates[kind];
        ws_sort_candidates(&context.candidates);
        detectors[kind]->conclude(&context);
        finder->candidates[kind] = context.candidates;
        context.failed |= context.candidates.failed;
    }
    for (ws_track_class each = 0; each < WS_TRACK_CLASSES; each++)
        ws_lockstep_free(&classes[each]);
    return !context.failed && limit_costs(run, findings);
}

void ws_finder_close(ws_finder *finder) {
    if (!finder)
        return;
    for (size_t kind = 0; kind < WS_COUNT(detectors); kind++)
        free(finder->candidates[kind].items);
    ws_rank_series_free(&finder->series);
    free(finder->summaries);
    free(finder);
}
