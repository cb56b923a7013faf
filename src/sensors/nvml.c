/* NVIDIA GPUs: the energy counter where there is one, and the power. */
#include "sensors/nvml_cards.h"

#include "support/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where the power comes from. */
typedef enum power_source {
    POWER_USAGE,
    INSTANT_FIELD, /* reading it lowers the counter, so it is only for cards that have none */
    MODULE_FIELD
} power_source;

typedef struct gpu {
    const ws_nvml *nvml;
    ws_nvml_device device;
    bool identified;
    bool has_counter; /* it has answered */
    power_source source;
} gpu;

static ws_nvml_result read_field(const gpu *self, unsigned id, unsigned scope, unsigned *value) {
    ws_nvml_field_value field = {.id = id, .scope = scope, .result = WS_NVML_ERROR_NOT_SUPPORTED};
    ws_nvml_result result = WS_NVML(self->nvml, fields, self->device, 1, &field);
    if (result || field.result)
        return result ? result : field.result;
    *value = field.value.as_unsigned;
    return field.type == WS_NVML_VALUE_TYPE_UNSIGNED_INT ? WS_NVML_SUCCESS
                                                         : WS_NVML_ERROR_NOT_SUPPORTED;
}

static bool has_field(const gpu *self, unsigned id) {
    return read_field(self, id, WS_NVML_POWER_SCOPE_GPU, &(unsigned){0}) == WS_NVML_SUCCESS;
}

static bool counter_answers(const gpu *self) {
    return self->has_counter ||
           !WS_NVML(self->nvml, energy, self->device, &(unsigned long long){0});
}

/* On a GH200 the counter covers the whole module, and the usual power only the GPU. Later modules
 * have two GPUs, and what their counters cover is not known, so they are read as plain GPUs. */
static bool is_gh200(const gpu *self, const char *model, unsigned architecture) {
    if (architecture > WS_NVML_DEVICE_ARCH_HOPPER && architecture != UINT_MAX)
        return false;
    const unsigned id = WS_NVML_FI_DEV_POWER_AVERAGE;
    unsigned module = 0;
    unsigned alone = 0;
    bool has_module = !read_field(self, id, WS_NVML_POWER_SCOPE_MODULE, &module) && module > 0;
    if (strstr(model, "GH200"))
        return has_module || counter_answers(self);
    /* Some refuse the GPU's own scope. A driver that ignores scopes gives the same power twice. */
    return has_module &&
           (read_field(self, id, WS_NVML_POWER_SCOPE_GPU, &alone) || module > 1.05 * alone);
}

/* From Ampere on, but for the cards with a GA100 chip, the usual power is a 1 s mean. */
static bool power_is_mean(const gpu *self, const char *model, unsigned architecture) {
    if (architecture == UINT_MAX)
        return has_field(self, WS_NVML_FI_DEV_POWER_AVERAGE);
    bool ga100 = !strstr(model, "RTX") &&
                 (strstr(model, "A100") || strstr(model, "A800") || strstr(model, "A30"));
    return architecture > WS_NVML_DEVICE_ARCH_AMPERE ||
           (architecture == WS_NVML_DEVICE_ARCH_AMPERE && !ga100);
}

static void identify(gpu *self, ws_sensor *sensor) {
    const ws_nvml *nvml = self->nvml;
    unsigned unused = 0;
    unsigned value = 0;
    unsigned architecture = 0;
    if (WS_NVML(nvml, name, self->device, sensor->model, sizeof sensor->model))
        sensor->model[0] = 0;
    if (WS_NVML(nvml, limit_range, self->device, &unused, &value) == WS_NVML_SUCCESS)
        sensor->max_limit_watts = value / 1e3;
    if (WS_NVML(nvml, mig_mode, self->device, &value, &unused) == WS_NVML_SUCCESS)
        sensor->is_split |= value == WS_NVML_DEVICE_MIG_ENABLE;
    if (WS_NVML(nvml, architecture, self->device, &architecture))
        architecture = UINT_MAX;
    sensor->is_module = is_gh200(self, sensor->model, architecture);
    if (sensor->is_module) {
        self->source = MODULE_FIELD;
        sensor->window = WS_SECOND;
    } else if (power_is_mean(self, sensor->model, architecture)) {
        sensor->window = WS_SECOND;
        if (!counter_answers(self) && has_field(self, WS_NVML_FI_DEV_POWER_INSTANT)) {
            self->source = INSTANT_FIELD;
            sensor->window = 0;
        }
    }
    self->identified = true;
}

static void describe_gpu(void *state, ws_sensor *sensor) {
    gpu *self = state;
    unsigned milliwatts = 0;
    if (!self->identified)
        identify(self, sensor);
    else if (sensor->mode == INSTANT_FIELD && self->source != INSTANT_FIELD)
        sensor->window = WS_SECOND;
    sensor->mode = self->source;
    if (WS_NVML(self->nvml, enforced_limit, self->device, &milliwatts) == WS_NVML_SUCCESS ||
        WS_NVML(self->nvml, set_limit, self->device, &milliwatts) == WS_NVML_SUCCESS)
        sensor->limit_watts = milliwatts / 1e3;
}

static void adopt_gpu(void *state, const ws_sensor_details *details) {
    gpu *self = state;
    self->identified = true;
    self->source = details->mode;
}

static ws_nvml_result read_power(const gpu *self, unsigned *milliwatts) {
    if (self->source == MODULE_FIELD)
        return read_field(self, WS_NVML_FI_DEV_POWER_AVERAGE, WS_NVML_POWER_SCOPE_MODULE,
                          milliwatts);
    if (self->source == INSTANT_FIELD &&
        !read_field(self, WS_NVML_FI_DEV_POWER_INSTANT, WS_NVML_POWER_SCOPE_GPU, milliwatts))
        return WS_NVML_SUCCESS;
    return WS_NVML(self->nvml, power, self->device, milliwatts);
}

static ws_reading read_gpu(void *state, unsigned wanted) {
    gpu *self = state;
    unsigned milliwatts = 0;
    unsigned long long millijoules = 0;
    ws_nvml_result power = WS_NVML_ERROR_NOT_SUPPORTED;
    ws_nvml_result energy = WS_NVML_ERROR_NOT_SUPPORTED;
    if (wanted & WS_READ_POWER)
        power = read_power(self, &milliwatts);
    if (wanted & WS_READ_COUNTER)
        energy = WS_NVML(self->nvml, energy, self->device, &millijoules);
    if (energy == WS_NVML_SUCCESS) {
        self->has_counter = true;
        if (self->source == INSTANT_FIELD) /* the counter had only failed for a moment */
            self->source = POWER_USAGE;
    }
    ws_nvml_result failure = power == WS_NVML_ERROR_NOT_SUPPORTED ? energy : power;
    return (ws_reading){
        .has_counter = energy == WS_NVML_SUCCESS,
        .has_power = power == WS_NVML_SUCCESS && milliwatts > 0,
        .microjoules = millijoules * 1000,
        .watts = milliwatts / 1e3,
        .failure = failure ? ws_nvml_explain(failure) : "it reads 0 W",
    };
}

/* NVML 13 deprecates the first call for the second. */
static bool read_temperature(const gpu *self, unsigned *celsius) {
    if (self->nvml->temperature)
        return !self->nvml->temperature(self->device, WS_NVML_TEMPERATURE_GPU, celsius);
    ws_nvml_temperature asked = {WS_NVML_DEGREES_VERSION, WS_NVML_TEMPERATURE_GPU};
    bool known = !WS_NVML(self->nvml, newer_temperature, self->device, &asked);
    *celsius = (unsigned)WS_MAX(asked.celsius, 0);
    return known;
}

static void read_gpu_gauges(void *state, ws_gauge_record *gauges) {
    const gpu *self = state;
    ws_nvml_utilization percent = {0};
    ws_nvml_memory bytes = {0};
    unsigned value = 0;
    unsigned long long reasons = 0;
    if (!WS_NVML(self->nvml, utilization, self->device, &percent) && percent.gpu <= 100)
        ws_gauge_set(gauges, WS_GAUGE_UTILIZATION, 10 * (uint64_t)percent.gpu);
    if (!WS_NVML(self->nvml, memory, self->device, &bytes))
        ws_gauge_set(gauges, WS_GAUGE_MEMORY, bytes.used);
    if (!WS_NVML(self->nvml, clock, self->device, WS_NVML_CLOCK_SM, &value))
        ws_gauge_set(gauges, WS_GAUGE_CLOCK, value);
    if (read_temperature(self, &value))
        ws_gauge_set(gauges, WS_GAUGE_TEMPERATURE, value);
    if (!WS_NVML(self->nvml, throttle_reasons, self->device, &reasons))
        ws_gauge_set(gauges, WS_GAUGE_THROTTLE, reasons);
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
    ws_sensor sensor = {.kind = WS_CHANNEL_GPU, .is_split = card->split};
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
                                    .adopt = adopt_gpu,
                                    .read_gauges = read_gpu_gauges,
                                    .close = close_nvml};
