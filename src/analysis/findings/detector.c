#include "analysis/findings/detector.h"

#include "analysis/findings/roles.h"
#include "support/units.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANGES = 8 };

void ws_add_candidate(ws_finding_candidates *candidates, const ws_finding_candidate *candidate) {
    if (WS_RESERVE(candidates->items, candidates->capacity, candidates->count + 1))
        candidates->items[candidates->count++] = *candidate;
    else
        candidates->failed = true;
}

static int most_at_stake_first(const void *left, const void *right) {
    const ws_finding_candidate *a = left;
    const ws_finding_candidate *b = right;
    if (a->seconds != b->seconds)
        return a->seconds < b->seconds ? 1 : -1;
    int64_t ranks = a->summary->process->rank - b->summary->process->rank;
    return ranks ? (ranks > 0) - (ranks < 0) : (a->node > b->node) - (a->node < b->node);
}

void ws_sort_candidates(ws_finding_candidates *candidates) {
    if (candidates->count > 1)
        qsort(candidates->items, candidates->count, sizeof *candidates->items, most_at_stake_first);
}

void ws_say(ws_finding_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ws_buffer_vprintf(&context->message, format, arguments);
    va_end(arguments);
}

void ws_say_ranks(ws_finding_context *context, const int64_t *sorted, size_t count) {
    ws_say(context, "Rank%s ", count > 1 ? "s" : "");
    size_t first = 0;
    for (size_t ranges = 0; first < count && ranges < MOST_RANGES; ranges++) {
        size_t last = first;
        while (last + 1 < count && sorted[last + 1] <= sorted[last] + 1)
            last++;
        ws_say(context, "%s%" PRId64, first ? ", " : "", sorted[first]);
        if (sorted[last] > sorted[first])
            ws_say(context, "-%" PRId64, sorted[last]);
        first = last + 1;
    }
    if (first < count)
        ws_say(context, " and %zu more", count - first);
}

void ws_say_on_rank(ws_finding_context *context, const ws_process *process) {
    if (context->run->rank_count > 1 && process->is_rank)
        ws_say(context, " on rank %" PRId64, process->rank);
}

void ws_say_cost(ws_finding_context *context, double seconds, double joules) {
    ws_say(context, "%s", ws_show_seconds(seconds).text);
    if (!isnan(joules))
        ws_say(context, " and %s %s",
               context->run->sources & WS_ESTIMATED ? "an estimated" : "about",
               ws_show_joules(joules).text);
}

void ws_say_period(ws_finding_context *context, ws_period when) {
    ws_say(context, "from %s to %s into the run", ws_show_seconds(when.start).text,
           ws_show_seconds(when.end).text);
}

void ws_advise(ws_finding_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context->next.advice, sizeof context->next.advice, format, arguments);
    va_end(arguments);
}

void ws_raise(ws_finding_context *context, int64_t rank, uint32_t node, double seconds,
              double joules, ws_period when) {
    ws_findings *findings = context->findings;
    ws_finding finding = context->next;
    assert(*finding.advice);
    context->next = (ws_finding){0};
    finding.kind = context->kind;
    finding.rank = rank;
    finding.node = node;
    finding.message = ws_buffer_take(&context->message);
    finding.seconds = seconds;
    finding.joules = joules;
    finding.when = when;
    if (finding.message && WS_RESERVE(findings->items, findings->capacity, findings->count + 1)) {
        findings->items[findings->count++] = finding;
        return;
    }
    free(finding.message);
    context->failed = true;
}

bool ws_has_finding(const ws_finding_context *context, const ws_detector *detector) {
    for (size_t i = 0; i < context->findings->count; i++)
        if (context->findings->items[i].kind == detector->name)
            return true;
    return false;
}

double ws_fact_number(const ws_process *process, const char *key) {
    const char *value = ws_file_fact(process->file, key);
    return value ? (double)strtoll(value, NULL, 10) : NAN;
}

double ws_start_up_seconds(const ws_run *run, const ws_process_summary *summary) {
    if (summary->first_start == INT64_MAX)
        return 0;
    double seconds = (double)summary->first_start / 1e9;
    for (size_t i = 0; i < summary->timer_count; i++)
        if (ws_is_startup(&run->tree, summary->timers[i].node))
            seconds += (double)summary->timers[i].total / 1e9;
    return fmin(fmax(seconds, 0), ws_process_seconds(summary->process));
}

bool ws_node_set_add(ws_node_set *set, uint32_t node) {
    for (size_t i = 0; i < set->count; i++)
        if (set->nodes[i] == node)
            return false;
    if (set->count == WS_COUNT(set->nodes))
        return false;
    set->nodes[set->count++] = node;
    return true;
}

bool ws_is_wait(const ws_finding_context *context, uint32_t node) {
    for (ws_track_class track_class = 0; track_class < WS_TRACK_CLASSES; track_class++)
        if (ws_lockstep_waits_in(&context->classes[track_class], node))
            return true;
    return false;
}
