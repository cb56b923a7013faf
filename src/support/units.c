#include "support/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const ws_shown unknown = {"-"};

/* By integers, as the host program's locale may have a decimal comma. */
static ws_shown with_decimals(double value, int decimals, const char *unit) {
    ws_shown shown;
    long long scale = llround(pow(10, decimals));
    if (decimals == 0) {
        snprintf(shown.text, sizeof shown.text, fabs(value) < 1e15 ? "%.0f%s" : "%.0e%s", value,
                 unit);
        return shown;
    }
    long long digits = llround(fabs(value) * (double)scale);
    snprintf(shown.text, sizeof shown.text, "%s%lld.%0*lld%s", value < 0 && digits ? "-" : "",
             digits / scale, decimals, digits % scale, unit);
    return shown;
}

/* `units` go up by thousands, end with NULL, and have the plain unit at index `plain`. */
static ws_shown scaled(double value, const char *const *units, int plain) {
    if (!isfinite(value))
        return unknown;
    if (value == 0)
        return with_decimals(0, 0, units[plain]);
    int index = plain;
    for (; index > 0 && fabs(value) < 0.9995; index--)
        value *= 1000;
    for (; units[index + 1] && fabs(value) >= 999.5; index++)
        value /= 1000;
    return with_decimals(value, (fabs(value) < 9.995) + (fabs(value) < 99.95), units[index]);
}

ws_shown ws_show_seconds(double seconds) {
    if (!(fabs(seconds) >= 59.95 && fabs(seconds) < 1e12))
        return scaled(seconds, (const char *const[]){" ns", " µs", " ms", " s", NULL}, 3);
    ws_shown shown;
    const char *sign = seconds < 0 ? "-" : "";
    long long whole = llround(fabs(seconds));
    long long minutes = (whole + 30) / 60;
    if (whole < 3600)
        snprintf(shown.text, sizeof shown.text, "%s%lldm %02llds", sign, whole / 60, whole % 60);
    else
        snprintf(shown.text, sizeof shown.text, "%s%lldh %02lldm", sign, minutes / 60,
                 minutes % 60);
    return shown;
}

ws_shown ws_show_joules(double joules) {
    return scaled(
        joules, (const char *const[]){" pJ", " nJ", " µJ", " mJ", " J", " kJ", " MJ", " GJ", NULL},
        4);
}

ws_shown ws_show_watt_hours(double joules) {
    return scaled(joules / 3600,
                  (const char *const[]){" nWh", " µWh", " mWh", " Wh", " kWh", " MWh", NULL}, 3);
}

ws_shown ws_show_grams(double grams) {
    if (grams >= 0.1 && grams < 0.9995)
        return with_decimals(grams, 3, " g");
    return scaled(grams, (const char *const[]){" ng", " µg", " mg", " g", " kg", " t", NULL}, 3);
}

ws_shown ws_show_cost(double cost) {
    if (!isfinite(cost))
        return unknown;
    if (cost > 0 && cost < 1e-4)
        return (ws_shown){"under 0.0001"};
    int decimals = cost > 0 && cost < 1 ? (int)(2 - floor(log10(cost))) : 2;
    return with_decimals(cost, cost < 1e12 ? decimals : 0, "");
}

ws_shown ws_show_device_time(double seconds) {
    const char *unit = seconds < 60     ? " device-seconds"
                       : seconds < 3600 ? " device-minutes"
                                        : " device-hours";
    double amount = seconds / (seconds < 60 ? 1 : (seconds < 3600 ? 60 : 3600));
    return with_decimals(amount, (amount < 9.995) + (amount < 99.95), unit);
}

ws_shown ws_show_watts(double watts) {
    return scaled(watts, (const char *const[]){" mW", " W", " kW", " MW", NULL}, 1);
}

/* In powers of 1024, as GPUs' memory is sold and as nvidia-smi shows it. */
ws_shown ws_show_bytes(double bytes) {
    bool large = bytes >= 999.5 * 0x1p20;
    return scaled(bytes / (large ? 0x1p30 : 0x1p20),
                  (const char *const[]){large ? " GiB" : " MiB", NULL}, 0);
}

ws_shown ws_show_percent(double fraction) {
    if (!isfinite(fraction))
        return unknown;
    return with_decimals(fraction * 100, fabs(fraction) < 0.9995, "%");
}

ws_shown ws_show_count(uint64_t count) {
    char digits[24];
    size_t length = (size_t)snprintf(digits, sizeof digits, "%" PRIu64, count);
    ws_shown shown = {""};
    char *out = shown.text;
    for (size_t i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return shown;
}

ws_shown ws_show_amount(double amount) {
    if (amount > 0 && amount < 0.9995)
        return with_decimals(amount, (int)fmin(2 - floor(log10(amount)), 9), "");
    return scaled(amount, (const char *const[]){"", "k", "M", "G", "T", "P", "E", NULL}, 0);
}

ws_shown ws_show_total(double total) {
    bool in_full = total >= 0 && total < 1e9 && total == floor(total);
    return in_full ? ws_show_count((uint64_t)total) : ws_show_amount(total);
}
