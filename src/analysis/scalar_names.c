#include "analysis/scalar_names.h"

#include "analysis/scalars.h"
#include "analysis/system_points.h"
#include "analysis/work_points.h"
#include "replay/summarize.h"

#include <stdlib.h>

typedef struct name_list {
    const ws_run *run;
    ws_names *names;
    const ws_process *process;
    ws_buffer key;
    ws_names awaited; /* system keys that the process may have, and that were not yet in the list */
    size_t found;     /* of those */
    bool failed;
} name_list;

static bool add_key(name_list *list, ws_names *names) {
    list->failed |=
        ws_names_add(names, ws_buffer_string(&list->key)) == WS_NO_NAME || list->key.failed;
    return !list->failed;
}

static void add(name_list *list, ws_point_kind kind, const char *name) {
    ws_put_scalar_key(&list->key, list->process, kind, name ? name : WS_LOST_NAME, NULL);
    add_key(list, list->names);
}

static bool is_new(name_list *list, const ws_system_point *point) {
    ws_put_scalar_key(&list->key, list->process, point->gauge ? WS_POINT_GAUGE : WS_POINT_POWER,
                      point->source, point->gauge);
    return ws_names_find(list->names, ws_buffer_string(&list->key)) == WS_NO_NAME;
}

static bool await_series(void *context, const ws_system_point *point) {
    name_list *list = context;
    return !is_new(list, point) || add_key(list, &list->awaited);
}

static bool take_system_point(void *context, const ws_system_point *point) {
    name_list *list = context;
    if (!is_new(list, point))
        return true;
    list->found += ws_names_find(&list->awaited, ws_buffer_string(&list->key)) != WS_NO_NAME;
    return add_key(list, list->names) && list->found < list->awaited.count;
}

/* Reads only until each series that may have points has shown one, as a rule the first second. */
static bool add_system_keys(name_list *list, wattspan_error *error) {
    ws_system_progress progress = {0};
    list->found = 0;
    bool ok = !ws_visit_system_series(list->process, await_series, list) || !list->awaited.count ||
              ws_visit_system_points(&progress, list->process, take_system_point, list, error) ||
              list->found == list->awaited.count;
    ws_system_progress_free(&progress);
    ws_names_free(&list->awaited);
    return ok;
}

static void add_recorded_keys(name_list *list) {
    const ws_file *file = list->process->file;
    for (size_t id = 0; id < file->steps.key_capacity; id++)
        if (file->steps.keys[id].points)
            add(list, WS_POINT_LOGGED, id < file->key_capacity ? file->keys[id].name : NULL);
    for (size_t id = 0; id < file->timer_capacity; id++)
        if (file->timers[id].has_sums && ws_logs_timer(list->process, file->timers[id].flags))
            add(list, WS_POINT_SUM, file->timers[id].name);
}

static bool add_call_keys(void *context, ws_process_summary *summary, wattspan_error *error) {
    name_list *list = context;
    const ws_file *file = summary->process->file;
    bool *ruled_out = calloc(file->node_limit, sizeof *ruled_out);
    if (!ruled_out)
        return ws_fail_memory(error);
    list->process = summary->process;
    for (uint32_t place = 0; place < file->place_capacity; place++)
        ruled_out[ws_file_node(file, place)] |=
            !ws_calls_are_points(list->process, file->places[place].timer);
    for (const ws_timer_stats *timer = summary->timers;
         timer != WS_END(summary->timers, summary->timer_count); timer++)
        if (timer->has_single_call && !ruled_out[timer->node])
            add(list, WS_POINT_CALL, list->run->tree.nodes[timer->node].name);
    free(ruled_out);
    ws_summary_trim(summary, 0);
    return true;
}

bool ws_list_scalar_names(const ws_run *run, int64_t rank, ws_names *names, wattspan_error *error) {
    name_list list = {run, names};
    bool ok = true;
    bool needs_calls = false;
    for (size_t i = 0; ok && i < run->process_count; i++) {
        list.process = run->processes[i];
        if (list.process->rank != rank)
            continue;
        add_recorded_keys(&list);
        ok = add_system_keys(&list, error);
        for (size_t id = 0; id < list.process->file->timer_capacity; id++)
            needs_calls |= ws_calls_are_points(list.process, id);
    }
    if (ok && needs_calls) {
        ws_summarizer *summarizer = ws_summarizer_open(
            run, (ws_summary_options){.rank = rank, .resolved_rank = WS_NO_RANK}, error);
        ok = summarizer && ws_summarizer_update(summarizer, add_call_keys, &list, error);
        ws_summarizer_close(summarizer);
    }
    bool failed = list.failed || list.key.failed || !ws_add_work_keys(run, rank, names);
    ws_buffer_free(&list.key);
    return failed ? ws_fail_memory(error) : ok;
}
