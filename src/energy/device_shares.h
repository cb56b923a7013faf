/* Which process gets what part of which channel, and when. A device counts once: at each instant it
 * goes in equal parts to the processes that use it then, and to a wrapper only if there are none.
 */
#pragma once

#include "energy/device_users.h"

/* Sets the energy figures of the run and of its processes. */
bool ws_share_energy(ws_run *run, wattspan_error *error);
void ws_process_energy_free(ws_process_energy *energy);

typedef struct ws_energy_sum {
    double joules;
    unsigned sources;
    double coverage;
    size_t channel_count;
} ws_energy_sum;

/* For one rank or all. Fills `channels`, which has room for the run's, with those that it uses. */
ws_energy_sum ws_sum_energy(const ws_run *run, int64_t rank, ws_channel *channels);
