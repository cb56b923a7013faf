#include "output/report_json.h"

#include "analysis/open_run.h"
#include "output/report_groups.h"
#include "output/report_notes.h"
#include "output/report_sites.h"
#include "output/report_work.h"
#include "output/resolved_output.h"

#include <math.h>

#define JOULES_PER_KWH 3.6e6

ws_bill ws_bill_for(double joules, const ws_tariff *tariff) {
    double kwh = joules * (isnan(tariff->pue) ? 1 : tariff->pue) / JOULES_PER_KWH;
    return (ws_bill){joules * tariff->pue, kwh, kwh * tariff->grams_per_kwh,
                     kwh * tariff->price_per_kwh};
}

static void put_count(ws_json *json, const char *key, uint64_t count) {
    ws_json_integer(json, key, (int64_t)WS_MIN(count, INT64_MAX));
}

static void put_rank(ws_json *json, int64_t rank) {
    if (rank < 0)
        ws_json_null(json, "rank");
    else
        ws_json_integer(json, "rank", rank);
}

static const char *or_null(const char *text) { return *text ? text : NULL; }

static const char *name_of(const ws_tree *tree, uint32_t node) {
    return node == WS_ROOT_NODE ? NULL : tree->nodes[node].name;
}

static void put_identity(ws_json *json, const ws_run *run) {
    ws_json_string(json, "id", run->header.run_id);
    ws_json_string(json, "project", run->header.project);
    ws_json_string(json, "name", or_null(run->header.run_name));
    ws_json_string(json, "status", ws_status_name(run->status));
    ws_json_number(json, "start", (double)run->start_wall / 1e9);
    ws_json_number(json, "seconds", run->seconds);
    put_count(json, "ranks", run->rank_count);
    put_count(json, "attempts", run->attempt_count);
}

static void put_energy(ws_json *json, double joules, unsigned sources, double coverage) {
    ws_json_number(json, "joules", joules);
    ws_json_string(json, "energy_source", ws_source_name(sources));
    ws_json_bool(json, "estimated", sources & WS_ESTIMATED);
    ws_json_number(json, "energy_coverage", coverage);
}

static const char *method_of(const ws_channel *channel) {
    if (channel->source != WS_MEASURED || isnan(channel->joules))
        return NULL;
    if (channel->record->counter_fault == WS_COUNTER_DISTURBED)
        return "counter+power";
    return channel->record->flags & WS_CHANNEL_COUNTER ? "counter" : "power";
}

static void put_channel(ws_json *json, const ws_channel *channel) {
    static const char *const kinds[] = {"other", "gpu", "cpu", "memory", "platform"};
    const ws_channel_record *record = channel->record;
    ws_json_object(json, NULL);
    ws_json_string(json, "name", record->name);
    ws_json_string(json, "host", or_null(channel->host));
    ws_json_string(json, "source", ws_source_name(channel->source));
    ws_json_bool(json, "counted", channel->counted);
    ws_json_integer(json, "samples", llround(channel->samples));
    ws_json_number(json, "seconds", channel->seconds);
    ws_json_number(json, "joules", channel->joules);
    ws_json_number(json, "watts", channel->joules / channel->seconds);
    ws_json_number(json, "missing", channel->missing);
    put_count(json, "late", channel->late);
    put_count(json, "failed", channel->failed);
    ws_json_number(json, "resolution", (double)record->resolution / 1e9);
    ws_json_string(json, "kind", kinds[record->kind < WS_COUNT(kinds) ? record->kind : 0]);
    ws_json_string(json, "device", or_null(record->device));
    ws_json_string(json, "model", or_null(record->model));
    ws_json_number(json, "limit_watts", record->limit_watts > 0 ? record->limit_watts : NAN);
    ws_json_number(json, "max_limit_watts",
                   record->max_limit_watts > 0 ? record->max_limit_watts : NAN);
    ws_json_string(json, "log", channel->log);
    ws_json_string(json, "method", method_of(channel));
    ws_json_number(json, "utilization", ws_gauge_summary_utilization(&channel->gauges));
    ws_json_number(json, "peak_memory_bytes", ws_gauge_summary_peak_memory(&channel->gauges));
    ws_json_object_end(json);
}

static void put_timer(ws_json *json, const ws_report *report, const ws_timer_row *row) {
    const ws_tree *tree = &report->run->tree;
    ws_json_object(json, NULL);
    ws_json_string(json, "name", tree->nodes[row->node].name);
    ws_json_string(json, "parent", name_of(tree, tree->nodes[row->node].parent));
    ws_json_path(json, "path", tree, row->node);
    put_rank(json, row->rank);
    ws_json_string(json, "clock", row->on_gpu ? "gpu" : "host");
    put_count(json, "calls", row->calls);
    ws_json_number(json, "mean", row->mean);
    ws_json_number(json, "p50", ws_report_quantile(report, row->node, 0.5));
    ws_json_number(json, "p95", row->p95);
    ws_json_number(json, "p99", ws_report_quantile(report, row->node, 0.99));
    ws_json_number(json, "total", row->total);
    ws_json_number(json, "self", row->self);
    ws_json_number(json, "share", row->share);
    ws_json_number(json, "joules", row->joules);
    ws_json_number(json, "self_joules", row->self_joules);
    ws_json_bool(json, "coarse", row->coarse);
    ws_json_unit_totals(json, "work", &report->work, &report->timer_work[row->node]);
    ws_json_resolved(json, "resolved", &row->resolved);
    ws_json_string(json, "unresolved", ws_refusal_reason(row->resolved.refusal));
    ws_json_object_end(json);
}

static void put_open(ws_json *json, const ws_tree *tree, const ws_open_row *row) {
    ws_json_object(json, NULL);
    put_rank(json, row->process->rank);
    ws_json_string(json, "name", tree->nodes[row->node].name);
    ws_json_path(json, "path", tree, row->node);
    put_count(json, "track", row->track);
    ws_json_number(json, "seconds", row->seconds);
    ws_json_object_end(json);
}

static void put_finding(ws_json *json, const ws_tree *tree, const ws_finding *finding) {
    ws_json_object(json, NULL);
    ws_json_string(json, "kind", finding->kind);
    put_rank(json, finding->rank);
    ws_json_string(json, "timer", name_of(tree, finding->node));
    ws_json_path(json, "path", tree, finding->node);
    ws_json_string(json, "message", finding->message);
    ws_json_number(json, "seconds", finding->seconds);
    ws_json_number(json, "joules", finding->joules);
    ws_json_string(json, "advice", finding->advice);
    ws_json_number(json, "start", finding->when.start);
    ws_json_number(json, "end", finding->when.end);
    ws_json_object_end(json);
}

static void put_texts(ws_json *json, const char *key, const ws_names *texts) {
    ws_json_list(json, key);
    for (size_t i = 0; i < texts->count; i++)
        ws_json_string(json, NULL, texts->texts[i]);
    ws_json_list_end(json);
}

static void put_bill(ws_json *json, double joules, const ws_tariff *tariff) {
    ws_bill bill = ws_bill_for(joules, tariff);
    if (!isnan(tariff->pue)) {
        ws_json_number(json, "pue", tariff->pue);
        ws_json_number(json, "facility_joules", bill.facility_joules);
    }
    if (!isnan(tariff->grams_per_kwh))
        ws_json_number(json, "carbon_grams", bill.grams);
    if (!isnan(tariff->price_per_kwh))
        ws_json_number(json, "cost", bill.cost);
}

static void put_lists(ws_json *json, const ws_report *report) {
    const ws_tree *tree = &report->run->tree;
    ws_json_list(json, "channels");
    for (size_t i = 0; i < report->channel_count; i++)
        put_channel(json, &report->channels[i]);
    ws_json_list_end(json);
    ws_json_list(json, "timers");
    for (size_t i = 0; i < report->timer_count; i++)
        put_timer(json, report, &report->timers[i]);
    ws_json_list_end(json);
    ws_json_groups(json, "groups", report, report->groups);
    ws_json_object(json, "untimed");
    ws_json_number(json, "seconds", report->untimed_seconds);
    ws_json_number(json, "joules", report->untimed_joules);
    ws_json_sites(json, "sites", report);
    ws_json_object_end(json);
    ws_json_list(json, "open");
    for (size_t i = 0; i < report->open_count; i++)
        put_open(json, tree, &report->open[i]);
    ws_json_list_end(json);
    ws_json_list(json, "findings");
    for (size_t i = 0; i < report->finding_count; i++)
        put_finding(json, tree, &report->findings[i]);
    ws_json_list_end(json);
}

void ws_json_report(ws_json *json, const char *key, const ws_report *report,
                    const ws_tariff *tariff) {
    ws_json_object(json, key);
    put_identity(json, report->run);
    put_rank(json, report->rank);
    put_energy(json, report->joules, report->sources, report->coverage);
    ws_json_work(json, report);
    if (tariff)
        put_bill(json, report->joules, tariff);
    put_lists(json, report);
    put_count(json, "dropped", report->dropped);
    put_count(json, "damaged", report->damaged);
    ws_notes notes;
    json->out->failed |= !ws_notes_make(report, &notes);
    put_texts(json, "warnings", &notes.warnings);
    put_texts(json, "notes", &notes.remarks);
    ws_notes_free(&notes);
    ws_json_object_end(json);
}

void ws_json_run_summary(ws_json *json, const char *key, const ws_run *run) {
    ws_json_object(json, key);
    put_identity(json, run);
    put_energy(json, run->joules, run->sources, run->coverage);
    ws_json_string(json, "path", run->folder);
    ws_json_string(json, "config_json", or_null(run->header.config_json));
    ws_json_string(json, "tags_json", or_null(run->header.tags_json));
    ws_json_string(json, "notes", or_null(run->header.notes));
    ws_json_object_end(json);
}

char *wattspan_report_json(const char *run_path, wattspan_error *error) {
    if (!run_path) {
        ws_error_set(error, WATTSPAN_BAD_ARGUMENT, "no run was given");
        return NULL;
    }
    ws_run *run = ws_run_open(run_path, WS_INDEXED, error);
    ws_report report;
    char *text = NULL;
    if (run && ws_report_make(run, WS_ALL_RANKS, &report, error)) {
        ws_buffer out = {0};
        ws_json_report(&(ws_json){.out = &out}, NULL, &report, NULL);
        if (!(text = ws_buffer_take(&out)))
            (void)ws_fail_memory(error);
        ws_report_free(&report);
    }
    ws_run_close(run);
    return text;
}
