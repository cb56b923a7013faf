#include "support/cpu.h"

#include "support/system.h"

bool ws_cpu_portable_only(void) { return ws_env_flag("WATTSPAN_PORTABLE"); }
