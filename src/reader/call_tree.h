/* The call tree of all processes together. A node is one path of timer names. */
#pragma once

#include "support/buffer.h"
#include "support/names.h"

/* The root is no timer. Spans whose place was lost to damage are at WS_LOST_NODE. */
enum { WS_ROOT_NODE, WS_LOST_NODE };
#define WS_NO_NODE UINT32_MAX
#define WS_LOST_NAME "(name lost)"

typedef struct ws_node {
    const char *name; /* equal names are one pointer, which lasts as long as the tree */
    uint32_t name_id; /* its number in the tree's `names` */
    uint32_t parent;  /* always below the node's own number */
    uint32_t depth;   /* 1 under the root */
    uint32_t flags;   /* ws_timer_flag bits */
} ws_node;

typedef struct ws_tree {
    ws_node *nodes;
    size_t count;
    size_t capacity;
    ws_names names;
    ws_names paths; /* "parent/name_id", numbered as the nodes are */
} ws_tree;

bool ws_tree_init(ws_tree *tree);

/* The child of `parent` with this name, added if it is new. WS_NO_NODE if out of memory. */
uint32_t ws_tree_child(ws_tree *tree, uint32_t parent, const char *name);

/* The same without adding. */
uint32_t ws_tree_find(const ws_tree *tree, uint32_t parent, const char *name);

/* The node on the way from the root to `node` that is at `depth`. */
uint32_t ws_tree_ancestor(const ws_tree *tree, uint32_t node, uint32_t depth);

void ws_tree_free(ws_tree *tree);
