#include "powerlog/detect/formats.h"

#include "powerlog/text/powermetrics.h"
#include "powerlog/text/split.h"
#include "support/buffer.h"
#include "support/text.h"

#include <fnmatch.h>
#include <string.h>

const ws_format ws_plain_table = {"table", .generic = true};

/* A plain table with a row for each epoch, and that epoch's energy or duration. */
const ws_format ws_epoch_table = {"per-epoch table", .generic = true};

/* No header: Unix seconds, then watts for each GPU. */
const ws_format ws_zeus_columns = {"Zeus", .kind = WS_CHANNEL_GPU, .column_per_gpu = true};

const ws_format ws_nvidia_smi_format = {
    "nvidia-smi",
    {"*power.draw*"},
    {{"module.power.draw*", "W", WS_WHOLE},
     {"*power.draw*", "W"},
     {"total_energy*", "mJ", WS_THE_DEVICE},
     {"*power.*|*power_*.*|clocks*", .place = WS_IGNORED}},
    .kind = WS_CHANNEL_GPU,
    .averaging_window = WS_SECOND,
    .row_per_gpu = true,
    .one_per_row = true,
};

/* CodeCarbon's powers are its last readings in older versions, so only its energies are read. Its
 * experiment_id is shared by many runs. */
#define CODECARBON_RULES \
    { \
        {"energy[_ ]consumed", "kWh", WS_WHOLE}, \
            {"cpu[_ ]energy|gpu[_ ]energy|ram[_ ]energy", "kWh"}, \
            {"timestamp", .role = WS_END_TIME}, {"duration", "s", .role = WS_DURATION}, \
            {"experiment[_ ]id", .place = WS_IGNORED}, { \
            "*", .place = WS_IGNORED \
        } \
    }

static const ws_format *const formats[] = {
    &(const ws_format){
        "CodeCarbon tasks",
        {"task[_ ]name", "energy[_ ]consumed", "emissions"},
        CODECARBON_RULES,
        .rows = WS_INTERVAL_ROWS,
        .short_rows = true,
    },
    &(const ws_format){
        "CodeCarbon",
        {"energy[_ ]consumed", "emissions|emissions_rate|ram[_ ]energy|codecarbon_version"},
        CODECARBON_RULES,
        .rows = WS_CUMULATIVE_ROWS,
        .short_rows = true,
    },
    &(const ws_format){
        "ZeusMonitor",
        {"start_time", "window_name", "elapsed_time"},
        {{"start_time", "s", .role = WS_START_TIME},
         {"elapsed_time", "s", .role = WS_DURATION},
         {"*_energy", "J"}},
        .rows = WS_INTERVAL_ROWS,
        .exact_times = true,
    },
    &(const ws_format){
        "pyJoules",
        {"tag", "duration", "package_[0-9]|nvidia_gpu_[0-9]"},
        {{"timestamp", "s", .role = WS_START_TIME},
         {"duration", "s", .role = WS_DURATION},
         {"package_[0-9]|dram_[0-9]|core_[0-9]|uncore_[0-9]", "uJ"},
         {"nvidia_gpu_[0-9]", "mJ"}},
        .rows = WS_INTERVAL_ROWS,
        .exact_times = true,
    },
    &(const ws_format){
        "eco2AI",
        {"experiment_description*", "duration(s)", "power_consumption(k*"},
        {{"power_consumption(k*", "kWh", WS_WHOLE},
         {"duration(s)", .role = WS_DURATION},
         {"id", .role = WS_RUN_NAME}},
        .rows = WS_INTERVAL_ROWS,
    },
    &(const ws_format){
        "W&B",
        {"*gpu.*.powerwatts*|*system[./]*powerwatts*"},
        {{"*__min|*__max", .place = WS_IGNORED},
         {"*gpu.process.*.powerwatts*", "W", .fallback = true},
         {"*gpu.*.powerwatts*|*cpu.powerwatts*", "W"},
         {"*system[./]powerwatts*", "W", WS_WHOLE},
         {"*system[./]ane.power*", "W", WS_SUMMAND},
         {"_runtime|relative time*", "s", .role = WS_CLOCK},
         {"name|id", .role = WS_RUN_NAME}},
        .name_between = {" - ", "/l:"},
        .sparse = true,
    },
    &(const ws_format){
        "powermetrics",
        .rules = {{"time", .role = WS_END_TIME},
                  {"elapsed", .role = WS_DURATION},
                  {"combined power*|*package power*", "mW", WS_WHOLE},
                  {"cpu power|gpu power|dram power", "mW"},
                  {"ane power", "mW", WS_SUMMAND},
                  {"*", "mW", WS_INSIDE}},
        .rows = WS_INTERVAL_ROWS,
        .marker = WS_POWERMETRICS_HEADING,
        .next_pair = ws_next_powermetrics_pair,
    },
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
    &(const ws_format){
        "Zeus",
        {"time", "power"},
        {{"power", "mW"}, {"*", .place = WS_IGNORED}},
        .kind = WS_CHANNEL_GPU,
        .generic = true,
        .unconfirmed = true,
        .utc = true,
    },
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
    return format->signature[0];
}

const ws_format *ws_find_marked_format(ws_cell line) {
    for (size_t i = 0; i < WS_COUNT(formats); i++) {
        const char *marker = formats[i]->marker;
        if (marker && memmem(line.start, ws_cell_size(line), marker, strlen(marker)))
            return formats[i];
    }
    return NULL;
}

/* A column's name, less the names of its run and its host. */
static ws_cell metric_name(const ws_format *format, const char *name) {
    const char *before = format->name_between[0];
    if (!before)
        return ws_cell_of(name);
    for (const char *found; (found = strstr(name, before));)
        name = found + strlen(before);
    const char *after = strstr(name, format->name_between[1]);
    return after ? (ws_cell){name, after} : ws_cell_of(name);
}

bool ws_same_run_and_host(const ws_format *format, const char *a, const char *b) {
    ws_cell x = metric_name(format, a);
    ws_cell y = metric_name(format, b);
    return ws_cell_equal((ws_cell){a, x.start}, (ws_cell){b, y.start}) && strcmp(x.end, y.end) == 0;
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
    if (rule->role) {
        traits->role = rule->role;
        traits->key = WS_NO_KEY;
        if (rule->unit && !traits->time_unit)
            traits->time_unit = ws_time_unit(ws_cell_of(rule->unit));
    } else if (rule->unit && traits->scale == 0)
        ws_parse_unit(ws_cell_of(rule->unit), &traits->quantity, &traits->scale);
    if (rule->fallback) {
        traits->fallback = true;
        traits->part = false;
        traits->rest = 0;
    }
    if (rule->per_step)
        traits->quantity = WS_STEP_ENERGY;
}

ws_traits ws_column_traits(const ws_format *format, const char *name) {
    ws_traits traits = ws_describe(metric_name(format, name));
    if (!format->generic && traits.role == WS_DURATION)
        traits.role = WS_NO_ROLE; /* only its entry names a tool's duration */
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
