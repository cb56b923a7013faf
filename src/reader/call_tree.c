#include "reader/call_tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct path_key {
    char text[24];
} path_key;

static path_key key_of(uint32_t parent, uint32_t name_id) {
    path_key key;
    snprintf(key.text, sizeof key.text, "%" PRIx32 "/%" PRIx32, parent, name_id);
    return key;
}

uint32_t ws_tree_child(ws_tree *tree, uint32_t parent, const char *name) {
    uint32_t name_id = ws_names_add(&tree->names, name);
    if (name_id == WS_NO_NAME || !WS_RESERVE(tree->nodes, tree->capacity, tree->count + 1))
        return WS_NO_NODE;
    uint32_t node = ws_names_add(&tree->paths, key_of(parent, name_id).text);
    if (node == tree->count)
        tree->nodes[tree->count++] = (ws_node){.name = tree->names.texts[name_id],
                                               .name_id = name_id,
                                               .parent = node ? parent : WS_ROOT_NODE,
                                               .depth = node ? tree->nodes[parent].depth + 1 : 0};
    return node;
}

bool ws_tree_init(ws_tree *tree) {
    *tree = (ws_tree){0};
    return ws_tree_child(tree, WS_NO_NODE, "") == WS_ROOT_NODE &&
           ws_tree_child(tree, WS_ROOT_NODE, WS_LOST_NAME) == WS_LOST_NODE;
}

uint32_t ws_tree_find(const ws_tree *tree, uint32_t parent, const char *name) {
    return ws_names_find(&tree->paths, key_of(parent, ws_names_find(&tree->names, name)).text);
}

uint32_t ws_tree_ancestor(const ws_tree *tree, uint32_t node, uint32_t depth) {
    while (tree->nodes[node].depth > depth)
        node = tree->nodes[node].parent;
    return node;
}

void ws_tree_free(ws_tree *tree) {
    free(tree->nodes);
    ws_names_free(&tree->names);
    ws_names_free(&tree->paths);
    *tree = (ws_tree){0};
}
