/* What `wattspan sensors --check` adds to the list of sensors. */
#pragma once

#include "output/json.h"
#include "output/staged_file.h"
#include "output/terminal.h"
#include "sensors/check_readings.h"

/* The key "check" of one listed channel. */
void ws_sensor_check_json(const ws_sensor_check *check, const ws_channel_record *channel,
                          ws_json *json);

void ws_sensor_check_show(const ws_sensor_check *check, ws_terminal *terminal);

/* Every raw reading, a row each. */
bool ws_sensor_check_csv(const ws_sensor_check *check, ws_staged_file *file, wattspan_error *error);
