/* A timer's place in the call tree, as JSON. */
#pragma once

#include "output/json.h"
#include "reader/call_tree.h"

/* The names from the root to `node`, as a list. */
void ws_json_path(ws_json *json, const char *key, const ws_tree *tree, uint32_t node);
