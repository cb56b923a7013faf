#include "analysis/findings/roles.h"

#include "format/records.h"

#include <string.h>
#include <strings.h>

#define BETWEEN_PARTS "/"
#define BETWEEN_WORDS "/_-.: "

/* Each list ends in NULL. */
static const char *const data_parts[] = {"data", "data_wait", "data_load", NULL};
static const char *const other_parts[] = {"worker", WS_STARTUP_TIMER, NULL};
static const char *const evaluation_words[] = {"eval",    "evaluate", "evaluation", "val",
                                               "valid",   "validate", "validation", "test",
                                               "testing", "predict",  "prediction", NULL};
static const char *const saving_words[] = {
    "checkpoint", "checkpoints", "checkpointing", "ckpt", "save", "saving", NULL};
static const char *const not_saving_words[] = {"load",     "loading",    "restore", "resume",
                                               "gradient", "activation", NULL};

static bool has_any(const char *name, const char *separators, const char *const *wanted) {
    for (size_t length; *name; name += length + (name[length] != 0)) {
        length = strcspn(name, separators);
        for (const char *const *each = wanted; *each; each++)
            if (strlen(*each) == length && strncasecmp(name, *each, length) == 0)
                return true;
    }
    return false;
}

static bool names_data(const char *name) { return has_any(name, BETWEEN_PARTS, data_parts); }

static bool names_other_than_training(const char *name) {
    return has_any(name, BETWEEN_PARTS, other_parts) ||
           has_any(name, BETWEEN_WORDS, evaluation_words);
}

static bool names_saving(const char *name) {
    return has_any(name, BETWEEN_WORDS, saving_words) &&
           !has_any(name, BETWEEN_WORDS, not_saving_words);
}

/* Of the node and those around it. */
static bool any_on_path(const ws_tree *tree, uint32_t node, bool (*matches)(const char *name)) {
    for (; node != WS_ROOT_NODE; node = tree->nodes[node].parent)
        if (matches(tree->nodes[node].name))
            return true;
    return false;
}

static bool is_outermost(const ws_tree *tree, uint32_t node, bool (*matches)(const char *name)) {
    return node != WS_ROOT_NODE && matches(tree->nodes[node].name) &&
           !any_on_path(tree, tree->nodes[node].parent, matches);
}

bool ws_waits_for_training_data(const ws_tree *tree, uint32_t node) {
    return is_outermost(tree, node, names_data) &&
           !any_on_path(tree, node, names_other_than_training);
}

bool ws_saves_checkpoints(const ws_tree *tree, uint32_t node) {
    return is_outermost(tree, node, names_saving);
}

bool ws_is_startup(const ws_tree *tree, uint32_t node) {
    return tree->nodes[node].depth == 1 && strcmp(tree->nodes[node].name, WS_STARTUP_TIMER) == 0;
}
