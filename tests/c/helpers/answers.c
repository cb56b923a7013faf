#include "helpers/answers.h"

#include "analysis/groups.h"
#include "analysis/open_run.h"
#include "analysis/scalar_names.h"
#include "analysis/views/view.h"
#include "output/report_text.h"
#include "output/views_json.h"
#include "replay/summarize.h"

#include <inttypes.h>

enum { MOST_OF_EACH = 2 }; /* timers, keys and channels whose charts are drawn */

static void put_series(ws_buffer *out, const ws_series *series) {
    ws_buffer_printf(out, "\n%" PRIu64 " %a", series->calls, series->open.sum);
    for (size_t i = 0; i < series->count; i++)
        ws_buffer_printf(out, " %a", series->bins[i].sum);
}

void test_put_report(ws_buffer *out, const ws_report *report) {
    ws_json_timing(&(ws_json){.out = out}, NULL, report, NULL);
    ws_print_report(&(ws_terminal){.out = out, .width = 60}, report, NULL);
    for (size_t i = 0; i < report->timer_count; i++) {
        const ws_timer_row *row = &report->timers[i];
        ws_buffer_printf(out, "\n%a %a %a %a", row->self, row->share, row->joules,
                         row->self_joules);
        put_series(out, &row->history->durations);
        put_series(out, &row->history->joules);
    }
}

/* A report shows only the fits that it trusts. */
static bool put_fit(void *out, ws_process_summary *summary, wattspan_error *error) {
    (void)error;
    if (!summary->resolution)
        return true;
    const ws_resolution *fit = &summary->resolution->result;
    ws_buffer_printf(out, "\nfit %d %a %a", (int)fit->refusal, fit->mean_watts, fit->period);
    for (const ws_resolved_timer *timer = fit->timers; timer < fit->timers + fit->count; timer++)
        ws_buffer_printf(out, " %u %d %a %a %a %a", timer->node, (int)timer->refusal, timer->calls,
                         timer->shared_joules, timer->watts, timer->margin);
    return true;
}

static bool put_fits(ws_buffer *out, const ws_run *run, wattspan_error *error) {
    ws_summarizer *summarizer =
        ws_summarizer_open(run, (ws_summary_options){WS_ALL_RANKS, WS_ALL_RANKS}, error);
    bool ok = summarizer && ws_summarizer_update(summarizer, put_fit, out, error);
    ws_summarizer_close(summarizer);
    return ok;
}

static bool put_report_and_groups(ws_buffer *out, const ws_run *run, wattspan_error *error) {
    ws_report report;
    if (!ws_report_make(run, WS_ALL_RANKS, &report, error))
        return false;
    test_put_report(out, &report);
    ws_names keys = {0};
    bool ok = ws_metadata_keys(&report, &keys, error);
    for (size_t i = 0; ok && i < WS_MIN(keys.count, MOST_OF_EACH); i++)
        ok = ws_json_grouping(&(ws_json){.out = out}, &report, keys.texts[i], error);
    ws_names_free(&keys);
    ws_report_free(&report);
    return ok;
}

static bool put_line(ws_buffer *out, ws_view *view, const ws_curve *curve, wattspan_error *error) {
    const ws_gaps *gaps = curve ? ws_view_gaps(view, WS_ALL_RANKS, error) : NULL;
    if (gaps)
        ws_json_chart_line(&(ws_json){.out = out}, NULL, &(ws_chart_line){curve, 0.5, gaps});
    return gaps;
}

static bool put_scalar(ws_buffer *out, ws_view *view, const ws_chart *chart,
                       wattspan_error *error) {
    const ws_run *run = ws_view_run(view);
    int64_t rank = ws_charted_rank(run, WS_ALL_RANKS);
    ws_last_scalar last;
    ws_charts part = {run, &(ws_range){WS_AXIS_NUMBER, 2, 5}};
    bool ok = put_line(out, view, &chart->curve, error) &&
              ws_find_last_scalar(run, rank, chart->key, WS_ALL_POINTS, &last, error) &&
              ws_charts_read_range(&part, rank, chart->key, error);
    const ws_chart *zoomed = ws_charts_find(&part, chart->key);
    if (ok)
        ws_buffer_printf(out, "\n%d %a", last.found, last.value);
    ok = ok && (!zoomed || put_line(out, view, &zoomed->curve, error));
    ws_charts_free(&part);
    return ok;
}

static bool put_charts(ws_buffer *out, ws_view *view, const ws_report *report,
                       wattspan_error *error) {
    const ws_run *run = report->run;
    const ws_charts *charts = ws_view_charts(view, WS_ALL_RANKS, error);
    ws_names names = {0};
    bool ok =
        charts && ws_list_scalar_names(run, ws_charted_rank(run, WS_ALL_RANKS), &names, error);
    ws_put_names(out, &names, 0, " ");
    ws_names_free(&names);
    if (ok)
        ws_json_chart_list(&(ws_json){.out = out}, NULL, charts, report);
    for (size_t i = 0; ok && i < WS_MIN(charts->capacity, MOST_OF_EACH); i++)
        ok = !charts->items[i].key || put_scalar(out, view, &charts->items[i], error);
    for (size_t i = 0; ok && i < WS_MIN(run->channel_count, MOST_OF_EACH); i++)
        ok = put_line(out, view, ws_view_power(view, i, error), error);
    return ok;
}

static bool put_epochs(ws_buffer *out, ws_view *view, const ws_report *report,
                       wattspan_error *error) {
    for (size_t i = 0; i < WS_MIN(report->timer_count, MOST_OF_EACH); i++) {
        const ws_epochs *epochs =
            ws_view_epochs(view, WS_ALL_RANKS, report->timers[i].node, 0, i == 0, error);
        if (!epochs || !put_line(out, view, &epochs->joules, error))
            return false;
        ws_json_epochs(&(ws_json){.out = out}, NULL, epochs);
    }
    return true;
}

static bool put_timeline(ws_buffer *out, const ws_run *run, wattspan_error *error) {
    ws_window whole = {run->start_wall, run->end_wall, .pixels = 16, .most_blocks = 10000};
    if (whole.to_wall <= whole.from_wall || !ws_list_ranks(run, 0, NULL, 0))
        return true;
    ws_timeline *timeline = ws_timeline_make(run, whole, error);
    if (!timeline)
        return false;
    ws_json_timeline(&(ws_json){.out = out}, NULL, timeline);
    ws_timeline_free(timeline);
    return true;
}

bool test_put_answers(ws_buffer *out, const char *folder, ws_read_options options,
                      wattspan_error *error) {
    ws_view *view = ws_view_of(ws_run_open_with(folder, options, error), error);
    const ws_run *run = view ? ws_view_run(view) : NULL;
    bool ok = run && put_report_and_groups(out, run, error) && put_fits(out, run, error);
    const ws_report *report = ok ? ws_view_report(view, WS_ALL_RANKS, error) : NULL;
    ok = report && put_charts(out, view, report, error) && put_epochs(out, view, report, error) &&
         put_timeline(out, run, error);
    ws_view_close(view);
    return ok && (!out->failed || ws_fail_memory(error));
}

bool test_put_outline(ws_buffer *out, const char *folder, ws_read_options options,
                      wattspan_error *error) {
    options.depth = WS_OUTLINE;
    ws_run *run = ws_run_open_with(folder, options, error);
    if (!run)
        return false;
    ws_json_viewed_run(&(ws_json){.out = out}, NULL, run);
    ws_run_close(run);
    return !out->failed || ws_fail_memory(error);
}
