/* AMD and Intel GPUs, Grace and Jetson, from hwmon. Other chips there (batteries, power supplies,
 * a server's own meter) overlap these in ways that sysfs does not tell, and are left alone. */
#include "sensors/sysfs.h"

#include "support/clock.h"
#include "support/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { JETSON_RAILS = 3, MOST_CHIPS = 256 };

/* An empty path is not read. */
typedef struct sensor_files {
    ws_path counter;
    ws_path power;
    ws_path current; /* if set, `power` holds a voltage to multiply it by */
    double watts_per_unit;
    bool may_be_zero;
} sensor_files;

typedef struct hwmon_search {
    ws_search *search;
    char *seen[MOST_CHIPS]; /* real paths, as a chip is linked from several places */
    size_t seen_count;
    unsigned amd_gpus;
    unsigned intel_gpus;
    unsigned found;
    bool is_jetson;
    ws_path unlabelled_ina238; /* the first such chip's folder */
    bool has_jetson_total;
} hwmon_search;

static bool exists(const ws_path *path) { return access(path->text, F_OK) == 0; }

static ws_path if_exists(ws_path path) { return exists(&path) ? path : (ws_path){""}; }

static void add(hwmon_search *hwmon, const ws_sensor *sensor, const sensor_files *files) {
    const ws_path *main_file = files->counter.text[0] ? &files->counter : &files->power;
    if (!main_file->text[0])
        return;
    hwmon->found++;
    if (ws_sysfs_is_forbidden(main_file->text))
        ws_sysfs_tell_forbidden(hwmon->search, sensor->name,
                                main_file->text + strlen(hwmon->search->settings->sysfs) + 1);
    else
        ws_search_found(hwmon->search, sensor, files, sizeof *files);
}

/* The card's PCI address, which unlike hwmon's numbers is the same after a restart. */
static void name_card(const char *folder, const char *part, char *device) {
    char real[PATH_MAX];
    bool linked = realpath(ws_path_of("%s/device", folder).text, real) &&
                  strcmp(strrchr(real, '/'), "/device") != 0;
    snprintf(device, WS_DEVICE_BYTES, "%s%s", strrchr(linked ? real : folder, '/') + 1, part);
}

/* `ids` are PCI device ids as sysfs spells them. Not every board has a product name. */
static bool is_amd_model(const char *folder, const ws_sensor *sensor, const char *name,
                         const char *ids) {
    char id[16];
    ws_sysfs_text(folder, "device/device", id, sizeof id);
    return strstr(sensor->model, name) || (id[0] && strstr(ids, id));
}

/* An MI250's first die reports the whole module. For the second the driver gives 0 W, or in newer
 * kernels refuses. */
static bool is_second_die(const char *folder, const ws_sensor *sensor, const ws_path *power) {
    char text[32];
    return is_amd_model(folder, sensor, "MI250", "0x7408 0x740c") &&
           (ws_read_small_file(power->text, text, sizeof text)
                ? strcmp(text, "0") == 0
                : errno == EOPNOTSUPP || errno == ENOENT);
}

static void add_amd_gpu(hwmon_search *hwmon, const char *folder) {
    ws_sensor sensor = {
        .kind = WS_CHANNEL_GPU,
        .limit_watts = (double)ws_sysfs_setting(folder, "power1_cap") * 1e-6,
        .max_limit_watts = (double)ws_sysfs_setting(folder, "power1_cap_max") * 1e-6,
    };
    snprintf(sensor.name, sizeof sensor.name, "amdgpu%u", hwmon->amd_gpus++);
    name_card(folder, "", sensor.device);
    ws_sysfs_text(folder, "device/product_name", sensor.model, sizeof sensor.model);
    /* An APU's power includes its CPU's. All but the MI300A have a north bridge voltage. */
    char second_voltage[16];
    ws_sysfs_text(folder, "in1_label", second_voltage, sizeof second_voltage);
    if (strcmp(second_voltage, "vddnb") == 0) {
        sensor.kind = WS_CHANNEL_PLATFORM;
        sensor.yields_to = &ws_backend_rapl;
    } else if (is_amd_model(folder, &sensor, "MI300A", "0x74a0")) {
        /* This is the whole socket with its memory, which RAPL's package is not known to be. */
        sensor.kind = WS_CHANNEL_PLATFORM;
        sensor.includes = &ws_backend_rapl;
    }
    /* Some kernels list both files and support one. */
    ws_path average = if_exists(ws_path_of("%s/power1_average", folder));
    ws_path instant = if_exists(ws_path_of("%s/power1_input", folder));
    bool use_average =
        average.text[0] && (!instant.text[0] || ws_sysfs_setting(folder, "power1_average") > 0);
    sensor_files files = {.counter = if_exists(ws_path_of("%s/energy1_input", folder)),
                          .power = use_average ? average : instant,
                          .watts_per_unit = 1e-6};
    if (is_second_die(folder, &sensor, &files.power))
        ws_search_absent(hwmon->search,
                         "%s is the second die of an MI250, whose first die measures both",
                         sensor.name);
    else
        add(hwmon, &sensor, &files);
}

/* energy1 is the card. With xe, energy2 is the package on it, and some cards have only that. The
 * chips named i915_gtN are parts of a card too, and are not read. */
static void add_intel_gpu(hwmon_search *hwmon, const char *folder) {
    sensor_files files = {.counter = if_exists(ws_path_of("%s/energy1_input", folder))};
    const char *limit = "power1_max";
    if (!files.counter.text[0]) {
        files.counter = if_exists(ws_path_of("%s/energy2_input", folder));
        limit = "power2_max";
    }
    ws_sensor sensor = {.kind = WS_CHANNEL_GPU,
                        .limit_watts = (double)ws_sysfs_setting(folder, limit) * 1e-6};
    snprintf(sensor.name, sizeof sensor.name, "intelgpu%u", hwmon->intel_gpus++);
    name_card(folder, "", sensor.device);
    add(hwmon, &sensor, &files);
}

static const struct grace_meter {
    const char *label;
    const char *name;
    const char *inside;
    ws_channel_kind kind;
} grace_meters[] = {
    {"Module Power Socket ", "module", NULL, WS_CHANNEL_PLATFORM},
    {"Grace Power Socket ", "grace", "module", WS_CHANNEL_CPU},
    {"CPU Power Socket ", "cpu", "grace", WS_CHANNEL_CPU},
    {"SysIO Power Socket ", "sysio", "grace", WS_CHANNEL_OTHER},
};

static void add_grace_meter(hwmon_search *hwmon, const char *folder) {
    char label[64];
    ws_sysfs_text(folder, "power1_oem_info", label, sizeof label);
    for (const struct grace_meter *meter = grace_meters;
         meter < grace_meters + WS_COUNT(grace_meters); meter++) {
        if (strncmp(label, meter->label, strlen(meter->label)) != 0)
            continue;
        const char *socket = label + strlen(meter->label);
        uint64_t window_ms = WS_MIN(ws_sysfs_setting(folder, "power1_average_interval"), 60000);
        ws_sensor sensor = {.kind = meter->kind,
                            .flags = WS_CHANNEL_IN_MODULE,
                            .window = (int64_t)window_ms * WS_MILLISECOND};
        snprintf(sensor.name, sizeof sensor.name, "%s-%s", meter->name, socket);
        snprintf(sensor.device, sizeof sensor.device, "%s", sensor.name);
        snprintf(sensor.model, sizeof sensor.model, "%s", label);
        if (meter->inside)
            snprintf(sensor.inside, sizeof sensor.inside, "%s-%s", meter->inside, socket);
        else
            sensor.yields_to = &ws_backend_nvml; /* the module holds the GPU */
        add(hwmon, &sensor,
            &(sensor_files){.power = if_exists(ws_path_of("%s/power1_average", folder)),
                            .watts_per_unit = 1e-6});
    }
}

static bool is_jetson_total(const char *rail) {
    size_t length = strlen(rail);
    return strcmp(rail, "VIN") == 0 || (length > 3 && strcmp(rail + length - 3, "_IN") == 0);
}

static void add_jetson_rail(hwmon_search *hwmon, const char *rail, const sensor_files *files) {
    if (!rail[0] || strcmp(rail, "NC") == 0)
        return;
    ws_sensor sensor = {.inside = "jetson", .model = "Jetson"};
    snprintf(sensor.name, sizeof sensor.name, "%s", rail);
    snprintf(sensor.device, sizeof sensor.device, "jetson-%s", rail);
    hwmon->is_jetson = true;
    if (is_jetson_total(rail)) {
        hwmon->has_jetson_total = true;
        sensor.kind = WS_CHANNEL_PLATFORM;
        snprintf(sensor.device, sizeof sensor.device, "jetson");
        sensor.inside[0] = 0;
    } else if (strstr(rail, "CPU")) {
        sensor.kind = WS_CHANNEL_CPU;
    } else if (strstr(rail, "GPU")) {
        sensor.kind = WS_CHANNEL_GPU;
    } else if (strcmp(rail, "VDDQ_VDD2_1V8AO") == 0) { /* on AGX Orin */
        sensor.kind = WS_CHANNEL_MEMORY;
        snprintf(sensor.inside, sizeof sensor.inside, "jetson-VIN_SYS_5V0");
    }
    if (sensor.kind == WS_CHANNEL_PLATFORM || strstr(rail, "GPU"))
        sensor.includes = &ws_backend_nvml;
    add(hwmon, &sensor, files);
}

static void add_jetson_chip(hwmon_search *hwmon, const char *folder) {
    for (int i = 1; i <= JETSON_RAILS; i++) {
        char rail[40];
        ws_sysfs_text(folder, ws_path_of("in%d_label", i).text, rail, sizeof rail);
        add_jetson_rail(hwmon, rail,
                        &(sensor_files){.power = if_exists(ws_path_of("%s/in%d_input", folder, i)),
                                        .current = ws_path_of("%s/curr%d_input", folder, i),
                                        .watts_per_unit = 1e-6,
                                        .may_be_zero = true});
    }
}

static void add_older_jetson_chip(hwmon_search *hwmon, const char *folder) {
    for (int i = 0; i < JETSON_RAILS; i++) {
        char rail[40];
        ws_sysfs_text(folder, ws_path_of("rail_name_%d", i).text, rail, sizeof rail);
        add_jetson_rail(
            hwmon, rail,
            &(sensor_files){.power = if_exists(ws_path_of("%s/in_power%d_input", folder, i)),
                            .watts_per_unit = 1e-3,
                            .may_be_zero = true});
    }
}

static void add_thor_total(hwmon_search *hwmon, const char *folder) {
    add_jetson_rail(hwmon, "VIN",
                    &(sensor_files){.power = if_exists(ws_path_of("%s/power1_input", folder)),
                                    .watts_per_unit = 1e-6});
}

/* Jetson Thor's total is on an INA238. Other machines use that chip for any rail, so one with no
 * label is kept until it is known whether this is a Jetson. */
static void add_ina238(hwmon_search *hwmon, const char *folder) {
    char label[40];
    ws_sysfs_text(folder, "label", label, sizeof label);
    if (strcmp(label, "VIN") == 0)
        add_thor_total(hwmon, folder);
    else if (!label[0] && !hwmon->unlabelled_ina238.text[0])
        hwmon->unlabelled_ina238 = ws_path_of("%s", folder);
}

static void add_chip_by_name(hwmon_search *hwmon, const char *folder) {
    char name[32];
    ws_sysfs_text(folder, "name", name, sizeof name);
    if (strcmp(name, "amdgpu") == 0)
        add_amd_gpu(hwmon, folder);
    else if (strcmp(name, "i915") == 0 || strcmp(name, "xe") == 0)
        add_intel_gpu(hwmon, folder);
    else if (strcmp(name, "ina3221") == 0)
        add_jetson_chip(hwmon, folder);
    else if (strcmp(name, "ina238") == 0)
        add_ina238(hwmon, folder);
    else
        add_grace_meter(hwmon, folder);
}

static bool is_new_chip(hwmon_search *hwmon, const char *folder) {
    char *real = realpath(folder, NULL);
    bool is_new = real && hwmon->seen_count < MOST_CHIPS;
    for (size_t i = 0; is_new && i < hwmon->seen_count; i++)
        is_new = strcmp(hwmon->seen[i], real) != 0;
    if (is_new)
        hwmon->seen[hwmon->seen_count++] = real;
    else
        free(real);
    return is_new;
}

static void search_chips(ws_search *search) {
    static const struct {
        const char *pattern;
        void (*add_chip)(hwmon_search *hwmon, const char *folder);
    } places[] = {
        {"bus/i2c/drivers/ina3221/*/hwmon/hwmon*", add_jetson_chip},
        {"bus/i2c/drivers/ina3221x/*/iio*device*", add_older_jetson_chip},
        {"bus/i2c/drivers/ina238/*/hwmon/hwmon*", add_ina238},
        {"class/hwmon/hwmon*", add_chip_by_name},
        {"class/hwmon/hwmon*/device", add_grace_meter},
    };
    hwmon_search hwmon = {.search = search};
    for (size_t i = 0; i < WS_COUNT(places); i++) {
        glob_t folders = ws_sysfs_find(search, places[i].pattern);
        for (size_t j = 0; j < folders.gl_pathc; j++)
            if (is_new_chip(&hwmon, folders.gl_pathv[j]))
                places[i].add_chip(&hwmon, folders.gl_pathv[j]);
        globfree(&folders);
    }
    if (hwmon.is_jetson && !hwmon.has_jetson_total && hwmon.unlabelled_ina238.text[0])
        add_thor_total(&hwmon, hwmon.unlabelled_ina238.text);
    while (hwmon.seen_count > 0)
        free(hwmon.seen[--hwmon.seen_count]);
    if (hwmon.found == 0)
        ws_search_absent(search, "No AMD or Intel GPU, Grace or Jetson sensor in %s/class/hwmon",
                         search->settings->sysfs);
}

static ws_reading read_files(void *state, unsigned wanted) {
    const sensor_files *files = state;
    ws_reading reading = {.failure = "it reads 0 W"};
    uint64_t power = 0;
    uint64_t current = 1;
    reading.has_power =
        wanted & WS_READ_POWER && files->power.text[0] &&
        ws_sysfs_number(files->power.text, &power, &reading) &&
        (!files->current.text[0] || ws_sysfs_number(files->current.text, &current, &reading)) &&
        (power > 0 || files->may_be_zero);
    reading.watts = (double)power * (double)current * files->watts_per_unit;
    reading.has_counter = wanted & WS_READ_COUNTER && files->counter.text[0] &&
                          ws_sysfs_number(files->counter.text, &reading.microjoules, &reading);
    return reading;
}

const ws_backend ws_backend_hwmon = {
    .name = "hwmon", .may_cover_cpu = true, .search = search_chips, .read = read_files};
