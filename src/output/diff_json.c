#include "analysis/diff/settings.h"
#include "output/diff.h"
#include "output/json.h"
#include "output/resolved_output.h"

#include <math.h>

const char *ws_time_verdict_name(ws_verdict verdict) {
    static const char *const names[] = {[WS_SAME] = "same",
                                        [WS_WORSE] = "slower",
                                        [WS_BETTER] = "faster",
                                        [WS_ADDED] = "added",
                                        [WS_REMOVED] = "removed"};
    return names[verdict];
}

const char *ws_energy_verdict_name(ws_verdict verdict) {
    return verdict == WS_WORSE ? "hungrier" : verdict == WS_BETTER ? "thriftier" : "same";
}

static void put_path(ws_json *json, const char *key, const ws_tree *tree, uint32_t node) {
    ws_json_list(json, key);
    for (uint32_t depth = 1; depth <= tree->nodes[node].depth; depth++)
        ws_json_string(json, NULL, tree->nodes[ws_tree_ancestor(tree, node, depth)].name);
    ws_json_list_end(json);
}

/* `shown` has the figures, and `judged` compares them for the same work. */
static void put_change(ws_json *json, const ws_change *shown, const ws_change *judged,
                       const char *verdict) {
    ws_json_number(json, "base", shown->base);
    ws_json_number(json, "new", shown->new);
    ws_json_number(json, "change", shown->change);
    ws_json_string(json, "verdict", verdict);
    ws_json_number(json, "noise", judged->noise);
    ws_json_number(json, "without_outliers", judged->calm_change);
}

static const char *energy_verdict(const ws_change *change) {
    return isnan(change->change) ? NULL : ws_energy_verdict_name(ws_verdict_of(change));
}

static void put_resolved(ws_json *json, const ws_timer_diff *timer) {
    if (!ws_is_resolved_in_both(timer)) {
        ws_json_null(json, "resolved");
        return;
    }
    ws_json_object(json, "resolved");
    ws_json_resolved(json, "base", &timer->base->row->resolved);
    ws_json_resolved(json, "new", &timer->new->row->resolved);
    ws_json_object_end(json);
}

static void put_timer(ws_json *json, const ws_diff *diff, const ws_timer_diff *timer,
                      double limit) {
    const ws_calls *either = timer->new ? timer->new : timer->base;
    ws_json_object(json, NULL);
    ws_json_string(json, "name", diff->tree.nodes[timer->node].name);
    put_path(json, "path", &diff->tree, timer->node);
    put_change(json, &timer->seconds, &timer->work_seconds, ws_time_verdict_name(timer->verdict));
    ws_json_number(json, "work_change", timer->work_seconds.change);
    ws_json_bool(json, "too_few", ws_too_few_calls(timer));
    ws_json_string(json, "clock", either->row->on_gpu ? "gpu" : "host");
    ws_json_integer(json, "base_calls", timer->base ? (int64_t)timer->base->row->calls : 0);
    ws_json_integer(json, "new_calls", timer->new ? (int64_t)timer->new->row->calls : 0);
    ws_json_integer(json, "base_warm_up", timer->base ? (int64_t)timer->base->warm_up : 0);
    ws_json_integer(json, "new_warm_up", timer->new ? (int64_t)timer->new->warm_up : 0);
    ws_json_number(json, "effect", timer->effect);
    if (timer->cause)
        put_path(json, "cause", &diff->tree, timer->cause->node);
    else
        ws_json_null(json, "cause");
    ws_json_object(json, "joules");
    put_change(json, &timer->joules, &timer->work_joules, energy_verdict(&timer->work_joules));
    ws_json_number(json, "work_change", timer->work_joules.change);
    ws_json_object_end(json);
    put_resolved(json, timer);
    ws_json_bool(json, "fails", ws_timer_fails(timer, limit));
    ws_json_object_end(json);
}

static void put_energy(ws_json *json, const ws_energy_diff *energy, double limit) {
    ws_change totals = {.base = energy->base,
                        .new = energy->new,
                        .change = energy->comparable ? energy->new / energy->base - 1 : NAN};
    ws_json_object(json, "joules");
    put_change(json, &totals, &energy->fair, energy_verdict(&energy->fair));
    ws_json_number(json, "same_work_change", energy->fair.change);
    ws_json_bool(json, "comparable", energy->comparable);
    ws_json_bool(json, "fails", ws_energy_fails(energy, limit));
    ws_json_object_end(json);
}

static void put_overall(ws_json *json, const ws_diff *diff, double limit) {
    const ws_change *overall = &diff->overall;
    if (isnan(overall->change)) {
        ws_json_null(json, "overall");
        return;
    }
    ws_json_object(json, "overall");
    put_change(json, overall, overall, ws_time_verdict_name(ws_verdict_of(overall)));
    ws_json_bool(json, "fails", ws_overall_fails(diff, limit));
    ws_json_object_end(json);
}

static void put_settings(ws_json *json, const ws_diff *diff) {
    ws_json_object(json, "config");
    for (size_t i = 0; i < diff->settings.count; i++) {
        const char *key = diff->settings.texts[i];
        ws_json_object(json, key);
        for (ws_side side = WS_BASE; side < WS_SIDES; side++)
            ws_json_value(json, ws_side_name(side), ws_setting_of(diff, side, key));
        ws_json_object_end(json);
    }
    ws_json_object_end(json);
}

static void put_names(ws_json *json, const char *key, const ws_names *names) {
    ws_json_list(json, key);
    for (size_t i = 0; i < names->count; i++)
        ws_json_string(json, NULL, names->texts[i]);
    ws_json_list_end(json);
}

static void put_side(ws_json *json, const ws_diff *diff, ws_side side) {
    const ws_run *run = ws_first_launch(diff, side)->run;
    ws_json_object(json, ws_side_name(side));
    ws_json_string(json, "id", run->header.run_id);
    ws_json_string(json, "name", *run->header.run_name ? run->header.run_name : NULL);
    ws_json_number(json, "seconds", ws_side_seconds(diff, side));
    ws_json_string(json, "energy_source", ws_source_name(run->sources));
    ws_json_list(json, "launches");
    for (size_t i = ws_side_begin(diff, side); i < ws_side_end(diff, side); i++)
        ws_json_string(json, NULL, diff->launches[i].run->header.run_id);
    ws_json_list_end(json);
    ws_json_object_end(json);
}

void ws_diff_json(ws_buffer *out, const ws_diff *diff, double limit) {
    ws_json json = {.out = out};
    ws_json_object(&json, NULL);
    put_side(&json, diff, WS_BASE);
    put_side(&json, diff, WS_NEW);
    ws_json_string(&json, "per", diff->per);
    put_names(&json, "units", &diff->units);
    put_overall(&json, diff, limit);
    put_settings(&json, diff);
    ws_json_list(&json, "timers");
    for (size_t i = 0; i < diff->timer_count; i++)
        put_timer(&json, diff, diff->timers[i], limit);
    ws_json_list_end(&json);
    put_energy(&json, &diff->energy, limit);
    ws_json_bool(&json, "fails", ws_diff_fails(diff, limit));
    put_names(&json, "warnings", &diff->warnings);
    ws_json_object_end(&json);
}
