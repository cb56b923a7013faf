/* libnvidia-ml.so.1. GPU n draws n + 1 times 100 W. nvmlInit reads these variables:
 *
 *   STAND_IN_GPUS         a letter for each GPU, which stands for its model
 *   STAND_IN_SWING        seconds between changes to four times that power and back; 0 for none
 *   STAND_IN_EPOCH        the monotonic time at which a low phase begins
 *   STAND_IN_STEP         seconds between updates of the readings
 *   STAND_IN_SENSOR       counter (with the power of the instant), mean (over 1 s, no counter),
 *                         or mean+instant (the latter as a field value)
 *   STAND_IN_POWER_SCALE  makes the power disagree with the counter
 *   STAND_IN_FAULT        no-driver or hang-at-init; or for GPU 0: forbidden, unsupported, lost,
 *                         hang, reset or frozen
 *   STAND_IN_FAULT_AT, STAND_IN_FAULT_FOR   seconds after nvmlInit, and how long it lasts
 */
#include "stand_in.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { INVALID = 2, UNSUPPORTED = 3, FORBIDDEN = 4, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15 };
enum { INSTANCE = 100, VOLTA = 5, HOPPER = 9, INSTANT_POWER = 186 };

typedef struct settings {
    char gpus[32];
    char sensor[32];
    char fault[32];
    double swing, epoch, step, power_scale, fault_from, fault_until;
} settings;

static settings current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int users;

static settings settings_now(void) {
    pthread_mutex_lock(&lock);
    settings copy = current;
    pthread_mutex_unlock(&lock);
    return copy;
}

static double number(const char *variable, const char *otherwise) {
    return strtod(stand_in_text(variable, otherwise), NULL);
}

static bool is_now(const settings *set, const char *fault) {
    double now = stand_in_now();
    return strcmp(set->fault, fault) == 0 && now >= set->fault_from && now < set->fault_until;
}

static void hang_during(const settings *set, const char *fault) {
    while (is_now(set, fault))
        usleep(20000);
}

/* A handle is the GPU's index plus 1. */
static unsigned index_of(const void *device) { return (unsigned)(uintptr_t)device - 1; }

static double watts_at(const settings *set, double time) {
    return set->swing > 0 && fmod(floor((time - set->epoch) / set->swing), 2) != 0 ? 400 : 100;
}

static double joules_at(const settings *set, double time) {
    double since = time - set->epoch;
    if (set->swing == 0)
        return 100 * since;
    double cycles = floor(since / (2 * set->swing));
    double high = cycles * set->swing + fmax(0, since - (2 * cycles + 1) * set->swing);
    return 100 * since + 300 * high;
}

static double last_update(const settings *set, double time) {
    return floor(time / set->step) * set->step;
}

static int fault_of(const settings *set, const void *device) {
    if (index_of(device) != 0)
        return 0;
    hang_during(set, "hang");
    return is_now(set, "lost") ? LOST : is_now(set, "unsupported") ? UNSUPPORTED : 0;
}

static unsigned milliwatts_of(const settings *set, const void *device, bool mean) {
    double time = last_update(set, stand_in_now());
    double watts = mean ? joules_at(set, time) - joules_at(set, time - 1) : watts_at(set, time);
    return (unsigned)lround(watts * (index_of(device) + 1) * set->power_scale * 1e3);
}

int stand_in_nvml_users(void) { return users; }

EXPORTED int nvmlInit_v2(void) {
    settings set = {.swing = number("STAND_IN_SWING", "0"),
                    .epoch = number("STAND_IN_EPOCH", "0"),
                    .step = number("STAND_IN_STEP", "0.1"),
                    .power_scale = number("STAND_IN_POWER_SCALE", "1"),
                    .fault_from = stand_in_now() + number("STAND_IN_FAULT_AT", "0")};
    set.fault_until = set.fault_from + number("STAND_IN_FAULT_FOR", "1e9");
    snprintf(set.gpus, sizeof set.gpus, "%s", stand_in_text("STAND_IN_GPUS", "A"));
    snprintf(set.sensor, sizeof set.sensor, "%s", stand_in_text("STAND_IN_SENSOR", "counter"));
    snprintf(set.fault, sizeof set.fault, "%s", stand_in_text("STAND_IN_FAULT", ""));
    pthread_mutex_lock(&lock);
    current = set;
    pthread_mutex_unlock(&lock);
    hang_during(&set, "hang-at-init");
    if (is_now(&set, "no-driver"))
        return NO_DRIVER;
    users++;
    return 0;
}

EXPORTED int nvmlShutdown(void) {
    users--;
    return 0;
}

EXPORTED int nvmlDeviceGetCount_v2(unsigned *count) {
    settings set = settings_now();
    *count = (unsigned)strlen(set.gpus);
    return 0;
}

EXPORTED int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    settings set = settings_now();
    *device = (void *)(uintptr_t)(index + 1);
    if (index >= strlen(set.gpus))
        return INVALID;
    return index == 0 && is_now(&set, "forbidden") ? FORBIDDEN : 0;
}

EXPORTED int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts) {
    settings set = settings_now();
    int fault = fault_of(&set, device);
    *milliwatts = milliwatts_of(&set, device, strstr(set.sensor, "mean"));
    return fault;
}

#ifndef FEWEST_SYMBOLS
EXPORTED int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *millijoules) {
    settings set = settings_now();
    int fault = fault_of(&set, device);
    bool first = index_of(device) == 0;
    double time = first && is_now(&set, "frozen") ? set.fault_from : stand_in_now();
    double zero = first && is_now(&set, "reset") ? joules_at(&set, set.fault_from) : -1e6;
    double joules = fmax(0, joules_at(&set, last_update(&set, time)) - zero);
    *millijoules = (unsigned long long)(joules * (index_of(device) + 1) * 1e3);
    return fault ? fault : strstr(set.sensor, "counter") ? 0 : UNSUPPORTED;
}

typedef struct field_value {
    unsigned id, scope;
    long long timestamp, latency;
    unsigned type, result, value;
} field_value;

EXPORTED int nvmlDeviceGetFieldValues(void *device, int count, field_value *fields) {
    settings set = settings_now();
    for (field_value *field = fields; field < fields + count; field++) {
        field->result =
            field->id == INSTANT_POWER && strstr(set.sensor, "instant") ? 0 : UNSUPPORTED;
        field->type = 1;
        field->value = milliwatts_of(&set, device, false);
    }
    return 0;
}

EXPORTED int nvmlDeviceGetUUID(void *device, char *text, unsigned size) {
    snprintf(text, size, "GPU-a%x000000-0000-0000-0000-0000000000ff", index_of(device));
    return 0;
}

/* The MIG instance "MIG-n" is on GPU n. */
EXPORTED int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
    if (strncmp(uuid, "MIG-", 4) != 0)
        return NOT_FOUND;
    *device = (void *)(uintptr_t)(INSTANCE + strtoul(uuid + 4, NULL, 10) + 1);
    return 0;
}

EXPORTED int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void *instance, void **device) {
    *device = (void *)((uintptr_t)instance - INSTANCE);
    return 0;
}

EXPORTED int nvmlDeviceGetName(void *device, char *text, unsigned size) {
    settings set = settings_now();
    snprintf(text, size, "Stand-in %c", set.gpus[index_of(device)]);
    return 0;
}

EXPORTED int nvmlDeviceGetArchitecture(void *device, unsigned *architecture) {
    settings set = settings_now();
    *architecture = strstr(set.sensor, "mean") ? HOPPER : VOLTA;
    return device ? 0 : INVALID;
}

EXPORTED int nvmlDeviceGetEnforcedPowerLimit(void *device, unsigned *milliwatts) {
    *milliwatts = 450000 * (index_of(device) + 1);
    return 0;
}

EXPORTED int nvmlDeviceGetPowerManagementLimitConstraints(void *device, unsigned *least,
                                                          unsigned *most) {
    *least = 100000;
    *most = 500000 * (index_of(device) + 1);
    return 0;
}
#endif
