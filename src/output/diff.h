/* A diff as JSON, for a terminal, and as Markdown. `limit` is the gate's, a fraction, or NAN. */
#pragma once

#include "analysis/diff/diff.h"
#include "output/terminal.h"

void ws_diff_json(ws_buffer *out, const ws_diff *diff, double limit);
void ws_diff_print(ws_terminal *terminal, const ws_diff *diff, double limit);
void ws_diff_markdown(ws_buffer *out, const ws_diff *diff, double limit);

const char *ws_time_verdict_name(ws_verdict verdict);
const char *ws_energy_verdict_name(ws_verdict verdict);
