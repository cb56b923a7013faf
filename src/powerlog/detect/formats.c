#include "powerlog/detect/formats.h"

#include "powerlog/text/split.h"
#include "support/buffer.h"
#include "support/text.h"

#include <fnmatch.h>
#include <string.h>

const ws_format ws_plain_table = {.name = "table"};

/* Any script may write "Time,Power", so readings.c also looks at the values. */
const ws_format ws_zeus_format = {"Zeus",
                                  {"time", "power"},
                                  {{"power", "mW"}, {"*", .place = WS_IGNORED}},
                                  .kind = WS_CHANNEL_GPU,
                                  .utc = true};

/* No header: epoch seconds, then watts for each GPU. */
const ws_format ws_zeus_columns = {"Zeus", .kind = WS_CHANNEL_GPU};

const ws_format ws_nvidia_smi_format = {
    "nvidia-smi",
    {"*power.draw*"},
    {{"module.power.draw*", "W", WS_WHOLE},
     {"*power.draw*", "W"},
     {"total_energy*", "mJ", WS_THE_DEVICE},
     {"*power.*|*power_*.*|clocks*", .place = WS_IGNORED}},
    .kind = WS_CHANNEL_GPU,
    .averaging_window = WS_SECOND,
    .one_per_row = true,
};

static const ws_format *const formats[] = {
    &ws_nvidia_smi_format,
    &(const ws_format){
        "nvidia-smi dmon",
        {"gpu|gpu *", "pwr|pwr *"},
        {{"pwr*", "W"}},
        .kind = WS_CHANNEL_GPU,
    },
    &(const ws_format){
        "dcgmi dmon",
        {"entity*|gpu*", "power|power *|powinst*|totec*", "entity*|totec*|gputl*|tmptr*|smclk*"},
        {{"power|power *|powinst*", "W", WS_THE_DEVICE}, {"totec*", "mJ", WS_THE_DEVICE}},
        .kind = WS_CHANNEL_GPU,
        .true_counters = true,
    },
    &(const ws_format){
        "dcgm-exporter",
        {"dcgm_fi_dev_power_usage*|dcgm_fi_dev_total_energy_consumption"},
        {{"dcgm_fi_dev_power_usage*", "W", WS_THE_DEVICE},
         {"dcgm_fi_dev_total_energy_consumption", "mJ", WS_THE_DEVICE},
         {"dcgm_fi_*", .place = WS_IGNORED}},
        .kind = WS_CHANNEL_GPU,
    },
    &(const ws_format){
        "amd-smi",
        {"gpu", "*socket_power|power_usage|power|total_energy_consumption",
         "*socket_power|gfx*|hotspot*|gpu_t|mem_t|total_energy_consumption"},
        {{"*socket_power|power_usage|power", "W", WS_THE_DEVICE},
         {"total_energy_consumption", "J", WS_THE_DEVICE},
         {"*", .place = WS_IGNORED}},
        .kind = WS_CHANNEL_GPU,
    },
    &(const ws_format){
        "rocm-smi",
        {"*graphics package power*|avgpwr*|pwrcap|accumulated energy*"},
        {{"energy counter|max *", .place = WS_IGNORED},
         {"avgpwr*|power|*graphics package power*", "W", WS_THE_DEVICE},
         {"accumulated energy*", "uJ", WS_THE_DEVICE}},
        .kind = WS_CHANNEL_GPU,
    },
    &(const ws_format){"xpu-smi", {"deviceid", "gpu power*|gpu energy*"}, .kind = WS_CHANNEL_GPU},
    &(const ws_format){
        "tegrastats",
        {"ram", "vdd*|pom_*|vin*|sys5v"},
        {{"vdd_in|pom_5v_in|vin", "mW", WS_WHOLE},
         {"vddq_vdd2_1v8ao", "mW", WS_INSIDE},
         {"vdd*|pom_*|vin_*|gpu|cpu|soc|cv|sys5v", "mW", WS_SUMMAND},
         {"nc|nc *", .place = WS_IGNORED}},
        .date_order = WS_MONTH_FIRST,
    },
    &(const ws_format){
        "jtop",
        {"uptime", "power tot|power cur|power all"},
        {{"power tot|power cur|power all", "mW", WS_WHOLE},
         {"power *", "mW", WS_INSIDE},
         {"gpu", .place = WS_IGNORED}},
    },
    &(const ws_format){
        "turbostat",
        {"pkgwatt|corwatt|ramwatt|syswatt|pkg_j|cor_j|ram_j"},
        {{"pkg_j|cor_j|gfx_j|ram_j|sys_j", "J", .per_step = true},
         {"usec|core|cpu|package|node|die", .place = WS_IGNORED}},
        .ragged = true,
        .summary_rows = true,
    },
    &(const ws_format){
        "Intel Power Gadget",
        {"system time", "rdtsc"},
        .many_sensors = true,
        .true_counters = true,
    },
    &(const ws_format){
        "EnergiBridge",
        {"delta", "time", "*_energy (j)|*_power (*watts)"},
        .true_counters = true,
    },
    &(const ws_format){
        "PowerJoular",
        {"date", "cpu utilization", "cpu power"},
        {{"* power", "W"}},
    },
    &(const ws_format){
        "PTDaemon",
        {"watts", "pf", "time"},
        {{"watts", "W", WS_WHOLE}, {"watts *", "W", WS_SUMMAND}},
        .date_order = WS_MONTH_FIRST,
    },
    &(const ws_format){
        "ipmitool",
        {"instantaneous power reading"},
        {{"instantaneous power reading", "W", WS_WHOLE}, {"*", .place = WS_IGNORED}},
    },
    &(const ws_format){
        "GPU-Z",
        {"date", "board power draw*|gpu chip power draw*|gpu only power draw*|perfcap reason*"},
        .kind = WS_CHANNEL_GPU,
        .many_sensors = true,
    },
    &(const ws_format){
        "HWiNFO",
        {"date", "time", "*[cg]pu* \\[w]"},
        {{"total system power*", "W", WS_WHOLE}, {"*rest-of-chip*|*agent*", "W", WS_INSIDE}},
        .ragged = true,
        .many_sensors = true,
    },
    &(const ws_format){
        "Libre Hardware Monitor",
        {"/*/power/0"},
        {{"/*cpu/*/power/0|/*gpu/*/power/0|/gpu-[an]*/power/0|/intelcpu/*/power/3", "W",
          WS_SUMMAND},
         {"/*/power/*", "W", WS_INSIDE}},
        .date_order = WS_MONTH_FIRST,
    },
    &ws_zeus_format,
};

static bool matches(const char *pattern, const char *name) {
    char lower[2 * WS_LONGEST_NAME] = {0};
    for (size_t i = 0; name[i] && i + 1 < sizeof lower; i++)
        lower[i] = (char)((unsigned char)name[i] < 0x80 ? ws_lower(name[i]) : '?');
    while (*pattern) {
        char alternative[WS_LONGEST_NAME] = {0};
        size_t size = strcspn(pattern, "|");
        memcpy(alternative, pattern, size);
        if (fnmatch(alternative, lower, 0) == 0)
            return true;
        pattern += size + (pattern[size] == '|');
    }
    return false;
}

static bool has_signature(const ws_format *format, char *const *names, size_t count) {
    for (size_t i = 0; i < WS_COUNT(format->signature) && format->signature[i]; i++) {
        size_t column = 0;
        while (column < count && !matches(format->signature[i], names[column]))
            column++;
        if (column == count)
            return false;
    }
    return true;
}

const ws_format *ws_find_format(char *const *names, size_t count) {
    for (size_t i = 0; i < WS_COUNT(formats); i++)
        if (has_signature(formats[i], names, count))
            return formats[i];
    return &ws_plain_table;
}

static void apply_rule(const ws_column_rule *rule, const char *name, ws_traits *traits) {
    ws_traits named = *traits;
    if (rule->place != WS_AS_NAMED)
        *traits = (ws_traits){.index = rule->place == WS_THE_DEVICE ? named.index : -1,
                              .quantity = named.quantity,
                              .scale = named.scale,
                              .average = named.average,
                              .vetoed = rule->place == WS_IGNORED,
                              .total = rule->place == WS_WHOLE,
                              .summand = rule->place == WS_SUMMAND,
                              .part = rule->place == WS_INSIDE};
    if (rule->place == WS_WHOLE)
        traits->kind = WS_CHANNEL_PLATFORM;
    if (traits->summand || traits->part)
        traits->rest = ws_hash(name, strlen(name));
    if (rule->unit && traits->scale == 0)
        ws_parse_unit(ws_cell_of(rule->unit), &traits->quantity, &traits->scale);
    if (rule->per_step)
        traits->quantity = WS_STEP_ENERGY;
}

ws_traits ws_column_traits(const ws_format *format, const char *name) {
    ws_traits traits = ws_describe(ws_cell_of(name));
    for (const ws_column_rule *rule = format->rules; rule->pattern; rule++)
        if (matches(rule->pattern, name)) {
            /* A rule for all the other columns leaves the time and the keys alone. */
            if (traits.quantity || strcmp(rule->pattern, "*") != 0)
                apply_rule(rule, name, &traits);
            break;
        }
    if (format->kind == WS_CHANNEL_GPU && traits.kind == WS_CHANNEL_MEMORY)
        traits.part = true;
    if (traits.kind == WS_CHANNEL_OTHER || (traits.part && format->kind))
        traits.kind = format->kind;
    return traits;
}
