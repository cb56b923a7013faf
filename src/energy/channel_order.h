/* Puts a run's channels in the order in which they are shown. The order in the files will not do:
 * it depends on which rank claimed a device, and on which sensor answered first. */
#pragma once

#include "reader/stored_run.h"

/* Sensors by host, kind and name; then the logs' channels, as they were. Renumbers the rows of the
 * processes' uses to match. False if out of memory. */
bool ws_order_channels(ws_run *run);
