/* The part of NVML that we call. A test checks it against NVIDIA's nvml.h. */
#pragma once

#include "support/buffer.h"

#ifndef WS_VENDOR_TYPES /* that test gives NVIDIA's own */
typedef struct nvmlDevice_st *ws_nvml_device;
typedef unsigned ws_nvml_result;
typedef struct ws_nvml_field ws_nvml_field_value;
typedef struct ws_nvml_percentages ws_nvml_utilization;
typedef struct ws_nvml_bytes ws_nvml_memory;
typedef struct ws_nvml_degrees ws_nvml_temperature;
typedef unsigned ws_nvml_clock_type;
typedef unsigned ws_nvml_temperature_sensor;
#endif

enum {
    WS_NVML_SUCCESS = 0,
    WS_NVML_ERROR_NOT_SUPPORTED = 3,
    WS_NVML_ERROR_NO_PERMISSION = 4,
    WS_NVML_ERROR_DRIVER_NOT_LOADED = 9,
    WS_NVML_ERROR_GPU_IS_LOST = 15,
    WS_NVML_ERROR_OPERATING_SYSTEM = 17,
    WS_NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18,
    WS_NVML_DEVICE_ARCH_AMPERE = 7,
    WS_NVML_DEVICE_ARCH_HOPPER = 9,
    WS_NVML_DEVICE_MIG_ENABLE = 1,
    WS_NVML_POWER_SCOPE_GPU = 0,
    WS_NVML_POWER_SCOPE_MODULE = 1,
    WS_NVML_CLOCK_SM = 1,
    WS_NVML_TEMPERATURE_GPU = 0,
    WS_NVML_FI_DEV_POWER_AVERAGE = 185,
    WS_NVML_FI_DEV_POWER_INSTANT = 186,
    WS_NVML_VALUE_TYPE_UNSIGNED_INT = 1,
    WS_NVML_DEVICE_UUID_V2_BUFFER_SIZE = 96
};

struct ws_nvml_field {
    unsigned id;
    unsigned scope;
    long long timestamp;
    long long latency;
    unsigned type;
    unsigned result;
    union {
        unsigned as_unsigned;
        double widest;
    } value;
};

struct ws_nvml_percentages {
    unsigned gpu;
    unsigned memory;
};

struct ws_nvml_bytes {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
};

struct ws_nvml_degrees {
    unsigned version;
    unsigned sensor;
    int celsius;
};

#define WS_NVML_DEGREES_VERSION ((unsigned)sizeof(struct ws_nvml_degrees) | 1U << 24)

/* Our name, NVIDIA's, its older one, and the parameters. */
#define WS_NVML_FUNCTIONS(F) \
    F(init, nvmlInit_v2, "nvmlInit", void) \
    F(shutdown, nvmlShutdown, NULL, void) \
    F(count, nvmlDeviceGetCount_v2, "nvmlDeviceGetCount", unsigned *) \
    F(by_index, nvmlDeviceGetHandleByIndex_v2, "nvmlDeviceGetHandleByIndex", unsigned, \
      ws_nvml_device *) \
    F(by_uuid, nvmlDeviceGetHandleByUUID, NULL, const char *, ws_nvml_device *) \
    F(mig_parent, nvmlDeviceGetDeviceHandleFromMigDeviceHandle, NULL, ws_nvml_device, \
      ws_nvml_device *) \
    F(uuid, nvmlDeviceGetUUID, NULL, ws_nvml_device, char *, unsigned) \
    F(name, nvmlDeviceGetName, NULL, ws_nvml_device, char *, unsigned) \
    F(architecture, nvmlDeviceGetArchitecture, NULL, ws_nvml_device, unsigned *) \
    F(energy, nvmlDeviceGetTotalEnergyConsumption, NULL, ws_nvml_device, unsigned long long *) \
    F(power, nvmlDeviceGetPowerUsage, NULL, ws_nvml_device, unsigned *) \
    F(fields, nvmlDeviceGetFieldValues, NULL, ws_nvml_device, int, ws_nvml_field_value *) \
    F(enforced_limit, nvmlDeviceGetEnforcedPowerLimit, NULL, ws_nvml_device, unsigned *) \
    F(set_limit, nvmlDeviceGetPowerManagementLimit, NULL, ws_nvml_device, unsigned *) \
    F(limit_range, nvmlDeviceGetPowerManagementLimitConstraints, NULL, ws_nvml_device, unsigned *, \
      unsigned *) \
    F(mig_mode, nvmlDeviceGetMigMode, NULL, ws_nvml_device, unsigned *, unsigned *) \
    F(utilization, nvmlDeviceGetUtilizationRates, NULL, ws_nvml_device, ws_nvml_utilization *) \
    F(memory, nvmlDeviceGetMemoryInfo, NULL, ws_nvml_device, ws_nvml_memory *) \
    F(clock, nvmlDeviceGetClockInfo, NULL, ws_nvml_device, ws_nvml_clock_type, unsigned *) \
    F(temperature, nvmlDeviceGetTemperature, NULL, ws_nvml_device, ws_nvml_temperature_sensor, \
      unsigned *) \
    F(newer_temperature, nvmlDeviceGetTemperatureV, NULL, ws_nvml_device, ws_nvml_temperature *) \
    F(throttle_reasons, nvmlDeviceGetCurrentClocksEventReasons, \
      "nvmlDeviceGetCurrentClocksThrottleReasons", ws_nvml_device, unsigned long long *)

/* Any function but `init`, `count` and `by_index` may be NULL: call them through WS_NVML. */
typedef struct ws_nvml {
#define WS_NVML_MEMBER(member, symbol, older, ...) ws_nvml_result (*(member))(__VA_ARGS__);
    WS_NVML_FUNCTIONS(WS_NVML_MEMBER)
#undef WS_NVML_MEMBER
} ws_nvml;

#define WS_NVML(nvml, function, ...) \
    ((nvml)->function ? (nvml)->function(__VA_ARGS__) : (ws_nvml_result)WS_NVML_ERROR_NOT_SUPPORTED)

/* False if there is no such library. It is never unloaded. */
bool ws_nvml_load(ws_nvml *nvml);

const char *ws_nvml_explain(ws_nvml_result result);
