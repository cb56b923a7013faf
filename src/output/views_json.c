#include "output/views_json.h"

#include "analysis/views/bins.h"
#include "analysis/views/view.h"
#include "output/report_groups.h"
#include "output/report_work.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LATENESS_ROWS = 32 };

static void put_ranks(ws_json *json, const ws_run *run) {
    size_t count = ws_list_ranks(run, 0, NULL, 0);
    int64_t *ranks = calloc(count + 1, sizeof *ranks);
    if (!ranks) {
        json->out->failed = true;
        return;
    }
    ws_list_ranks(run, 0, ranks, count);
    ws_json_list(json, "ranks");
    for (size_t i = 0; i < count; i++)
        ws_json_integer(json, NULL, ranks[i]);
    ws_json_list_end(json);
    free(ranks);
}

void ws_json_viewed_run(ws_json *json, const char *key, const ws_run *run) {
    ws_json_object(json, key);
    ws_json_run_summary(json, "run", run);
    ws_json_bool(json, "damaged", ws_run_is_damaged(run));
    ws_json_object_end(json);
}

/* The ranks that died while the run goes on. */
static void put_dead(ws_json *json, const ws_report *report) {
    const ws_run *run = report->run;
    ws_json_list(json, "dead");
    for (size_t i = 0; run->status == WS_STATUS_RUNNING && i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        bool died = process->status == WS_STATUS_CRASHED || process->status == WS_STATUS_FAILED;
        if (!died || !process->is_rank || process->attempt + 1 < run->attempt_count ||
            !ws_process_in(process, report->rank))
            continue;
        ws_json_object(json, NULL);
        ws_json_integer(json, "rank", process->rank);
        ws_json_string(json, "status", ws_status_name(process->status));
        ws_json_number(json, "time", ws_seconds_into(run, ws_wall_time(process, process->end)));
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
}

static void put_singulars(ws_json *json, const ws_work *work) {
    ws_buffer word = {0};
    ws_json_object(json, "singular");
    for (size_t i = 0; i < work->count; i++) {
        ws_buffer_truncate(&word, 0);
        ws_put_singular(&word, work->units[i].name);
        ws_json_string(json, work->units[i].name, ws_buffer_string(&word));
    }
    ws_json_object_end(json);
    json->out->failed |= word.failed;
    ws_buffer_free(&word);
}

/* Of the ranks from `first` up to `end`, by their index. */
static size_t latest_among(const ws_lateness *lateness, size_t first, size_t end, size_t stretch) {
    const float *values = lateness->values + stretch;
    size_t stride = lateness->stretch_count;
    size_t latest = first;
    for (size_t i = first + 1; i < end; i++)
        if (values[i * stride] > values[latest * stride] || isnan(values[latest * stride]))
            latest = i;
    return latest;
}

static void put_lateness_row(ws_json *json, const ws_lateness *lateness, size_t first, size_t end) {
    size_t latest[WS_LATENESS_STRETCHES];
    size_t count = lateness->stretch_count;
    assert(count <= WS_COUNT(latest));
    for (size_t at = 0; at < count; at++)
        latest[at] = latest_among(lateness, first, end, at);
    ws_json_object(json, NULL);
    ws_json_integer(json, "first", lateness->ranks[first]);
    ws_json_integer(json, "last", lateness->ranks[end - 1]);
    ws_json_list(json, "latest");
    for (size_t at = 0; at < count; at++)
        ws_json_integer(json, NULL, lateness->ranks[latest[at]]);
    ws_json_list_end(json);
    ws_json_list(json, "late");
    for (size_t at = 0; at < count; at++) {
        double late = lateness->values[latest[at] * count + at];
        ws_json_number(json, NULL, round(late * 1e3) / 1e3);
    }
    ws_json_list_end(json);
    ws_json_object_end(json);
}

/* Neighbouring ranks share a row that shows the latest of them, so that one slow rank among
 * thousands is still some pixels high. */
static void put_lateness(ws_json *json, const ws_lateness *lateness) {
    if (lateness->rank_count == 0) {
        ws_json_null(json, "lateness");
        return;
    }
    size_t per_row = (lateness->rank_count + LATENESS_ROWS - 1) / LATENESS_ROWS;
    ws_json_object(json, "lateness");
    ws_json_number(json, "end", lateness->seconds);
    ws_json_list(json, "rows");
    for (size_t first = 0; first < lateness->rank_count; first += per_row)
        put_lateness_row(json, lateness, first, WS_MIN(first + per_row, lateness->rank_count));
    ws_json_list_end(json);
    ws_json_object_end(json);
}

void ws_json_timing(ws_json *json, const char *key, const ws_report *report,
                    const ws_tariff *tariff) {
    ws_json_object(json, key);
    ws_json_viewed_run(json, "summary", report->run);
    ws_json_report(json, "report", report, tariff);
    ws_json_number(json, "watts",
                   report->coverage < 0.99 ? NAN : report->joules / report->run->seconds);
    put_ranks(json, report->run);
    put_dead(json, report);
    put_singulars(json, &report->work);
    put_lateness(json, &report->lateness);
    ws_json_integer(json, "lanes", WS_TIMELINE_LANES);
    ws_json_number(json, "end", ws_seconds_into(report->run, report->run->end_wall));
    ws_json_object_end(json);
}

static void put_point(ws_json *json, const ws_run *run, const ws_epoch_point *point,
                      uint64_t number, uint64_t count) {
    double own = point->own_epochs ? (double)point->own_epochs : NAN;
    ws_json_object(json, NULL);
    ws_json_integer(json, "number", (int64_t)number);
    ws_json_integer(json, "count", (int64_t)count);
    ws_json_integer(json, "step", point->step);
    ws_json_number(json, "seconds", point->own_seconds / own);
    ws_json_number(json, "calls", (double)point->own_calls / own);
    ws_json_number(json, "least", point->least);
    ws_json_number(json, "most", point->most);
    ws_json_integer(json, "slowest_rank", point->slowest_rank);
    ws_json_number(json, "joules", point->joules / (double)count);
    ws_json_number(json, "start", ws_seconds_into(run, point->start_wall));
    ws_json_number(json, "end", ws_seconds_into(run, point->end_wall));
    ws_json_object_end(json);
}

/* A fold of many epochs leaves the points after its first empty. */
static size_t next_point(const ws_attempt_epochs *attempt, size_t index) {
    while (++index < attempt->count && attempt->points[index].epochs == 0)
        continue;
    return index;
}

static void put_points(ws_json *json, const ws_epochs *epochs) {
    uint64_t earlier = 0;
    ws_json_list(json, "points");
    for (size_t a = 0; a < epochs->attempt_capacity; a++) {
        const ws_attempt_epochs *attempt = &epochs->attempts[a];
        for (size_t i = 0, next = 0; i < attempt->count; i = next) {
            next = next_point(attempt, i);
            uint64_t first = (uint64_t)i << epochs->shift;
            uint64_t end =
                next < attempt->count ? (uint64_t)next << epochs->shift : attempt->epochs;
            put_point(json, epochs->run, &attempt->points[i], earlier + first + 1, end - first);
        }
        earlier += attempt->epochs;
    }
    ws_json_list_end(json);
}

/* One for each point, in the same order. */
static void put_marks(ws_json *json, const ws_epochs *epochs) {
    ws_json_list(json, "marks");
    for (size_t a = 0; a < epochs->attempt_capacity; a++) {
        const ws_attempt_epochs *attempt = &epochs->attempts[a];
        for (size_t i = 0; i < attempt->count; i = next_point(attempt, i)) {
            const ws_epoch_point *point = &attempt->points[i];
            ws_json_object(json, NULL);
            ws_json_integer(json, "attempt", (int64_t)a);
            ws_json_bool(json, "replaced", ws_epochs_replaced(epochs, (uint32_t)a, point->step));
            ws_json_bool(json, "stands_out", ws_epoch_rank_stands_out(point));
            ws_json_object_end(json);
        }
    }
    ws_json_list_end(json);
}

static void put_bins(ws_json *json, const ws_histogram *durations) {
    ws_bins bins = ws_bins_of(durations);
    ws_json_list(json, "bins");
    for (size_t i = 0; i < bins.count; i++) {
        ws_json_object(json, NULL);
        ws_json_number(json, "from", (double)bins.edges[i] / 1e9);
        ws_json_number(json, "to", (double)bins.edges[i + 1] / 1e9);
        ws_json_integer(json, "calls", (int64_t)bins.calls[i]);
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
}

void ws_json_epochs(ws_json *json, const char *key, const ws_epochs *epochs) {
    ws_json_object(json, key);
    ws_json_path(json, "path", &epochs->run->tree, epochs->node);
    ws_json_path(json, "epoch", &epochs->run->tree, epochs->epoch_node);
    ws_json_integer(json, "rank", epochs->rank);
    put_points(json, epochs);
    put_marks(json, epochs);
    put_bins(json, &epochs->durations);
    ws_json_object_end(json);
}

bool ws_json_grouping(ws_json *json, const ws_report *report, const char *by,
                      wattspan_error *error) {
    ws_groups groups = {0};
    bool ok = ws_groups_make(report, by, &groups, error);
    if (ok) {
        ws_json_object(json, NULL);
        ws_json_string(json, "key", by);
        ws_json_groups(json, "groups", report, &groups);
        ws_json_object_end(json);
    }
    ws_groups_free(&groups);
    return ok;
}

static const char *kind_name(ws_point_kind kind) {
    return kind == WS_POINT_CALL ? "call" : kind == WS_POINT_SUM ? "sum" : "logged";
}

static bool ran_on(const ws_run *run, int64_t rank, const char *host) {
    for (size_t i = 0; i < run->process_count; i++)
        if (run->processes[i]->rank == rank && strcmp(run->processes[i]->header->host, host) == 0)
            return true;
    return false;
}

static void put_channels_near(ws_json *json, const ws_run *run, int64_t rank) {
    ws_json_list(json, "channels");
    for (size_t i = 0; i < run->channel_count; i++) {
        const ws_channel *channel = &run->channels[i];
        if (isnan(channel->joules) || (*channel->host && !ran_on(run, rank, channel->host)))
            continue;
        ws_json_object(json, NULL);
        ws_json_integer(json, "index", (int64_t)i);
        ws_json_string(json, "name", channel->record->name);
        ws_json_string(json, "source", ws_source_name(channel->source));
        ws_json_bool(json, "counted", channel->counted);
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
}

static void put_metered_timers(ws_json *json, const ws_report *report) {
    ws_json_list(json, "timers");
    for (const ws_timer_row *row = report->timers;
         row != WS_END(report->timers, report->timer_count); row++) {
        if (isnan(row->joules) || row->calls == 0)
            continue;
        ws_json_object(json, NULL);
        ws_json_path(json, "path", &report->run->tree, row->node);
        ws_json_string(json, "epoch", report->run->tree.nodes[ws_epoch_node(report, row)].name);
        ws_json_integer(json, "rank", row->rank);
        ws_json_bool(json, "coarse", row->coarse);
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
}

void ws_json_chart_list(ws_json *json, const char *key, const ws_charts *charts,
                        const ws_report *report) {
    ws_json_object(json, key);
    ws_json_viewed_run(json, "summary", charts->run);
    int64_t rank = ws_charted_rank(charts->run, report->rank);
    ws_json_integer(json, "rank", rank);
    put_channels_near(json, charts->run, rank);
    ws_json_list(json, "scalars");
    for (size_t i = 0; i < charts->capacity; i++) {
        if (!charts->items[i].key)
            continue;
        ws_json_object(json, NULL);
        ws_json_string(json, "key", charts->items[i].key);
        ws_json_string(json, "kind", kind_name(charts->items[i].kind));
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
    put_metered_timers(json, report);
    ws_json_object_end(json);
}

void ws_json_chart_line(ws_json *json, const char *key, const ws_chart_line *line) {
    const ws_curve *curve = line->curve;
    ws_dot dots[WS_CURVE_DOTS];
    double smooth[WS_CURVE_DOTS];
    bool after_gap[WS_CURVE_DOTS] = {0};
    size_t count = ws_curve_dots(curve, line->smoothing, dots, smooth);
    ws_gaps_mark(line->gaps, dots, count, after_gap);
    ws_json_object(json, key);
    ws_json_integer(json, "count", (int64_t)curve->count);
    ws_json_integer(json, "not_finite", (int64_t)curve->not_finite);
    ws_json_integer(json, "not_finite_step", curve->not_finite_step);
    ws_json_integer(json, "not_positive", (int64_t)curve->not_positive);
    ws_json_list(json, "dots");
    for (size_t i = 0; i < count; i++) {
        if (line->epochs && ws_epochs_replaced(line->epochs, dots[i].attempt, dots[i].step))
            continue;
        ws_json_object(json, NULL);
        ws_json_integer(json, "number", (int64_t)dots[i].number);
        ws_json_integer(json, "step", dots[i].step);
        ws_json_number(json, "time", dots[i].time);
        ws_json_number(json, "value", dots[i].value);
        if (after_gap[i])
            ws_json_bool(json, "after_gap", true);
        if (line->smoothing > 0)
            ws_json_number(json, "smooth", smooth[i]);
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
    ws_json_object_end(json);
}
