#include "analysis/report.h"

#include "analysis/findings/findings.h"
#include "energy/device_shares.h"
#include "energy/energy_curve.h"
#include "reader/attempts.h"
#include "stats/durations.h"

#include <math.h>
#include <stdlib.h>

enum { COARSE_PERIODS = 10, OWN_SUBSCRIBERS = 2 };
#define NO_RANK UINT64_MAX

/* Of one node. All but the joules are of one rank: the lowest that has been there. */
typedef struct tally {
    uint64_t rank;
    uint64_t calls;
    uint64_t total;
    ws_durations durations;
    int64_t resolution;
    bool open;
    bool metered;     /* by every process that was there, throughout */
    ws_usage ended;   /* by the processes whose totals are final */
    ws_usage running; /* by the others, in this round */
} tally;

struct ws_reporter {
    const ws_run *run;
    int64_t rank;
    ws_span_stream *walk;
    ws_finder *finder;
    tally *tallies; /* by node */
    size_t tally_count;
    size_t tally_capacity;
    ws_totals *totals; /* by process; without their nodes */
    size_t totals_capacity;
    uint64_t dropped;
    const ws_process *process; /* in hand, if it is one of those reported */
    ws_report *report;
    size_t open_capacity;
};

static bool begin(void *context, const ws_process *process, wattspan_error *error) {
    (void)error;
    ws_reporter *reporter = context;
    reporter->process = ws_process_in(process, reporter->rank) ? process : NULL;
    return true;
}

static void claim_for(tally *node, uint64_t rank) {
    if (rank >= node->rank)
        return;
    ws_durations_free(&node->durations);
    node->rank = rank;
    node->calls = node->total = 0;
    node->ended.self = node->ended.busy = node->running.self = node->running.busy = 0;
}

static bool add_open(ws_reporter *reporter, const ws_span *span) {
    ws_report *report = reporter->report;
    const ws_process *process = reporter->process;
    reporter->tallies[span->node].open = true;
    bool listed = process->is_rank || process->status == WS_STATUS_RUNNING;
    if (!listed || process->attempt + 1 < reporter->run->attempt_count)
        return true;
    if (!WS_RESERVE(report->open, reporter->open_capacity, report->open_count + 1))
        return false;
    report->open[report->open_count++] = (ws_open_row){.process = process,
                                                       .node = span->node,
                                                       .track = span->track->id,
                                                       .track_kind = span->track->kind,
                                                       .start = span->start,
                                                       .seconds = (double)span->duration / 1e9,
                                                       .joules = span->joules};
    return true;
}

static bool add_any(ws_reporter *reporter, const ws_span *span, uint64_t rank) {
    tally *node = &reporter->tallies[span->node];
    claim_for(node, rank);
    if (span->kind == WS_SPAN_OPEN)
        return add_open(reporter, span);
    if (span->kind == WS_SPAN_FOLD || span->kind == WS_SPAN_TALLY)
        reporter->dropped += span->fold ? span->fold->dropped : span->calls;
    if (node->rank != rank)
        return true;
    node->calls += span->calls;
    node->total += (uint64_t)span->duration;
    if (span->kind == WS_SPAN_CALL)
        return ws_durations_add(&node->durations, span->duration);
    return !span->fold || ws_durations_merge(&node->durations, span->fold->durations);
}

static bool add_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    ws_reporter *reporter = context;
    if (!reporter->process)
        return true;
    uint64_t rank = (uint64_t)WS_MAX(reporter->process->rank, 0);
    tally *tallies = reporter->tallies;
    for (const ws_span *span = spans; span < spans + count; span++) {
        tally *node = &tallies[span->node];
        if (WS_UNLIKELY(span->kind != WS_SPAN_CALL || rank < node->rank)) {
            if (!add_any(reporter, span, rank))
                return ws_fail_memory(error);
        } else if (rank == node->rank) {
            node->calls++;
            node->total += (uint64_t)span->duration;
            if (!ws_durations_add(&node->durations, span->duration))
                return ws_fail_memory(error);
        }
    }
    return true;
}

static void state_terms(void *context, uint32_t number, ws_terms *terms) {
    const ws_reporter *reporter = context;
    const tally *node = &reporter->tallies[number];
    uint64_t rank = reporter->process ? (uint64_t)WS_MAX(reporter->process->rank, 0) : NO_RANK;
    if (!reporter->process || rank > node->rank)
        return;
    terms->durations = node->durations.histogram;
    if (rank < node->rank || !terms->durations)
        terms->calls = 0;
}

static bool end(void *context, const ws_process *process, const ws_totals *totals,
                wattspan_error *error) {
    (void)error;
    ws_reporter *reporter = context;
    uint64_t rank = (uint64_t)WS_MAX(process->rank, 0);
    reporter->totals[process->index] = *totals;
    for (size_t i = 0; reporter->process && i < totals->node_count; i++) {
        const ws_usage *used = &totals->nodes[i];
        tally *node = &reporter->tallies[i];
        if (used->busy == 0 && used->self == 0 && node->rank != rank)
            continue;
        claim_for(node, rank);
        ws_usage *sum = totals->final ? &node->ended : &node->running;
        sum->joules += used->joules;
        sum->self_joules += used->self_joules;
        sum->on_gpu |= used->on_gpu;
        sum->self += node->rank == rank ? used->self : 0;
        sum->busy += node->rank == rank ? used->busy : 0;
        node->resolution = WS_MAX(node->resolution, process->resolution);
        node->metered &= ws_is_metered_throughout(process);
    }
    return true;
}

static ws_timer_row row_of(const ws_report *report, tally *node, uint32_t number) {
    double seconds = report->run->seconds;
    double busy = node->ended.busy + node->running.busy;
    ws_timer_row row = {.node = number,
                        .rank = node->rank == NO_RANK ? 0 : (int64_t)node->rank,
                        .on_gpu = node->ended.on_gpu || node->running.on_gpu,
                        .calls = node->calls,
                        .mean = node->calls ? (double)node->total / (double)node->calls / 1e9 : NAN,
                        .p95 = ws_durations_quantile(&node->durations, 0.95) / 1e9,
                        .total = (double)node->total / 1e9,
                        .self = node->ended.self + node->running.self,
                        .share = seconds > 0 ? fmin(busy / seconds, 1) : 0,
                        .joules = node->ended.joules + node->running.joules,
                        .self_joules =
                            fmax(node->ended.self_joules + node->running.self_joules, 0)};
    if (!(row.joules > report->joules * 1e-14))
        row.joules = node->metered && busy > 0 && report->sources ? 0 : NAN;
    if (!report->sources)
        row.self_joules = NAN;
    row.coarse = !isnan(row.joules) && row.mean < COARSE_PERIODS * (double)node->resolution / 1e9;
    return row;
}

typedef struct sibling {
    uint32_t parent;
    ws_timer_row row;
} sibling;

static int by_parent_and_share(const void *left, const void *right) {
    const sibling *a = left;
    const sibling *b = right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    if (a->row.share != b->row.share)
        return a->row.share > b->row.share ? -1 : 1;
    return a->row.node < b->row.node ? -1 : 1;
}

/* `first_child` has, by node, the position of its first child from 1, or 0. */
static void add_children(ws_report *report, const sibling *rows, size_t count,
                         const uint32_t *first_child, uint32_t parent) {
    for (size_t i = first_child[parent]; i && i <= count && rows[i - 1].parent == parent; i++) {
        report->timers[report->timer_count++] = rows[i - 1].row;
        add_children(report, rows, count, first_child, rows[i - 1].row.node);
    }
}

static bool add_rows(ws_reporter *reporter, ws_report *report) {
    const ws_tree *tree = &reporter->run->tree;
    sibling *rows = calloc(tree->count, sizeof *rows);
    uint32_t *first_child = calloc(tree->count, sizeof *first_child);
    report->timers = calloc(tree->count, sizeof *report->timers);
    bool ok = rows && first_child && report->timers;
    uint32_t count = 0;
    for (uint32_t i = (uint32_t)tree->count - 1; ok && i > WS_ROOT_NODE; i--) {
        tally *node = &reporter->tallies[i];
        bool used = node->ended.self + node->running.self > 0;
        if (node->calls || node->open || used || first_child[i]) {
            rows[count++] = (sibling){tree->nodes[i].parent, row_of(report, node, i)};
            first_child[tree->nodes[i].parent] = 1;
        }
    }
    if (ok) {
        qsort(rows, count, sizeof *rows, by_parent_and_share);
        for (uint32_t i = count; i > 0; i--)
            first_child[rows[i - 1].parent] = i;
        add_children(report, rows, count, first_child, WS_ROOT_NODE);
    }
    free(rows);
    free(first_child);
    return ok;
}

/* A helper's spans count as timed only so far as the helper ran while no rank did. */
static double timed_seconds(const ws_reporter *reporter) {
    const ws_run *run = reporter->run;
    int64_t rank = reporter->rank;
    for (size_t i = 0; rank == WS_ALL_RANKS && i < run->process_count; i++)
        rank = run->processes[i]->is_rank ? run->processes[i]->rank : rank;
    double timed = 0;
    double helpers_timed = 0;
    double helpers_alive = 0;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->rank != rank)
            continue;
        *(process->is_rank ? &timed : &helpers_timed) += reporter->totals[process->index].timed;
        helpers_alive += process->is_rank ? 0 : (double)process->end / 1e9;
    }
    if (helpers_alive > 0)
        timed +=
            helpers_timed * fmin((run->seconds - ws_seconds_alive(run, true)) / helpers_alive, 1);
    return timed;
}

static bool are_estimates_of_one_host(const ws_channel *a, const ws_channel *b) {
    return a->record->flags & b->record->flags & WS_CHANNEL_PER_PROCESS &&
           a->counted == b->counted && strcmp(a->host, b->host) == 0;
}

/* Each process estimates for itself, and a host's estimates are shown as their sum. */
static void merge_estimates(ws_report *report) {
    size_t kept = 0;
    ws_channel *sum = NULL;
    for (size_t i = 0; i < report->channel_count; i++) {
        ws_channel next = report->channels[i];
        if (!sum || !are_estimates_of_one_host(sum, &next)) {
            report->channels[kept++] = next;
            sum = next.record->flags & WS_CHANNEL_PER_PROCESS ? &report->channels[kept - 1] : sum;
            continue;
        }
        sum->joules = isnan(sum->joules) ? next.joules : sum->joules + fmax(next.joules, 0);
        sum->seconds = fmin(sum->seconds + next.seconds, report->run->seconds);
        sum->missing = fmax(sum->missing, next.missing);
        sum->samples += next.samples;
        sum->late += next.late;
        sum->failed += next.failed;
    }
    report->channel_count = kept;
}

static bool conclude(ws_reporter *reporter, ws_report *report) {
    const ws_run *run = reporter->run;
    if (!(report->channels = calloc(run->channel_count + 1, sizeof *report->channels)))
        return false;
    ws_energy_sum energy = ws_sum_energy(run, reporter->rank, report->channels);
    report->joules = report->untimed_joules = energy.joules;
    report->sources = energy.sources;
    report->coverage = energy.coverage;
    report->channel_count = energy.channel_count;
    merge_estimates(report);
    if (!add_rows(reporter, report))
        return false;
    for (size_t i = 0; i < report->timer_count; i++)
        report->untimed_joules -= report->timers[i].self_joules;
    if (report->untimed_joules < report->joules * 1e-12)
        report->untimed_joules = 0;
    report->untimed_seconds = run->seconds - timed_seconds(reporter);
    if (report->untimed_seconds < 1e-10)
        report->untimed_seconds = 0;
    report->steps = run->steps;
    report->dropped = reporter->dropped;
    report->damaged = run->damaged;
    for (size_t i = 0; i < run->process_count; i++)
        report->damaged += reporter->totals[i].damaged;
    return true;
}

static bool begin_round(ws_reporter *reporter, ws_report *report) {
    const ws_run *run = reporter->run;
    reporter->report = report;
    reporter->open_capacity = 0;
    if (!WS_RESERVE(reporter->tallies, reporter->tally_capacity, run->tree.count) ||
        !WS_RESERVE(reporter->totals, reporter->totals_capacity, run->process_count))
        return false;
    for (; reporter->tally_count < run->tree.count; reporter->tally_count++)
        reporter->tallies[reporter->tally_count] = (tally){.rank = NO_RANK, .metered = true};
    for (size_t i = 0; i < reporter->tally_count; i++) {
        reporter->tallies[i].running = (ws_usage){0};
        reporter->tallies[i].open = false;
    }
    return true;
}

bool ws_reporter_update(ws_reporter *reporter, const ws_span_visitor *also, size_t also_count,
                        ws_report *report, wattspan_error *error) {
    *report = (ws_report){.run = reporter->run, .rank = reporter->rank};
    ws_span_visitor *visitors = calloc(OWN_SUBSCRIBERS + also_count, sizeof *visitors);
    bool made = (visitors && begin_round(reporter, report)) || ws_fail_memory(error);
    if (made) {
        visitors[0] = (ws_span_visitor){reporter, begin, add_spans, end, state_terms};
        visitors[1] = ws_finder_subscriber(reporter->finder);
        for (size_t i = 0; i < also_count; i++)
            visitors[OWN_SUBSCRIBERS + i] = also[i];
        made =
            ws_span_stream_advance(reporter->walk, visitors, OWN_SUBSCRIBERS + also_count, error) &&
            (conclude(reporter, report) || ws_fail_memory(error)) &&
            ws_finder_conclude(reporter->finder, report, error);
    }
    free(visitors);
    if (!made)
        ws_report_free(report);
    return made;
}

/* Findings compare ranks, so the walk is over all of them even for a report on one. */
static ws_reporter *open_reporter(const ws_run *run, int64_t rank, ws_stream_options options,
                                  wattspan_error *error) {
    options.rank = WS_ALL_RANKS;
    ws_span_stream *walk =
        ws_run_check_rank(run, rank, error) ? ws_span_stream_open(run, options, error) : NULL;
    if (!walk)
        return NULL;
    ws_reporter *reporter = malloc(sizeof *reporter);
    ws_finder *finder = reporter ? ws_finder_open(run) : NULL;
    if (!finder) {
        free(reporter);
        ws_span_stream_close(walk);
        (void)ws_fail_memory(error);
        return NULL;
    }
    *reporter = (ws_reporter){.run = run, .rank = rank, .walk = walk, .finder = finder};
    return reporter;
}

ws_reporter *ws_reporter_open(const ws_run *run, int64_t rank, wattspan_error *error) {
    return open_reporter(run, rank, (ws_stream_options){.follow = true}, error);
}

void ws_reporter_close(ws_reporter *reporter) {
    if (!reporter)
        return;
    for (size_t i = 0; i < reporter->tally_count; i++)
        ws_durations_free(&reporter->tallies[i].durations);
    ws_finder_close(reporter->finder);
    ws_span_stream_close(reporter->walk);
    free(reporter->tallies);
    free(reporter->totals);
    free(reporter);
}

bool ws_report_make(const ws_run *run, int64_t rank, const ws_span_visitor *also, size_t also_count,
                    ws_report *report, wattspan_error *error) {
    *report = (ws_report){0};
    ws_reporter *reporter = open_reporter(run, rank, (ws_stream_options){0}, error);
    bool made = reporter && ws_reporter_update(reporter, also, also_count, report, error);
    ws_reporter_close(reporter);
    return made;
}

void ws_report_free(ws_report *report) {
    for (size_t i = 0; i < report->finding_count; i++)
        free(report->findings[i].message);
    free(report->findings);
    free(report->channels);
    free(report->timers);
    free(report->open);
    *report = (ws_report){0};
}

const ws_timer_row *ws_report_row(const ws_report *report, uint32_t node) {
    for (size_t i = 0; i < report->timer_count; i++)
        if (report->timers[i].node == node)
            return &report->timers[i];
    return NULL;
}
