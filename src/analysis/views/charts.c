#include "analysis/views/charts.h"

#include "analysis/answer_cache.h"
#include "energy/power_series.h"

#include <string.h>

static bool in_range(const ws_range *range, const ws_dot *dot) {
    double x = range->axis == WS_AXIS_TIME   ? dot->time
               : range->axis == WS_AXIS_STEP ? (double)dot->step
                                             : (double)dot->number;
    return x >= range->from && x <= range->to;
}

bool ws_charts_add(void *context, const ws_point *point, wattspan_error *error) {
    ws_charts *charts = context;
    if (!WS_RESERVE(charts->items, charts->capacity, point->key_id + (size_t)1))
        return ws_fail_memory(error);
    ws_chart *chart = &charts->items[point->key_id];
    if (!chart->key && !(chart->key = strdup(point->key)))
        return ws_fail_memory(error);
    chart->kind = point->kind;
    ws_dot dot = {.number = ++chart->points,
                  .step = point->step,
                  .time = ws_seconds_into(charts->run, point->wall),
                  .value = point->value};
    if (charts->range && !in_range(charts->range, &dot))
        return true;
    return ws_curve_add(&chart->curve, dot) || ws_fail_memory(error);
}

bool ws_charts_read_range(ws_charts *charts, int64_t rank, const char *key, wattspan_error *error) {
    const ws_run *run = charts->run;
    const ws_range *range = charts->range;
    ws_question question = WS_QUESTION(ws_charts, ws_charts_transfer, key, rank, range->axis);
    question.key = ws_mix_real(ws_mix_real(question.key, range->from), range->to);
    if (ws_answer_load(run, question, charts)) {
        charts->run = run;
        charts->range = range;
        return true;
    }
    if (!ws_visit_scalars(run, rank, key, WS_ALL_POINTS, ws_charts_add, charts, error))
        return false;
    ws_answer_save(run, question, charts);
    return true;
}

typedef struct extension {
    ws_power_chart *chart;
    const ws_run *run;
} extension;

static bool add_reading(void *context, const ws_power_interval *reading, wattspan_error *error) {
    const extension *adding = context;
    ws_power_chart *chart = adding->chart;
    int64_t end = reading->start_wall + reading->duration;
    if (end <= chart->until_wall)
        return true;
    chart->until_wall = end;
    int64_t middle = end - reading->duration / 2;
    ws_dot dot = {.number = chart->curve.count + 1,
                  .time = ws_seconds_into(adding->run, middle),
                  .value = reading->watts};
    return ws_curve_add(&chart->curve, dot) || ws_fail_memory(error);
}

bool ws_power_chart_extend(ws_power_chart *chart, const ws_run *run, size_t channel,
                           int64_t to_wall, wattspan_error *error) {
    if (channel >= run->channel_count)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "this run has no such channel");
    chart->until_wall = WS_MAX(chart->until_wall, run->start_wall);
    return chart->until_wall >= to_wall ||
           ws_visit_power(run, channel, chart->until_wall, to_wall, add_reading,
                          &(extension){chart, run}, error);
}

const ws_chart *ws_charts_find(const ws_charts *charts, const char *key) {
    for (size_t i = 0; i < charts->capacity; i++)
        if (charts->items[i].key && strcmp(charts->items[i].key, key) == 0)
            return &charts->items[i];
    return NULL;
}

static void transfer_chart(ws_transfer *transfer, void *item) {
    ws_chart *chart = item;
    ws_transfer_text(transfer, &chart->key);
    ws_curve_transfer(transfer, &chart->curve);
}

void ws_charts_transfer(ws_transfer *transfer, void *charts) {
    ws_charts *own = charts;
    WS_TRANSFER_ARRAY(transfer, own->items, own->capacity, own->capacity, transfer_chart);
}

void ws_power_chart_transfer(ws_transfer *transfer, void *chart) {
    ws_curve_transfer(transfer, &((ws_power_chart *)chart)->curve);
}

void ws_charts_free(ws_charts *charts) {
    ws_charts_transfer(WS_FREEING, charts);
    *charts = (ws_charts){0};
}
