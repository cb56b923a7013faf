/* Files number neither attempts nor hosts, and hosts' clocks differ. This puts them in order. */
#pragma once

#include "reader/stored_run.h"

/* Orders the processes, and sets all that follows from their headers, ends and states. */
bool ws_settle_attempts(ws_run *run);
