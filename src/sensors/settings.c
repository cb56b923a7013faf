#include "sensors/settings.h"

#include "support/clock.h"
#include "support/system.h"
#include "support/text.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Well under half of NVML's 100 ms and no divisor of it, so that readings fall on every phase of
 * a counter's steps and so find them. */
#define DEFAULT_PERIOD_MS 37

static double parse_number(const char *text) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return NAN;
    char *end = NULL;
    double value = strtod_l(text, &end, plain);
    freelocale(plain);
    return *end ? NAN : value;
}

static double number_from(ws_sensor_settings *settings, const char *variable, double least,
                          double most, double otherwise) {
    const char *text = ws_env(variable);
    double value = text ? parse_number(text) : otherwise;
    if (value >= least && value <= most)
        return value;
    size_t used = strlen(settings->mistake);
    snprintf(settings->mistake + used, sizeof settings->mistake - used,
             "%s%s=%.40s is out of range or not a number, so %d is used", used ? "; " : "",
             variable, text, (int)otherwise);
    return otherwise;
}

void ws_sensor_settings_read(ws_sensor_settings *settings, double watts_per_core,
                             const char *run_id) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const char *order = ws_env("CUDA_DEVICE_ORDER");
    *settings = (ws_sensor_settings){
        .all_gpus = !visible,
        .bus_order = order && strcmp(order, "PCI_BUS_ID") == 0,
        .run_key = run_id ? ws_hash(run_id, strlen(run_id)) : 0,
        .watts_per_core = watts_per_core,
    };
    snprintf(settings->visible_gpus, sizeof settings->visible_gpus, "%s", visible ? visible : "");
    /* Absolute, as the program may change its folder. */
    if (!realpath(ws_sysfs_root(), settings->sysfs))
        snprintf(settings->sysfs, sizeof settings->sysfs, "%s", ws_sysfs_root());
    double period_ms = number_from(settings, "WATTSPAN_SAMPLE_MS", 1, 10000, DEFAULT_PERIOD_MS);
    settings->period = (int64_t)(period_ms * (double)WS_MILLISECOND);
    if (!(watts_per_core > 0))
        settings->watts_per_core =
            number_from(settings, "WATTSPAN_WATTS_PER_CORE", 1e-3, 1e4, WS_DEFAULT_WATTS_PER_CORE);
}
