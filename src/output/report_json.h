/* A report as JSON. */
#pragma once

#include "analysis/report.h"
#include "output/path_json.h"

/* What `--carbon`, `--price` and `--pue` give; NAN for each that was not given. */
typedef struct ws_tariff {
    double grams_per_kwh;
    double price_per_kwh;
    double pue;
} ws_tariff;

/* What the joules come to; NAN for what the tariff does not give. */
typedef struct ws_bill {
    double facility_joules; /* with the PUE */
    double kwh;             /* the same, or without it if there is none */
    double grams;
    double cost;
} ws_bill;

ws_bill ws_bill_for(double joules, const ws_tariff *tariff);

/* What `wattspan report --json` prints. `tariff` may be NULL. */
void ws_json_report(ws_json *json, const char *key, const ws_report *report,
                    const ws_tariff *tariff);

/* One run of `wattspan ls --json`; an outline is enough. Config and tags are JSON in strings. */
void ws_json_run_summary(ws_json *json, const char *key, const ws_run *run);
