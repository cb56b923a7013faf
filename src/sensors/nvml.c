/* NVIDIA GPUs: the energy counter where there is one, and the power. */
#include "sensors/nvml_cards.h"

#include "support/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct gpu {
    const ws_nvml *nvml;
    ws_nvml_device device;
    bool identified;
    bool use_instant_power;
} gpu;

static bool read_field(const gpu *self, unsigned id, unsigned *value) {
    ws_nvml_field_value field = {.id = id, .result = WS_NVML_ERROR_NOT_SUPPORTED};
    if (WS_NVML(self->nvml, fields, self->device, 1, &field) || field.result ||
        field.type != WS_NVML_VALUE_TYPE_UNSIGNED_INT)
        return false;
    *value = field.value.as_unsigned;
    return true;
}

/* From Ampere on, but for the cards with a GA100 chip, the usual power is a 1 s mean. */
static bool power_is_mean(const gpu *self, const char *model) {
    unsigned value = 0;
    if (WS_NVML(self->nvml, architecture, self->device, &value))
        return read_field(self, WS_NVML_FI_DEV_POWER_AVERAGE, &value);
    bool ga100 = !strstr(model, "RTX") &&
                 (strstr(model, "A100") || strstr(model, "A800") || strstr(model, "A30"));
    return value > WS_NVML_DEVICE_ARCH_AMPERE || (value == WS_NVML_DEVICE_ARCH_AMPERE && !ga100);
}

static void identify(gpu *self, ws_sensor *sensor) {
    unsigned least = 0;
    unsigned milliwatts = 0;
    unsigned long long millijoules = 0;
    if (WS_NVML(self->nvml, name, self->device, sensor->model, sizeof sensor->model))
        sensor->model[0] = 0;
    if (WS_NVML(self->nvml, limit_range, self->device, &least, &milliwatts) == WS_NVML_SUCCESS)
        sensor->max_limit_watts = milliwatts / 1e3;
    if (power_is_mean(self, sensor->model)) {
        self->use_instant_power = WS_NVML(self->nvml, energy, self->device, &millijoules) &&
                                  read_field(self, WS_NVML_FI_DEV_POWER_INSTANT, &milliwatts);
        sensor->window = self->use_instant_power ? 0 : WS_SECOND;
    }
    self->identified = true;
}

static void describe_gpu(void *state, ws_sensor *sensor) {
    gpu *self = state;
    unsigned milliwatts = 0;
    if (!self->identified)
        identify(self, sensor);
    if (WS_NVML(self->nvml, enforced_limit, self->device, &milliwatts) == WS_NVML_SUCCESS ||
        WS_NVML(self->nvml, set_limit, self->device, &milliwatts) == WS_NVML_SUCCESS)
        sensor->limit_watts = milliwatts / 1e3;
}

static ws_nvml_result read_power(const gpu *self, unsigned *milliwatts) {
    return self->use_instant_power && read_field(self, WS_NVML_FI_DEV_POWER_INSTANT, milliwatts)
               ? WS_NVML_SUCCESS
               : WS_NVML(self->nvml, power, self->device, milliwatts);
}

static ws_reading read_gpu(void *state, unsigned wanted) {
    const gpu *self = state;
    unsigned milliwatts = 0;
    unsigned long long millijoules = 0;
    ws_nvml_result power = WS_NVML_ERROR_NOT_SUPPORTED;
    ws_nvml_result energy = WS_NVML_ERROR_NOT_SUPPORTED;
    if (wanted & WS_READ_POWER)
        power = read_power(self, &milliwatts);
    if (wanted & WS_READ_COUNTER)
        energy = WS_NVML(self->nvml, energy, self->device, &millijoules);
    ws_nvml_result failure = power == WS_NVML_ERROR_NOT_SUPPORTED ? energy : power;
    return (ws_reading){
        .has_counter = energy == WS_NVML_SUCCESS,
        .has_power = power == WS_NVML_SUCCESS && milliwatts > 0,
        .microjoules = millijoules * 1000,
        .watts = milliwatts / 1e3,
        .failure = failure ? ws_nvml_explain(failure) : "it reads 0 W",
        .hopeless = failure == WS_NVML_ERROR_NOT_SUPPORTED ||
                    failure == WS_NVML_ERROR_NO_PERMISSION || failure == WS_NVML_ERROR_GPU_IS_LOST,
    };
}

static bool start_nvml(ws_search *search, ws_nvml *nvml) {
    if (!ws_nvml_load(nvml)) {
        if (access("/dev/nvidiactl", F_OK) == 0)
            ws_search_problem(search, "export NVIDIA_DRIVER_CAPABILITIES=compute,utility",
                              "There is an NVIDIA GPU but no libnvidia-ml.so.1, so its energy is "
                              "missing. A container gets that library by a setting at its start");
        else
            ws_search_absent(search, "No NVIDIA driver: libnvidia-ml.so.1 cannot be loaded");
        return false;
    }
    ws_nvml_result result = nvml->init();
    if (result)
        ws_search_problem(search,
                          result == WS_NVML_ERROR_DRIVER_NOT_LOADED ? "sudo modprobe nvidia"
                          : result == WS_NVML_ERROR_NO_PERMISSION
                              ? "sudo chmod a+rw /dev/nvidiactl /dev/nvidia[0-9]*"
                              : "",
                          "NVML did not start, so GPU energy is missing: %s",
                          ws_nvml_explain(result));
    return result == WS_NVML_SUCCESS;
}

static void add_card(ws_search *search, const ws_nvml *nvml, const ws_nvml_card *card) {
    ws_sensor sensor = {.kind = WS_CHANNEL_GPU};
    snprintf(sensor.name, sizeof sensor.name, "gpu%u", card->index);
    snprintf(sensor.device, sizeof sensor.device, "%s", card->uuid);
    if (card->reached)
        ws_search_problem(search, "", "%s cannot be read, so its energy is missing: %s",
                          sensor.name, ws_nvml_explain(card->reached));
    else
        ws_search_found(search, &sensor, &(gpu){.nvml = nvml, .device = card->device}, sizeof(gpu));
}

static void search_gpus(ws_search *search) {
    if (!search->settings->all_gpus && !search->settings->visible_gpus[0]) {
        ws_search_absent(search, "CUDA_VISIBLE_DEVICES is empty, which hides every NVIDIA GPU");
        return;
    }
    ws_nvml *nvml = calloc(1, sizeof *nvml);
    if (!nvml || !start_nvml(search, nvml)) {
        free(nvml);
        return;
    }
    search->shared = nvml;
    ws_nvml_cards cards;
    ws_nvml_cards_find(nvml, search, &cards);
    for (size_t i = 0; i < cards.count; i++)
        if (cards.items[i].visible)
            add_card(search, nvml, &cards.items[i]);
}

/* Exactly one shutdown for each init: other libraries share NVML's count of users. */
static void close_nvml(void *shared) {
    ws_nvml *nvml = shared;
    if (nvml->shutdown)
        nvml->shutdown();
    free(nvml);
}

const ws_backend ws_backend_nvml = {.name = "nvml",
                                    .search = search_gpus,
                                    .read = read_gpu,
                                    .describe = describe_gpu,
                                    .close = close_nvml};
