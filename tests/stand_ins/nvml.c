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
 *                         hang, reset, frozen or zero (its power reads 0 W)
 *   STAND_IN_FAULT_AT, STAND_IN_FAULT_FOR   seconds after nvmlInit, and how long it lasts
 *   STAND_IN_LOSS         seconds of energy that the counter loses whenever it, or the instant
 *                         power field, is read
 *   STAND_IN_CALL         seconds that every call takes, under one lock
 *   STAND_IN_GRACE        watts of a Grace CPU. The GPU is then a GH200: its counter and its fields
 *                         of scope 1 include them, and nvmlDeviceGetPowerUsage does not
 *   STAND_IN_MIG          1 if the GPUs are split by MIG
 *   STAND_IN_UTILIZATION, STAND_IN_THROTTLE   percent, and NVML's bits. GPU n also has n + 1 GiB in
 *                         use, a clock of 1400 + n MHz and a temperature of 60 + n degrees
 *   STAND_IN_STATE        a file that holds a `driver`. Processes that name the same file share the
 *                         losses, the lock and the counts
 */
#include "stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INVALID = 2, UNSUPPORTED = 3, FORBIDDEN = 4, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15 };
enum { INSTANCE = 100, VOLTA = 5, HOPPER = 9, MEAN_POWER = 185, INSTANT_POWER = 186 };
enum { MOST_GPUS = 32 };

typedef struct settings {
    char gpus[MOST_GPUS];
    char sensor[32];
    char fault[32];
    double swing, epoch, step, power_scale, fault_from, fault_until;
    double loss, call, grace, mig, utilization, throttle;
} settings;

/* tests/python/stand_ins.py reads the fields before `lock`. */
typedef struct driver {
    uint64_t calls;
    double busy_seconds;
    struct {
        uint64_t counter_reads;
        uint64_t last_reader; /* a pid */
        double lost_joules;   /* that the counter shows */
        double losing_joules; /* that it will show from its next update */
        double updated_at;
    } gpus[MOST_GPUS];
    pthread_mutex_t lock;
    bool ready;
} driver;

static driver own_driver = {.lock = PTHREAD_MUTEX_INITIALIZER};
static _Atomic(driver *) shared = &own_driver;

static settings current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int users;

static settings settings_now(void) {
    pthread_mutex_lock(&lock);
    settings copy = current;
    pthread_mutex_unlock(&lock);
    return copy;
}

static void share_driver(const char *path) {
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || flock(file, LOCK_EX) || ftruncate(file, sizeof(driver)))
        abort();
    driver *mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (!mapped->ready) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        mapped->ready = pthread_mutex_init(&mapped->lock, &kind) == 0;
    }
    flock(file, LOCK_UN);
    close(file);
    shared = mapped;
}

static driver *lock_driver(void) {
    driver *state = shared;
    if (pthread_mutex_lock(&state->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&state->lock);
    return state;
}

/* Every call begins here. */
static settings enter(void) {
    settings set = settings_now();
    driver *state = lock_driver();
    state->calls++;
    if (set.call > 0) {
        double began = stand_in_now();
        usleep((useconds_t)(set.call * 1e6));
        state->busy_seconds += stand_in_now() - began;
    }
    pthread_mutex_unlock(&state->lock);
    return set;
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
    set.loss = number("STAND_IN_LOSS", "0");
    set.call = number("STAND_IN_CALL", "0");
    set.grace = number("STAND_IN_GRACE", "0");
    set.mig = number("STAND_IN_MIG", "0");
    set.utilization = number("STAND_IN_UTILIZATION", "80");
    set.throttle = number("STAND_IN_THROTTLE", "0");
    set.fault_until = set.fault_from + number("STAND_IN_FAULT_FOR", "1e9");
    snprintf(set.gpus, sizeof set.gpus, "%s", stand_in_text("STAND_IN_GPUS", "A"));
    snprintf(set.sensor, sizeof set.sensor, "%s", stand_in_text("STAND_IN_SENSOR", "counter"));
    snprintf(set.fault, sizeof set.fault, "%s", stand_in_text("STAND_IN_FAULT", ""));
    pthread_mutex_lock(&lock);
    current = set;
    const char *state = getenv("STAND_IN_STATE");
    if (state && shared == &own_driver)
        share_driver(state);
    pthread_mutex_unlock(&lock);
    enter();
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
    settings set = enter();
    *count = (unsigned)strlen(set.gpus);
    return 0;
}

EXPORTED int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    settings set = enter();
    *device = (void *)(uintptr_t)(index + 1);
    if (index >= strlen(set.gpus))
        return INVALID;
    return index == 0 && is_now(&set, "forbidden") ? FORBIDDEN : 0;
}

EXPORTED int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts) {
    settings set = enter();
    int fault = fault_of(&set, device);
    *milliwatts = milliwatts_of(&set, device, strstr(set.sensor, "mean"));
    if (index_of(device) == 0 && is_now(&set, "zero"))
        *milliwatts = 0;
    return fault;
}

#ifndef FEWEST_SYMBOLS
/* Takes one read's loss, and returns the joules that the counter has lost up to its last update. */
static double disturb(const settings *set, const void *device) {
    unsigned index = index_of(device);
    driver *state = lock_driver();
    double now = stand_in_now();
    double watts = watts_at(set, now) * (index + 1) + set->grace;
    if (last_update(set, now) > state->gpus[index].updated_at) {
        state->gpus[index].lost_joules += state->gpus[index].losing_joules;
        state->gpus[index].losing_joules = 0;
        state->gpus[index].updated_at = last_update(set, now);
    }
    state->gpus[index].losing_joules =
        fmin(state->gpus[index].losing_joules + watts * set->loss, 0.95 * watts * set->step);
    state->gpus[index].counter_reads++;
    state->gpus[index].last_reader = state == &own_driver ? 0 : (uint64_t)getpid();
    double lost = state->gpus[index].lost_joules;
    pthread_mutex_unlock(&state->lock);
    return lost;
}

EXPORTED int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *millijoules) {
    settings set = enter();
    int fault = fault_of(&set, device);
    bool first = index_of(device) == 0;
    double time = first && is_now(&set, "frozen") ? set.fault_from : stand_in_now();
    double zero = first && is_now(&set, "reset") ? joules_at(&set, set.fault_from) : -1e6;
    double joules = fmax(0, joules_at(&set, last_update(&set, time)) - zero);
    joules = joules * (index_of(device) + 1) + set.grace * last_update(&set, time);
    *millijoules = (unsigned long long)(fmax(0, joules - disturb(&set, device)) * 1e3);
    return fault ? fault : strstr(set.sensor, "counter") ? 0 : UNSUPPORTED;
}

typedef struct field_value {
    unsigned id, scope;
    long long timestamp, latency;
    unsigned type, result, value;
} field_value;

EXPORTED int nvmlDeviceGetFieldValues(void *device, int count, field_value *fields) {
    settings set = enter();
    for (field_value *field = fields; field < fields + count; field++) {
        bool mean = field->id == MEAN_POWER;
        bool instant = field->id == INSTANT_POWER;
        bool of_module = field->scope == 1 && set.grace > 0 && (mean || instant);
        bool of_gpu =
            field->scope == 0 && (mean || instant) && strstr(set.sensor, mean ? "mean" : "instant");
        field->result = of_module || of_gpu ? 0 : UNSUPPORTED;
        field->type = 1;
        field->value = milliwatts_of(&set, device, mean) + (unsigned)(of_module * set.grace * 1e3);
        if (instant && !field->result)
            disturb(&set, device);
    }
    return 0;
}

EXPORTED int nvmlDeviceGetUUID(void *device, char *text, unsigned size) {
    enter();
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
    settings set = enter();
    snprintf(text, size, "Stand-in %c", set.gpus[index_of(device)]);
    return 0;
}

EXPORTED int nvmlDeviceGetArchitecture(void *device, unsigned *architecture) {
    settings set = enter();
    *architecture = strstr(set.sensor, "mean") || set.grace > 0 ? HOPPER : VOLTA;
    return device ? 0 : INVALID;
}

EXPORTED int nvmlDeviceGetEnforcedPowerLimit(void *device, unsigned *milliwatts) {
    enter();
    *milliwatts = 450000 * (index_of(device) + 1);
    return 0;
}

EXPORTED int nvmlDeviceGetPowerManagementLimitConstraints(void *device, unsigned *least,
                                                          unsigned *most) {
    enter();
    *least = 100000;
    *most = 500000 * (index_of(device) + 1);
    return 0;
}

EXPORTED int nvmlDeviceGetMigMode(void *device, unsigned *mode, unsigned *pending) {
    *mode = *pending = (unsigned)enter().mig;
    return device ? 0 : INVALID;
}

EXPORTED int nvmlDeviceGetUtilizationRates(void *device, unsigned percent[2]) {
    settings set = enter();
    percent[0] = (unsigned)set.utilization;
    percent[1] = 7;
    return set.mig > 0 ? UNSUPPORTED : fault_of(&set, device);
}

EXPORTED int nvmlDeviceGetMemoryInfo(void *device, unsigned long long total_free_used[3]) {
    settings set = enter();
    total_free_used[0] = 80ULL << 30;
    total_free_used[2] = (index_of(device) + 1ULL) << 30;
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return fault_of(&set, device);
}

EXPORTED int nvmlDeviceGetClockInfo(void *device, unsigned clock, unsigned *megahertz) {
    settings set = enter();
    *megahertz = clock <= 1 ? 1400 + index_of(device) : 2600;
    return fault_of(&set, device);
}

EXPORTED int nvmlDeviceGetTemperature(void *device, unsigned sensor, unsigned *celsius) {
    settings set = enter();
    *celsius = 60 + index_of(device);
    return sensor ? INVALID : fault_of(&set, device);
}

EXPORTED int nvmlDeviceGetCurrentClocksEventReasons(void *device, unsigned long long *reasons) {
    settings set = enter();
    *reasons = (unsigned long long)set.throttle;
    return fault_of(&set, device);
}
#endif
