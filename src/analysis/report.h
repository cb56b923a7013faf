/* Where a run's time and energy went. Figures are seconds and joules; NAN is unknown. */
#pragma once

#include "analysis/findings/findings.h"
#include "analysis/timer_table.h"
#include "analysis/work.h"

/* It points into its run, and lasts until that is refreshed or closed. */
typedef struct ws_report {
    const ws_run *run; /* has the id, status, seconds, ranks and attempts */
    int64_t rank;      /* or WS_ALL_RANKS. These are the run's, or else that rank's part: */
    double joules;
    unsigned sources;
    double coverage;
    ws_channel *channels;
    size_t channel_count;

    ws_timer_table table; /* owns `timers` and `open` */
    ws_timer_row *timers; /* each parent, then its children, the largest share first */
    size_t timer_count;
    double untimed_seconds;
    double untimed_joules;
    ws_work work;
    ws_unit_totals *timer_work; /* all ranks', by node, then by the index in `work` */
    size_t timer_work_count;
    bool has_metadata;
    const struct ws_groups *groups; /* NULL, unless its maker has set some to be shown with it */
    ws_open_row *open;              /* by rank, outermost first */
    size_t open_count;
    ws_finding *findings;
    size_t finding_count;
    ws_lateness lateness; /* of all ranks, whatever `rank` is */
    uint64_t dropped;
    uint64_t damaged;
} ws_report;

bool ws_report_make(const ws_run *run, int64_t rank, ws_report *report, wattspan_error *error);
void ws_report_free(ws_report *report);

/* Of the calls in a timer's row, in seconds. */
double ws_report_quantile(const ws_report *report, uint32_t node, double fraction);

/* NULL if the node has no row. */
const ws_timer_row *ws_report_row(const ws_report *report, uint32_t node);

/* Reports on a live run again and again, reading only what is new: ws_run_refresh, then
 * ws_reporter_update, which fills a report to free. See `follow` in summarize.h. Ranks that join
 * late can shift the shares of a device, so make a last report afresh when the run has ended. */
typedef struct ws_reporter ws_reporter;

ws_reporter *ws_reporter_open(const ws_run *run, int64_t rank, wattspan_error *error);
bool ws_reporter_update(ws_reporter *reporter, ws_report *report, wattspan_error *error);
void ws_reporter_close(ws_reporter *reporter);
