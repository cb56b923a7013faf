/* What `wattspan energy` prints. */
#pragma once

#include "output/terminal.h"
#include "powerlog/energy.h"

void ws_put_energy_json(ws_buffer *out, const ws_energy *energy);
void ws_put_energy_text(ws_terminal *terminal, const ws_energy *energy);
