/* Tells whether what was worked out from a process's energy still holds after the run changed. */
#pragma once

#include "reader/stored_run.h"

/* Mixes in all that decides the process's energy curves up to time `until`. */
uint64_t ws_mix_energy(uint64_t hash, const ws_process *process, int64_t until);
