/* CPU packages and memory, from RAPL's zones in powercap. */
#include "sensors/sysfs.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Zones are linked side by side in class/powercap; a copy may have only the nested folders. */
static const char *const zone_patterns[] = {
    "class/powercap/intel-rapl:*",
    "class/powercap/intel-rapl:*/intel-rapl:*",
    "class/powercap/intel-rapl/intel-rapl:*",
    "class/powercap/intel-rapl/intel-rapl:*/intel-rapl:*",
    "class/powercap/intel-rapl-mmio:*",
};

enum { MOST_ZONES = 256 };

typedef struct zone_list {
    ws_sensor zones[MOST_ZONES];
    bool repeated[MOST_ZONES];     /* it reads what an earlier zone does */
    uint64_t counters[MOST_ZONES]; /* microjoules when it was found, or 0 */
    size_t count;
    char processor[32];    /* the start of its modalias, "cpu:type:x86,ven0002", or "" */
    const char *forbidden; /* the pattern of a zone that only root may read */
} zone_list;

typedef struct zone_state {
    ws_kept_file *counter;
} zone_state;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const ws_sensor *zone_called(const zone_list *list, const char *device) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->zones[i].device, device) == 0)
            return &list->zones[i];
    return NULL;
}

/* intel-rapl:1:0 is a part of intel-rapl:1, and is named for it: "dram-1" under "package-1". */
static void name_zone(const zone_list *list, const char *kernel_name, ws_sensor *zone) {
    char parent[WS_DEVICE_BYTES];
    snprintf(parent, sizeof parent, "%s", zone->device);
    char *last_colon = strrchr(parent, ':');
    const char *suffix = "";
    if (last_colon != strchr(parent, ':')) {
        *last_colon = 0;
        const ws_sensor *package = zone_called(list, parent);
        suffix = package && strchr(package->name, '-') ? strchr(package->name, '-') : "";
        if (zone->kind != WS_CHANNEL_MEMORY)
            snprintf(zone->inside, sizeof zone->inside, "%s", parent);
    }
    snprintf(zone->name, sizeof zone->name, "%s%s", kernel_name, suffix);
}

static ws_sensor describe_zone(const zone_list *list, const char *folder) {
    char name[32];
    ws_sysfs_text(folder, "name", name, sizeof name);
    bool package = starts_with(name, "package");
    bool memory = strcmp(name, "dram") == 0;
    ws_sensor zone = {
        .kind = memory                      ? WS_CHANNEL_MEMORY
                : starts_with(name, "psys") ? WS_CHANNEL_PLATFORM
                                            : WS_CHANNEL_CPU,
        .flags = package || memory ? 0 : WS_CHANNEL_UNCOUNTED,
        .range = ws_sysfs_setting(folder, "max_energy_range_uj"),
        .limit_watts = (double)ws_sysfs_setting(folder, "constraint_0_power_limit_uw") * 1e-6,
    };
    snprintf(zone.device, sizeof zone.device, "%s", strrchr(folder, '/') + 1);
    name_zone(list, name, &zone);
    return zone;
}

static bool are_dies_of_one_package(const ws_sensor *first, const ws_sensor *second) {
    const char *die = strstr(first->name, "-die-");
    return die && starts_with(first->name, "package") &&
           strncmp(first->name, second->name, (size_t)(die - first->name) + strlen("-die-")) == 0;
}

/* Intel's dies have a meter each. AMD and Hygon have one for the package, but some kernels of 2024
 * list it once for each die (CCD). Where a container's sysfs does not name the vendor, the counters
 * tell: two meters do not stay within a moment's energy of each other. */
static bool dies_share_a_meter(const zone_list *list, size_t first, size_t second) {
    if (list->processor[0])
        return strstr(list->processor, "ven0002") || strstr(list->processor, "ven0009");
    double microjoules = (double)list->counters[first];
    return fabs((double)list->counters[second] - microjoules) <= fmin(50e6, 0.01 * microjoules);
}

static bool repeats(const zone_list *list, size_t index) {
    const ws_sensor *zone = &list->zones[index];
    for (size_t i = 0; i < index; i++) {
        const ws_sensor *earlier = &list->zones[i];
        /* Some processors offer a zone again through memory-mapped registers. */
        bool mapped = strstr(zone->device, "mmio") && strcmp(earlier->name, zone->name) == 0;
        bool part_of_repeat = list->repeated[i] && strcmp(zone->inside, earlier->device) == 0;
        if (mapped || part_of_repeat ||
            (are_dies_of_one_package(earlier, zone) && dies_share_a_meter(list, i, index)))
            return true;
    }
    return false;
}

static void add_zone(ws_search *search, zone_list *list, const char *pattern, const char *folder) {
    if (list->count == MOST_ZONES || zone_called(list, strrchr(folder, '/') + 1))
        return;
    ws_sensor zone = describe_zone(list, folder);
    if (!zone.name[0])
        return;
    size_t index = list->count++;
    list->zones[index] = zone;
    /* Only where it is needed, as any reading may hang. */
    if (!list->processor[0] && strstr(zone.name, "-die-"))
        list->counters[index] = ws_sysfs_setting(folder, "energy_uj");
    list->repeated[index] = repeats(list, index);
    if (list->repeated[index])
        return;
    ws_path counter = ws_path_of("%s/energy_uj", folder);
    if (!ws_sysfs_is_forbidden(counter.text)) {
        zone_state state = {ws_kept_file_add(search, counter.text)};
        if (state.counter)
            ws_search_found(search, &zone, &state, sizeof state);
    } else if (!list->forbidden && !(zone.flags & WS_CHANNEL_UNCOUNTED)) {
        list->forbidden = pattern;
    }
}

static void search_zones(ws_search *search) {
    zone_list *list = calloc(1, sizeof *list);
    if (!list)
        return;
    ws_sysfs_text(search->settings->sysfs, "devices/system/cpu/modalias", list->processor,
                  sizeof list->processor);
    for (size_t i = 0; i < WS_COUNT(zone_patterns); i++) {
        glob_t folders = ws_sysfs_find(search, zone_patterns[i]);
        for (size_t j = 0; j < folders.gl_pathc; j++)
            add_zone(search, list, zone_patterns[i], folders.gl_pathv[j]);
        globfree(&folders);
    }
    if (list->forbidden)
        ws_sysfs_tell_forbidden(search, "RAPL's counters for the CPU and memory",
                                ws_path_of("%s/energy_uj", list->forbidden).text);
    if (list->count == 0)
        ws_search_absent(search,
                         "No RAPL zones in %s/class/powercap. Virtual machines and WSL have none. "
                         "On an x86 host, load the module intel_rapl_msr; in a container, mount "
                         "the host's /sys and name it in WATTSPAN_SYSFS",
                         search->settings->sysfs);
    free(list);
}

static ws_reading read_zone(void *state, unsigned wanted) {
    (void)wanted;
    ws_reading reading = {0};
    reading.has_counter =
        ws_kept_file_number(((zone_state *)state)->counter, &reading.microjoules, &reading);
    return reading;
}

const ws_backend ws_backend_rapl = {.name = "rapl",
                                    .may_cover_cpu = true,
                                    .search = search_zones,
                                    .read = read_zone,
                                    .close = ws_kept_files_close};
