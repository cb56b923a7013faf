#include "sensors/backend.h"

#include <string.h>

const ws_backend *const ws_backends[WS_BACKEND_COUNT] = {&ws_backend_nvml, &ws_backend_rapl,
                                                         &ws_backend_hwmon, &ws_backend_estimate};

ws_sensor_details ws_sensor_details_of(const ws_sensor *sensor) {
    ws_sensor_details details = {.limit_watts = sensor->limit_watts,
                                 .max_limit_watts = sensor->max_limit_watts,
                                 .window = sensor->window,
                                 .is_module = sensor->is_module,
                                 .is_split = sensor->is_split,
                                 .mode = sensor->mode};
    memcpy(details.model, sensor->model, sizeof details.model);
    return details;
}

void ws_sensor_set_details(ws_sensor *sensor, const ws_sensor_details *details) {
    memcpy(sensor->model, details->model, sizeof sensor->model);
    sensor->limit_watts = details->limit_watts;
    sensor->max_limit_watts = details->max_limit_watts;
    sensor->window = details->window;
    sensor->is_module = details->is_module;
    sensor->is_split |= details->is_split;
    sensor->mode = details->mode;
}
