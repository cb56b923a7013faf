/* What `wattspan sensors` prints. */
#pragma once

#include "output/terminal.h"
#include "sensors/check_readings.h"
#include "sensors/list_sensors.h"

/* `check` may be NULL. */
void ws_sensor_list_json(const ws_sensor_list *list, const ws_sensor_check *check, ws_buffer *out);
void ws_sensor_list_show(const ws_sensor_list *list, const ws_sensor_check *check,
                         ws_terminal *terminal);
