#include "analysis/report.h"

#include "analysis/sites.h"
#include "energy/device_shares.h"
#include "replay/summarize.h"

#include <math.h>
#include <stdlib.h>

struct ws_reporter {
    const ws_run *run;
    int64_t rank;
    bool follow;
    ws_summarizer *summarizer;
    /* Of the update in hand. */
    ws_report *report;
    ws_finder *finder;
};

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

static bool add_work(ws_report *report, const ws_process_summary *summary) {
    const ws_process *process = summary->process;
    if (!ws_process_in(process, report->rank))
        return true;
    report->has_metadata |= summary->has_metadata;
    bool ok = true;
    for (size_t node = 0; node < WS_MIN(summary->work_capacity, report->timer_work_count); node++)
        ok &= ws_work_add(&report->work, &report->timer_work[node], process, &summary->work[node]);
    const ws_work_index *counted = &process->file->work;
    for (size_t i = 0; i < counted->tally_count; i++) {
        const ws_work_tally_record *tally = &counted->tallies[i];
        uint32_t node = ws_file_node(process->file, (uint32_t)tally->place);
        size_t unit = ws_work_unit_of(&report->work, process, tally->unit);
        ok &= unit == WS_NO_UNIT ||
              ws_unit_totals_add(&report->timer_work[node], unit, tally->amount);
    }
    return ok;
}

static bool take_summary(void *context, ws_process_summary *summary, wattspan_error *error) {
    ws_reporter *reporter = context;
    if (!add_work(reporter->report, summary) ||
        !ws_timer_table_add(&reporter->report->table, summary) ||
        !ws_finder_add(reporter->finder, summary))
        return ws_fail_memory(error);
    if (!reporter->follow)
        ws_summary_trim(summary, ws_timers_to_compare(reporter->run));
    return true;
}

static bool conclude(const ws_reporter *reporter, ws_report *report) {
    const ws_run *run = reporter->run;
    ws_timer_table *table = &report->table;
    if (!(report->channels = calloc(run->channel_count + 1, sizeof *report->channels)))
        return false;
    ws_energy_sum energy = ws_sum_energy(run, reporter->rank, report->channels);
    report->joules = energy.joules;
    report->sources = energy.sources;
    report->coverage = energy.coverage;
    report->channel_count = energy.channel_count;
    merge_estimates(report);
    if (!ws_timer_table_finish(table, energy.joules))
        return false;
    report->timers = table->rows;
    report->timer_count = table->row_count;
    report->untimed_seconds = table->untimed_seconds;
    report->untimed_joules = table->untimed_joules;
    report->open = table->open;
    report->open_count = table->open_count;
    report->dropped = table->dropped;
    report->damaged = run->damaged + table->damaged;
    ws_findings findings = {0};
    ws_sites sites;
    bool ok = ws_sites_in(report, WS_ROOT_NODE, &sites) &&
              ws_finder_conclude(reporter->finder, table, sites.count ? sites.items : NULL,
                                 &findings, &report->lateness);
    free(sites.items);
    report->findings = findings.items;
    report->finding_count = findings.count;
    return ok;
}

bool ws_reporter_update(ws_reporter *reporter, ws_report *report, wattspan_error *error) {
    *report = (ws_report){.run = reporter->run, .rank = reporter->rank};
    reporter->report = report;
    reporter->finder = ws_finder_open(reporter->run);
    bool ready =
        reporter->finder && ws_work_make(reporter->run, reporter->rank, &report->work) &&
        WS_RESERVE(report->timer_work, report->timer_work_count, reporter->run->tree.count) &&
        ws_timer_table_init(&report->table, reporter->run, reporter->rank);
    bool ok = (ready || ws_fail_memory(error)) &&
              ws_summarizer_update(reporter->summarizer, take_summary, reporter, error) &&
              (conclude(reporter, report) || ws_fail_memory(error));
    ws_finder_close(reporter->finder);
    if (!ok)
        ws_report_free(report);
    return ok;
}

/* Findings compare ranks, so all of them are summarized even for a report on one. */
static ws_reporter *open_reporter(const ws_run *run, int64_t rank, bool follow,
                                  wattspan_error *error) {
    ws_summarizer *summarizer =
        ws_run_check_rank(run, rank, error)
            ? ws_summarizer_open(run, (ws_summary_options){WS_ALL_RANKS, rank, follow}, error)
            : NULL;
    if (!summarizer)
        return NULL;
    ws_reporter *reporter = malloc(sizeof *reporter);
    if (!reporter) {
        ws_summarizer_close(summarizer);
        (void)ws_fail_memory(error);
        return NULL;
    }
    *reporter = (ws_reporter){run, rank, follow, summarizer};
    return reporter;
}

ws_reporter *ws_reporter_open(const ws_run *run, int64_t rank, wattspan_error *error) {
    return open_reporter(run, rank, true, error);
}

void ws_reporter_close(ws_reporter *reporter) {
    if (reporter)
        ws_summarizer_close(reporter->summarizer);
    free(reporter);
}

bool ws_report_make(const ws_run *run, int64_t rank, ws_report *report, wattspan_error *error) {
    *report = (ws_report){0};
    ws_reporter *reporter = open_reporter(run, rank, false, error);
    bool ok = reporter && ws_reporter_update(reporter, report, error);
    ws_reporter_close(reporter);
    return ok;
}

void ws_report_free(ws_report *report) {
    for (size_t i = 0; i < report->finding_count; i++)
        free(report->findings[i].message);
    free(report->findings);
    ws_lateness_free(&report->lateness);
    free(report->channels);
    ws_timer_table_free(&report->table);
    ws_work_free(&report->work);
    WS_TRANSFER_ARRAY(WS_FREEING, report->timer_work, report->timer_work_count,
                      report->timer_work_count, ws_unit_totals_transfer);
    *report = (ws_report){0};
}

double ws_report_quantile(const ws_report *report, uint32_t node, double fraction) {
    return ws_durations_quantile(&report->table.merged[node].durations, fraction) / 1e9;
}

const ws_timer_row *ws_report_row(const ws_report *report, uint32_t node) {
    for (size_t i = 0; i < report->timer_count; i++)
        if (report->timers[i].node == node)
            return &report->timers[i];
    return NULL;
}
