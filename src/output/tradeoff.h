/* A trade-off as JSON, and for a terminal. */
#pragma once

#include "analysis/tradeoff/tradeoff.h"
#include "output/terminal.h"

void ws_tradeoff_json(ws_buffer *out, const ws_tradeoff *tradeoff);
void ws_tradeoff_print(ws_terminal *terminal, const ws_tradeoff *tradeoff);

/* Energy against time, near the front. Its points are lettered, fastest first. */
void ws_tradeoff_plot(ws_terminal *terminal, const ws_tradeoff *tradeoff);

/* The letter of the front's point of this index. */
static inline char ws_front_letter(size_t index) {
    return (char)(index <= 'z' - 'a' ? 'a' + index : '*');
}
