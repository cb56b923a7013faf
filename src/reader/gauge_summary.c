#include "reader/gauge_summary.h"

#include "support/buffer.h"

#include <math.h>

void ws_gauge_summary_take(ws_gauge_summary *summary, const ws_gauge_record *record) {
    const uint64_t *values = record->values;
    for (ws_gauge gauge = 0; gauge < WS_GAUGE_COUNT; gauge++)
        summary->known |= (uint64_t)ws_gauge_is_known(record, gauge) << gauge;
    if (ws_gauge_is_known(record, WS_GAUGE_UTILIZATION)) {
        summary->utilization_readings++;
        summary->utilization_sum += fmin((double)values[WS_GAUGE_UTILIZATION] / 1000, 1);
        summary->idle_readings += values[WS_GAUGE_UTILIZATION] == 0;
    }
    if (ws_gauge_is_known(record, WS_GAUGE_THROTTLE)) {
        uint64_t reasons = values[WS_GAUGE_THROTTLE];
        summary->throttle_readings++;
        summary->power_limited_readings += (reasons & WS_THROTTLE_POWER_LIMIT) != 0;
        summary->hot_readings += (reasons & WS_THROTTLE_HEAT) != 0;
        summary->hardware_readings +=
            reasons & WS_THROTTLE_HARDWARE && !(reasons & WS_THROTTLE_HEAT);
    }
    if (ws_gauge_is_known(record, WS_GAUGE_MEMORY)) {
        summary->has_memory = true;
        summary->peak_memory = WS_MAX(summary->peak_memory, values[WS_GAUGE_MEMORY]);
    }
}

void ws_gauge_summary_add(ws_gauge_summary *summary, const ws_gauge_summary *more, double weight) {
    summary->utilization_readings += weight * more->utilization_readings;
    summary->utilization_sum += weight * more->utilization_sum;
    summary->idle_readings += weight * more->idle_readings;
    summary->throttle_readings += weight * more->throttle_readings;
    summary->power_limited_readings += weight * more->power_limited_readings;
    summary->hot_readings += weight * more->hot_readings;
    summary->hardware_readings += weight * more->hardware_readings;
    summary->peak_memory = WS_MAX(summary->peak_memory, more->peak_memory);
    summary->known |= more->known;
    summary->has_memory |= more->has_memory;
}

double ws_gauge_summary_utilization(const ws_gauge_summary *summary) {
    return summary->utilization_readings > 0
               ? summary->utilization_sum / summary->utilization_readings
               : NAN;
}

double ws_gauge_summary_peak_memory(const ws_gauge_summary *summary) {
    return summary->has_memory ? (double)summary->peak_memory : NAN;
}
