/* What a process inside `wattspan run` takes from the wrapper, and tells it. */
#pragma once

#include "launch/claim.h"

/* The folder of the wrapper's run, or NULL if this process is not inside one. */
const char *ws_wrapper_folder(void);

/* The wrapper's --energy; WATTSPAN_ENERGY_AUTO if there is none, or its file cannot be read. */
int ws_wrapper_energy(void);

/* Notes in the wrapper's folder that the command has also opened the run in `folder`. The wrapper's
 * time and energy then belong to none of the runs. */
void ws_wrapper_add_sibling(const char *folder);
