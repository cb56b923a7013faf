/* A device's gauges over a stretch of time. Readings are evenly spaced, so counts stand for time.
 */
#pragma once

#include "format/gauges.h"

/* Zeroed is empty. The counts are fractions where only a part of a summary was added. */
typedef struct ws_gauge_summary {
    double utilization_readings;
    double utilization_sum;
    double idle_readings; /* with no kernel running */
    double throttle_readings;
    double power_limited_readings;
    double hot_readings;      /* slowed by heat */
    double hardware_readings; /* slowed by the hardware for another reason, such as its supply */
    uint64_t peak_memory;     /* bytes */
    bool has_memory;
    uint64_t known; /* a bit for each gauge that any record has */
} ws_gauge_summary;

void ws_gauge_summary_take(ws_gauge_summary *summary, const ws_gauge_record *record);
void ws_gauge_summary_add(ws_gauge_summary *summary, const ws_gauge_summary *more, double weight);

/* From 0 to 1. These two are NAN if unknown. */
double ws_gauge_summary_utilization(const ws_gauge_summary *summary);
double ws_gauge_summary_peak_memory(const ws_gauge_summary *summary);
