/* A process's part of the counted energy, as a running total at any time on its clock. */
#pragma once

#include "analysis/run.h"

typedef struct ws_meter ws_meter;

/* It lasts until the run is refreshed. NULL if out of memory. */
ws_meter *ws_meter_open(const ws_process *process);

/* Joules from time 0. Cheapest for times in order. */
double ws_meter_joules(ws_meter *meter, int64_t time);

/* False if a file could not be read meanwhile. */
bool ws_meter_close(ws_meter *meter, wattspan_error *error);
