/* --carbon, --price and --pue, for the commands that take them. */
#pragma once

#include "cli/arguments.h"
#include "output/report_json.h"

#define WS_TARIFF_OPTIONS_HELP \
    "  --carbon G      add emissions, at G grams of CO2e per kWh\n" \
    "  --price P       add the cost, at P per kWh\n" \
    "  --pue X         multiply the energy by X for those two, for cooling and losses\n"

/* Three entries of a table of options. */
#define WS_TARIFF_OPTIONS(tariff) \
    {"--carbon", .number = &(tariff)->grams_per_kwh}, \
        {"--price", .number = &(tariff)->price_per_kwh}, { \
        "--pue", .number = &(tariff)->pue \
    }

/* What is wrong with the options, or NULL. */
static inline const char *ws_tariff_mistake(const ws_tariff *tariff) {
    if (tariff->grams_per_kwh < 0)
        return "--carbon cannot be negative";
    if (tariff->price_per_kwh < 0)
        return "--price cannot be negative";
    return tariff->pue < 1 ? "--pue is at least 1: the facility's energy over its computers'"
                           : NULL;
}
