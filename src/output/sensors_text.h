/* What `wattspan sensors` prints. */
#pragma once

#include "output/terminal.h"
#include "sensors/list_sensors.h"

void ws_sensor_list_json(const ws_sensor_list *list, ws_buffer *out);
void ws_sensor_list_show(const ws_sensor_list *list, ws_terminal *terminal);
