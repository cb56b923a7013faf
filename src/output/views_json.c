#include "output/views_json.h"

#include "analysis/views/bins.h"
#include "analysis/views/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double seconds_into(const ws_run *run, int64_t wall) {
    return (double)(wall - run->start_wall) / 1e9;
}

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
        ws_json_number(json, "time", seconds_into(run, ws_wall_time(process, process->end)));
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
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
    ws_json_integer(json, "lanes", WS_TIMELINE_LANES);
    ws_json_number(json, "end", seconds_into(report->run, report->run->end_wall));
    ws_json_object_end(json);
}

static void put_point(ws_json *json, const ws_epochs *epochs, uint32_t attempt,
                      const ws_epoch_point *point, uint64_t number, uint64_t count) {
    const ws_run *run = epochs->run;
    double own = point->own_epochs ? (double)point->own_epochs : NAN;
    ws_json_object(json, NULL);
    ws_json_integer(json, "number", (int64_t)number);
    ws_json_integer(json, "count", (int64_t)count);
    ws_json_integer(json, "step", point->step);
    ws_json_integer(json, "attempt", attempt);
    ws_json_bool(json, "replaced", ws_epochs_replaced(epochs, attempt, point->step));
    ws_json_number(json, "seconds", point->own_seconds / own);
    ws_json_number(json, "calls", (double)point->own_calls / own);
    ws_json_number(json, "least", point->least);
    ws_json_number(json, "most", point->most);
    ws_json_integer(json, "slowest_rank", point->slowest_rank);
    ws_json_bool(json, "stands_out", ws_epoch_rank_stands_out(point));
    ws_json_number(json, "joules", point->joules / (double)count);
    ws_json_number(json, "start", seconds_into(run, point->start_wall));
    ws_json_number(json, "end", seconds_into(run, point->end_wall));
    ws_json_object_end(json);
}

static void put_points(ws_json *json, const ws_epochs *epochs) {
    uint64_t earlier = 0;
    ws_json_list(json, "points");
    for (size_t a = 0; a < epochs->attempt_capacity; a++) {
        const ws_attempt_epochs *attempt = &epochs->attempts[a];
        for (size_t i = 0, next = 0; i < attempt->count; i = next) {
            /* A fold of many epochs leaves the points after its first empty. */
            for (next = i + 1; next < attempt->count && attempt->points[next].epochs == 0;)
                next++;
            uint64_t first = (uint64_t)i << epochs->shift;
            uint64_t end =
                next < attempt->count ? (uint64_t)next << epochs->shift : attempt->epochs;
            put_point(json, epochs, (uint32_t)a, &attempt->points[i], earlier + first + 1,
                      end - first);
        }
        earlier += attempt->epochs;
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
    put_bins(json, &epochs->durations);
    ws_json_object_end(json);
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
    for (const ws_timer_row *row = report->timers; row < report->timers + report->timer_count;
         row++) {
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
