#include "analysis/sweep/total.h"

#include "support/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool has_only_gpus(const ws_run *run) {
    for (size_t i = 0; i < run->channel_count; i++) {
        const ws_channel *channel = &run->channels[i];
        if (channel->counted && !isnan(channel->joules) &&
            (channel->record->kind != WS_CHANNEL_GPU || channel->record->flags & WS_CHANNEL_MODULE))
            return false;
    }
    return run->sources;
}

static bool warn_of(ws_total *total, const ws_run *run) {
    const char *id = run->header.run_id;
    ws_names *warnings = &total->warnings;
    bool ok = true;
    if (!run->sources)
        ok = ws_names_printf(warnings, "run %s has no energy, so only its time counts", id);
    else if (run->coverage < 0.995)
        ok = ws_names_printf(warnings, "run %s has readings for only %s of its time", id,
                             ws_show_percent(run->coverage).text);
    if (ok && run->status == WS_STATUS_RUNNING)
        ok = ws_names_printf(warnings, "run %s is still running, and counts up to now", id);
    if (ok && run->damaged)
        ok = ws_names_printf(warnings, "run %s is damaged in part, and counts as far as it reads",
                             id);
    return ok;
}

static bool add_run(void *context, const ws_run_row *row, const ws_run *run,
                    wattspan_error *error) {
    ws_total *total = context;
    if (row->repeat)
        return true;
    if (!warn_of(total, run))
        return ws_fail_memory(error);
    if (!ws_shared_devices_add_run(&total->devices, run, error))
        return false;
    total->runs++;
    total->by_status[run->status]++;
    total->seconds += run->seconds;
    total->summed_joules += run->sources ? run->joules : 0;
    total->sources |= run->sources;
    total->covered_seconds += run->sources ? run->coverage * run->seconds : 0;
    total->without_energy += !run->sources;
    total->without_cpu += has_only_gpus(run);
    total->damaged += run->damaged > 0;
    return true;
}

static int gpus_first(const void *left, const void *right) {
    const ws_hardware *a = left;
    const ws_hardware *b = right;
    int order = (b->kind == WS_CHANNEL_GPU) - (a->kind == WS_CHANNEL_GPU);
    order = order ? order : (a->seconds < b->seconds) - (a->seconds > b->seconds);
    order = order ? order : strcmp(a->model, b->model);
    return order ? order : a->estimated - b->estimated;
}

static bool list_hardware(ws_total *total) {
    const ws_shared_devices *devices = &total->devices;
    if (!(total->hardware = calloc(devices->keys.count + 1, sizeof *total->hardware)))
        return false;
    for (size_t i = 0; i < devices->keys.count; i++) {
        const ws_shared_device *device = &devices->items[i];
        bool estimated = device->source == WS_ESTIMATED;
        if (!device->used.settled)
            continue;
        ws_hardware *same = total->hardware;
        while (same->model &&
               (strcmp(same->model, device->model) != 0 || same->estimated != estimated))
            same++;
        total->hardware_count += !same->model;
        *same = (ws_hardware){device->model, device->kind, estimated, same->count + 1,
                              same->seconds + ws_time_set_seconds(&device->used)};
    }
    qsort(total->hardware, total->hardware_count, sizeof *total->hardware, gpus_first);
    return true;
}

static bool fail_empty(const ws_run_table *table, const ws_run_query *query,
                       wattspan_error *error) {
    ws_buffer text = {0};
    if (table->readable_count)
        ws_put_no_match(&text, table, query);
    else
        ws_buffer_text(&text, table->unreadable_count ? table->unreadable[0].error.message
                                                      : "there are no runs to add up");
    ws_error_set(error, WATTSPAN_BAD_INPUT, "%s", ws_buffer_string(&text));
    ws_buffer_free(&text);
    return false;
}

bool ws_total_make(ws_total *total, const ws_paths *folders, const char *const *where,
                   size_t where_count, wattspan_error *error) {
    *total = (ws_total){0};
    ws_run_query query = {where, where_count, NULL, WS_OUTLINE, add_run, total};
    ws_run_table table;
    bool ok = ws_run_table_read(&table, folders, &query, error) &&
              (total->runs || fail_empty(&table, &query, error)) &&
              (list_hardware(total) || ws_fail_memory(error));
    total->unreadable = table.unreadable_count;
    for (size_t i = 0; ok && i < table.unreadable_count; i++)
        ok = ws_names_printf(&total->warnings, "a run is left out: %s",
                             table.unreadable[i].error.message) ||
             ws_fail_memory(error);
    const ws_shared_devices *devices = &total->devices;
    total->joules = total->sources ? devices->measured_joules + devices->logged_joules +
                                         devices->estimated_joules
                                   : NAN;
    ws_run_table_free(&table);
    return ok;
}

void ws_total_free(ws_total *total) {
    ws_shared_devices_free(&total->devices);
    ws_names_free(&total->warnings);
    free(total->hardware);
    *total = (ws_total){0};
}
