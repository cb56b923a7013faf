#include "output/path_json.h"

static void put_names(ws_json *json, const ws_tree *tree, uint32_t node) {
    if (node == WS_ROOT_NODE)
        return;
    put_names(json, tree, tree->nodes[node].parent);
    ws_json_string(json, NULL, tree->nodes[node].name);
}

void ws_json_path(ws_json *json, const char *key, const ws_tree *tree, uint32_t node) {
    ws_json_list(json, key);
    put_names(json, tree, node);
    ws_json_list_end(json);
}
