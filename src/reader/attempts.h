/* Files number neither attempts nor hosts, and hosts' clocks differ. This puts them in order. */
#pragma once

#include "reader/stored_run.h"

/* Orders the processes, and sets all that follows from their headers, ends and states. */
bool ws_settle_attempts(ws_run *run);

/* The seconds in which any process was alive, or any that is a rank. NAN if out of memory. */
double ws_seconds_alive(const ws_run *run, bool ranks_only);
