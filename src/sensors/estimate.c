/* No sensor: CPU time, times a number of watts for each busy core. */
#include "sensors/backend.h"
#include "sensors/process_tree.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct estimate {
    ws_process_tree *tree;
    double watts_per_core;
} estimate;

static void name_model(double watts_per_core, ws_sensor *sensor) {
    int64_t milliwatts = llround(watts_per_core * 1e3);
    char watts[32];
    int length = snprintf(watts, sizeof watts, "%" PRId64 ".%03" PRId64, milliwatts / 1000,
                          milliwatts % 1000);
    while (watts[length - 1] == '0')
        length--;
    length -= watts[length - 1] == '.';
    snprintf(sensor->model, sizeof sensor->model, "CPU time at %.*s W per core", length, watts);
}

static void start_estimate(ws_search *search) {
    estimate state = {ws_process_tree_open(search->settings->run_key),
                      search->settings->watts_per_core};
    search->shared = state.tree;
    if (!state.tree)
        return;
    ws_sensor sensor = {.name = "cpu-estimate",
                        .kind = WS_CHANNEL_CPU,
                        .yields_to = &ws_backend_rapl, /* should that answer late */
                        .flags =
                            WS_CHANNEL_ESTIMATED | WS_CHANNEL_PER_PROCESS | WS_CHANNEL_IN_MODULE};
    snprintf(sensor.device, sizeof sensor.device, "process-%d", (int)getpid());
    name_model(state.watts_per_core, &sensor);
    ws_search_found(search, &sensor, &state, sizeof state);
}

static ws_reading read_estimate(void *state, unsigned wanted) {
    (void)wanted;
    const estimate *self = state;
    double microjoules = (double)ws_process_tree_cpu_time(self->tree) * 1e-3 * self->watts_per_core;
    return (ws_reading){.has_counter = true, .microjoules = (uint64_t)microjoules};
}

static void close_estimate(void *tree) { ws_process_tree_close(tree); }

const ws_backend ws_backend_estimate = {.name = "estimate",
                                        .estimates = true,
                                        .search = start_estimate,
                                        .read = read_estimate,
                                        .close = close_estimate};
