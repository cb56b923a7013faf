#include "analysis/diff/settings.h"

#include <string.h>
#include <strings.h>

ws_value ws_setting_of(const ws_diff *diff, ws_side side, const char *key) {
    return ws_config_get(&ws_first_launch(diff, side)->config, key);
}

/* A seed that each launch draws anew is no difference between the sides. */
static bool is_steady(const ws_diff *diff, ws_side side, const char *key) {
    for (size_t i = ws_side_begin(diff, side); i < ws_side_end(diff, side); i++)
        if (ws_value_compare(ws_config_get(&diff->launches[i].config, key),
                             ws_setting_of(diff, side, key)) != 0)
            return false;
    return true;
}

static bool sizes_a_step(const char *key) {
    static const char *const words[] = {"accum", "seq_len", "sequence_len", "block_size", "bsz"};
    static const char *const names[] = {"bs", "mbs", "gbs"};
    const char *dot = strrchr(key, '.');
    for (size_t i = 0; i < WS_COUNT(names); i++)
        if (strcasecmp(dot ? dot + 1 : key, names[i]) == 0)
            return true;
    for (size_t i = 0; i < WS_COUNT(words); i++)
        if (strcasestr(key, words[i]))
            return true;
    /* A number of batches is a run's length. */
    return strcasestr(key, "batch") && !strcasestr(key, "batches") && !strcasestr(key, "norm");
}

static bool warn_of_work(ws_diff *diff, const char *key) {
    const char *base = ws_setting_of(diff, WS_BASE, key).text;
    const char *new = ws_setting_of(diff, WS_NEW, key).text;
    bool by_steps = strcmp(diff->per, WS_STEPS_UNIT) == 0;
    return !(diff->by_calls || by_steps) || !base || !new || !sizes_a_step(key) ||
           ws_names_printf(
               &diff->warnings,
               "The work may differ: %s is %s in the base run and %s in the new, and the "
               "runs are compared per %s. Count their work, as with run.count(samples=n), "
               "to compare by that.",
               key, base, new, by_steps ? "step" : "call");
}

bool ws_diff_settings(ws_diff *diff) {
    const ws_config *configs[] = {&ws_first_launch(diff, WS_BASE)->config,
                                  &ws_first_launch(diff, WS_NEW)->config};
    ws_names keys = {0};
    bool ok = ws_config_differences(configs, WS_COUNT(configs), &keys);
    for (size_t i = 0; ok && i < keys.count; i++) {
        const char *key = keys.texts[i];
        if (is_steady(diff, WS_BASE, key) && is_steady(diff, WS_NEW, key))
            ok = ws_names_add(&diff->settings, key) != WS_NO_NAME && warn_of_work(diff, key);
    }
    ws_names_free(&keys);
    return ok;
}
