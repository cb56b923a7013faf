/* A report's groups, as text and as JSON. Neither writes anything if it has none. */
#pragma once

#include "analysis/groups.h"
#include "output/json.h"
#include "output/terminal.h"

void ws_json_groups(ws_json *json, const char *key, const ws_report *report,
                    const ws_groups *groups);
void ws_print_groups(ws_terminal *terminal, ws_terminal *prose, const ws_report *report,
                     const ws_groups *groups);
