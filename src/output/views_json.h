/* What the viewer draws, as JSON. python/wattspan/_viewer/static/types.js describes each reply. */
#pragma once

#include "analysis/views/charts.h"
#include "analysis/views/epochs.h"
#include "analysis/views/timeline.h"
#include "output/report_json.h"

/* The run's summary, its report, and its ranks. */
void ws_json_timing(ws_json *json, const char *key, const ws_report *report,
                    const ws_tariff *tariff);

void ws_json_epochs(ws_json *json, const char *key, const ws_epochs *epochs);
void ws_json_timeline(ws_json *json, const char *key, const ws_timeline *timeline);

/* What can be charted: scalars, timers that have joules, and the channels of the rank's host. */
void ws_json_chart_list(ws_json *json, const char *key, const ws_charts *charts,
                        const ws_report *report);

/* `smoothing` is from 0 up to 1. */
void ws_json_curve(ws_json *json, const char *key, const ws_curve *curve, double smoothing);

/* All that the Timing tab needs with no server: of a long run, only some of its timelines. */
bool ws_json_saved_page(ws_json *json, const ws_report *report, const ws_tariff *tariff,
                        wattspan_error *error);
