/* What the viewer draws, as JSON. python/wattspan/_viewer/static/types.js describes each reply. */
#pragma once

#include "analysis/views/charts.h"
#include "analysis/views/epochs.h"
#include "analysis/views/gaps.h"
#include "analysis/views/timeline.h"
#include "output/report_json.h"

/* The run's summary, and whether it is damaged. */
void ws_json_viewed_run(ws_json *json, const char *key, const ws_run *run);

/* The run's summary, its report, and its ranks. */
void ws_json_timing(ws_json *json, const char *key, const ws_report *report,
                    const ws_tariff *tariff);

void ws_json_epochs(ws_json *json, const char *key, const ws_epochs *epochs);
void ws_json_timeline(ws_json *json, const char *key, const ws_timeline *timeline);

/* The timers' calls by the values of the metadata key `by`. */
bool ws_json_grouping(ws_json *json, const ws_report *report, const char *by,
                      wattspan_error *error);

/* What can be charted: scalars, timers that have joules, and the channels of the rank's host. */
void ws_json_chart_list(ws_json *json, const char *key, const ws_charts *charts,
                        const ws_report *report);

typedef struct ws_chart_line {
    const ws_curve *curve;
    double smoothing; /* from 0 up to 1 */
    const ws_gaps *gaps;
    const ws_epochs *epochs; /* or NULL. Dots of epochs that were done again are left out */
} ws_chart_line;

void ws_json_chart_line(ws_json *json, const char *key, const ws_chart_line *line);

/* All that the Timing tab needs with no server: of a long run, only some of its timelines. */
bool ws_json_saved_page(ws_json *json, const ws_report *report, const ws_tariff *tariff,
                        wattspan_error *error);
