#include "analysis/views/view.h"

#include "analysis/answer_cache.h"
#include "analysis/open_run.h"
#include "analysis/views/timeline.h"

#include <stdlib.h>

enum { KEPT_EPOCHS = 32 };

/* In each of these, `current` says that it has all that the run had at the last refresh. */

typedef struct kept_report {
    ws_reporter *reporter;
    int64_t rank;
    bool current;
    ws_report report;
} kept_report;

typedef struct kept_charts {
    ws_scalar_stream *stream;
    int64_t rank;
    bool current;
    ws_charts charts;
} kept_charts;

typedef struct kept_epochs {
    ws_span_stream *stream;
    bool all_ranks;
    bool current;
    uint64_t last_use;
    ws_epochs epochs;
} kept_epochs;

typedef struct kept_gaps {
    int64_t rank;
    bool current;
    ws_gaps gaps;
} kept_gaps;

struct ws_view {
    ws_run *run;
    kept_report report;
    kept_charts charts;
    kept_gaps gaps;
    kept_epochs epochs[KEPT_EPOCHS];
    uint64_t uses;
    ws_power_chart *power; /* by channel */
    size_t power_capacity;
};

static void forget_report(kept_report *kept) {
    ws_report_free(&kept->report);
    if (kept->reporter)
        ws_reporter_close(kept->reporter);
    *kept = (kept_report){0};
}

static void forget_charts(kept_charts *kept) {
    ws_scalar_stream_close(kept->stream);
    ws_charts_free(&kept->charts);
    *kept = (kept_charts){0};
}

static void forget_epochs(kept_epochs *kept) {
    ws_span_stream_close(kept->stream);
    ws_epochs_free(&kept->epochs);
    *kept = (kept_epochs){0};
}

static void forget_all(ws_view *view) {
    forget_report(&view->report);
    forget_charts(&view->charts);
    for (size_t i = 0; i < KEPT_EPOCHS; i++)
        forget_epochs(&view->epochs[i]);
    for (size_t i = 0; i < view->power_capacity; i++)
        ws_curve_free(&view->power[i].curve);
    free(view->power);
    view->power = NULL;
    view->power_capacity = 0;
}

ws_view *ws_view_of(ws_run *run, wattspan_error *error) {
    ws_view *view = run ? calloc(1, sizeof *view) : NULL;
    if (view) {
        view->run = run;
    } else if (run) {
        ws_run_close(run);
        (void)ws_fail_memory(error);
    }
    return view;
}

void ws_view_close(ws_view *view) {
    if (!view)
        return;
    forget_all(view);
    ws_gaps_free(&view->gaps.gaps);
    ws_run_close(view->run);
    free(view);
}

const ws_run *ws_view_run(const ws_view *view) { return view->run; }

static bool is_live(const ws_run *run) { return run->status == WS_STATUS_RUNNING; }

bool ws_view_refresh(ws_view *view, wattspan_error *error) {
    ws_run before = *view->run;
    if (!ws_run_refresh(view->run, error))
        return false;
    if (view->run->version == before.version)
        return true;
    /* A newcomer shifts the shares of a device, and so the joules of spans already read. */
    if (!is_live(&before) || !is_live(view->run) ||
        view->run->process_count != before.process_count ||
        view->run->channel_count != before.channel_count)
        forget_all(view);
    view->report.current = view->charts.current = view->gaps.current = false;
    for (size_t i = 0; i < KEPT_EPOCHS; i++)
        view->epochs[i].current = false;
    return true;
}

const ws_report *ws_view_report(ws_view *view, int64_t rank, wattspan_error *error) {
    kept_report *kept = &view->report;
    if (!ws_run_check_rank(view->run, rank, error))
        return NULL;
    if (kept->rank != rank)
        forget_report(kept);
    if (kept->current)
        return &kept->report;
    ws_report_free(&kept->report);
    kept->report = (ws_report){0};
    kept->rank = rank;
    if (!is_live(view->run))
        kept->current = ws_report_make(view->run, rank, &kept->report, error);
    else if (kept->reporter || (kept->reporter = ws_reporter_open(view->run, rank, error)))
        kept->current = ws_reporter_update(kept->reporter, &kept->report, error);
    return kept->current ? &kept->report : NULL;
}

int64_t ws_charted_rank(const ws_run *run, int64_t rank) {
    if (rank == WS_ALL_RANKS)
        ws_list_ranks(run, 0, &rank, 1);
    return rank;
}

static bool advance_charts(const ws_run *run, kept_charts *kept, int64_t rank,
                           wattspan_error *error) {
    ws_question question = WS_QUESTION(ws_charts, ws_charts_transfer, NULL, rank);
    if (!kept->charts.run) {
        kept->current = ws_answer_load(run, question, &kept->charts);
        kept->rank = rank;
        kept->charts.run = run;
    }
    if (kept->current)
        return true;
    unsigned kinds = WS_POINT_LOGGED | WS_POINT_CALL | WS_POINT_SUM | WS_POINT_GAUGE;
    if (!kept->stream)
        kept->stream = ws_scalar_stream_open(run, rank, NULL, kinds, is_live(run), error);
    kept->current =
        kept->stream && ws_scalar_stream_advance(kept->stream, ws_charts_add, &kept->charts, error);
    if (kept->current)
        ws_answer_save(run, question, &kept->charts);
    return kept->current;
}

const ws_charts *ws_view_charts(ws_view *view, int64_t rank, wattspan_error *error) {
    kept_charts *kept = &view->charts;
    if (!ws_run_check_rank(view->run, rank, error))
        return NULL;
    rank = ws_charted_rank(view->run, rank);
    if (kept->rank != rank)
        forget_charts(kept);
    if (!advance_charts(view->run, kept, rank, error))
        return NULL;
    if (kept->stream && ws_scalar_stream_outdated(kept->stream))
        forget_charts(kept);
    return advance_charts(view->run, kept, rank, error) ? &kept->charts : NULL;
}

const ws_gaps *ws_view_gaps(ws_view *view, int64_t rank, wattspan_error *error) {
    kept_gaps *kept = &view->gaps;
    rank = ws_charted_rank(view->run, rank);
    if (!kept->current || kept->rank != rank) {
        ws_gaps_free(&kept->gaps);
        kept->rank = rank;
        kept->current = ws_gaps_find(view->run, rank, &kept->gaps, error);
    }
    return kept->current ? &kept->gaps : NULL;
}

const ws_curve *ws_view_power(ws_view *view, size_t channel, wattspan_error *error) {
    const ws_run *run = view->run;
    if (!WS_RESERVE(view->power, view->power_capacity, run->channel_count + 1)) {
        (void)ws_fail_memory(error);
        return NULL;
    }
    ws_power_chart *chart = &view->power[WS_MIN(channel, run->channel_count)];
    ws_question question =
        WS_QUESTION(ws_power_chart, ws_power_chart_transfer, NULL, (int64_t)channel);
    bool is_new = !chart->until_wall;
    if (is_new && ws_answer_load(run, question, chart))
        return &chart->curve;
    if (!ws_power_chart_extend(chart, run, channel, run->end_wall, error))
        return NULL;
    if (is_new)
        ws_answer_save(run, question, chart);
    return &chart->curve;
}

/* The entry that has `wanted`, else the one unused for longest, emptied. */
static kept_epochs *epochs_entry(ws_view *view, const ws_epochs *wanted, bool all_ranks) {
    kept_epochs *oldest = view->epochs;
    for (kept_epochs *kept = view->epochs; kept < view->epochs + KEPT_EPOCHS; kept++) {
        const ws_epochs *has = &kept->epochs;
        if (has->run && has->node == wanted->node && has->epoch_node == wanted->epoch_node &&
            has->rank == wanted->rank && (kept->all_ranks || !all_ranks))
            return kept;
        if (kept->last_use < oldest->last_use)
            oldest = kept;
    }
    forget_epochs(oldest);
    oldest->epochs = *wanted;
    oldest->all_ranks = all_ranks;
    return oldest;
}

static bool advance_epochs(const ws_run *run, kept_epochs *kept, wattspan_error *error) {
    ws_epochs *epochs = &kept->epochs;
    ws_question question = WS_QUESTION(ws_epochs, ws_epochs_transfer, NULL, epochs->node,
                                       epochs->epoch_node, epochs->rank, kept->all_ranks);
    if (!kept->stream && ws_answer_load(run, question, epochs)) {
        epochs->run = run;
        return kept->current = true;
    }
    ws_stream_options options = {.rank = kept->all_ranks ? WS_ALL_RANKS : epochs->rank,
                                 .follow = is_live(run)};
    if (!kept->stream)
        kept->stream = ws_span_stream_open(run, options, error);
    ws_span_visitor visitor = ws_epochs_visitor(epochs);
    kept->current = kept->stream && ws_span_stream_advance(kept->stream, &visitor, 1, error);
    if (kept->current)
        ws_answer_save(run, question, epochs);
    return kept->current;
}

const ws_epochs *ws_view_epochs(ws_view *view, int64_t rank, uint32_t node, uint32_t depth,
                                bool all_ranks, wattspan_error *error) {
    const ws_report *report = ws_view_report(view, rank, error);
    if (!report)
        return NULL;
    const ws_timer_row *row = ws_report_row(report, node);
    if (!row) {
        ws_error_set(error, WATTSPAN_BAD_ARGUMENT, "this run has no such timer");
        return NULL;
    }
    ws_epochs wanted = ws_epochs_of(report, row, depth);
    kept_epochs *kept = epochs_entry(view, &wanted, all_ranks);
    kept->last_use = ++view->uses;
    return kept->current || advance_epochs(view->run, kept, error) ? &kept->epochs : NULL;
}
