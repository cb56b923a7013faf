/* What `wattspan energy` prints. */
#pragma once

#include "output/terminal.h"
#include "powerlog/integrate/energy.h"

void ws_put_energy_json(ws_buffer *out, const ws_energy *energy);
void ws_put_energy_text(ws_terminal *terminal, const ws_energy *energy);

/* With its log's path in front, if there are several. */
void ws_put_log_warning(ws_buffer *out, const ws_energy *energy, size_t log, size_t warning);
