/* The environment, copied on the caller's thread: getenv elsewhere would race with setenv. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define WS_DEFAULT_WATTS_PER_CORE 10.0

typedef struct ws_sensor_settings {
    char sysfs[PATH_MAX];
    char visible_gpus[4096]; /* CUDA_VISIBLE_DEVICES */
    bool all_gpus;           /* that variable is unset */
    bool bus_order;          /* CUDA numbers the GPUs as NVML does */
    int64_t period;
    double watts_per_core;
    uint64_t run_key;
    char mistake[320]; /* about values that were ignored, or empty */
} ws_sensor_settings;

/* `watts_per_core` may be 0, and `run_id` NULL. */
void ws_sensor_settings_read(ws_sensor_settings *settings, double watts_per_core,
                             const char *run_id);
