#include "powerlog/integrate/devices.h"

#include "powerlog/text/number.h"
#include "support/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool ws_devices_init(ws_devices *devices, const ws_layout *layout,
                     ws_log_diagnostics *diagnostics) {
    *devices = (ws_devices){.layout = layout,
                            .diagnostics = diagnostics,
                            .intervals = {.layout = layout},
                            .period = diagnostics->options->period * 1e9,
                            .held_values = calloc(layout->reading_count, sizeof(double))};
    return devices->held_values || ws_fail_memory(diagnostics->error);
}

static bool add_group(ws_devices *devices, const ws_log_group *model, const char *key,
                      uint64_t line) {
    const ws_layout *layout = devices->layout;
    size_t count = layout->interleaving.count * layout->reading_count;
    if ((devices->group_count + 1) * count > WS_MOST_CHANNELS)
        return ws_log_refuse(devices->diagnostics, line, "more channels than the limit of %d",
                             WS_MOST_CHANNELS);
    ws_log_group *group = malloc(sizeof *group);
    ws_log_series *series = calloc(count, sizeof *series);
    if (!group || !series ||
        !WS_RESERVE(devices->groups, devices->group_capacity, devices->group_count + 1) ||
        ws_names_add(&devices->keys, key) == WS_NO_NAME) {
        free(group);
        free(series);
        return ws_fail_memory(devices->diagnostics->error);
    }
    for (size_t i = 0; i < count; i++) {
        const ws_log_reading *reading = &layout->readings[i % layout->reading_count];
        series[i] = (ws_log_series){
            .quantity = reading->traits.quantity,
            .merging = devices->diagnostics->options->totals_only,
            .of_intervals = layout->intervals.present,
            .overlap_rule = {layout->intervals.overlaps_add, layout->intervals.slack},
            .ceiling = reading->ceiling,
            .spill = devices->diagnostics->log->spill};
    }
    *group = *model;
    group->number = devices->group_count;
    group->series = series;
    group->successor = group;
    group->key_size = strlen(group->parts[WS_DEVICE_KEY]);
    group->turn =
        (layout->interleaving.first + layout->interleaving.count - 1) % layout->interleaving.count;
    devices->groups[devices->group_count++] = group;
    return true;
}

static ws_log_group *find_group(ws_devices *devices, const ws_cell *cells, uint64_t line) {
    const ws_layout *layout = devices->layout;
    char key[WS_COUNT(layout->keys) * WS_LONGEST_NAME] = "";
    char *end = key;
    for (size_t role = 0; role < WS_COUNT(layout->keys); role++)
        if (layout->keys[role] != WS_NO_COLUMN) {
            if (end > key)
                *end++ = '\n';
            ws_cell_copy(cells[layout->keys[role]], end, WS_LONGEST_NAME);
            end += strlen(end);
        }
    uint32_t number = ws_names_find(&devices->keys, key);
    if (number != WS_NO_NAME)
        return devices->groups[number];
    ws_log_group model = {0};
    for (size_t role = 0; role < WS_COUNT(layout->keys); role++)
        if (layout->keys[role] != WS_NO_COLUMN)
            ws_cell_copy(cells[layout->keys[role]], model.parts[role], WS_LONGEST_NAME);
    if (layout->uuid_column != WS_NO_COLUMN)
        ws_cell_copy(cells[layout->uuid_column], model.uuid, WS_LONGEST_NAME);
    return add_group(devices, &model, key, line) ? devices->groups[devices->group_count - 1] : NULL;
}

/* Moves on to the next device. Rows are assigned by counting, not by time, as a device may be slow
 * to answer. If the pause between rounds falls at the same wrong place twice in a row, a row was
 * lost, and the count starts again. */
static inline void next_turn(const ws_interleaving *interleaving, ws_log_group *group, int64_t time,
                             uint64_t line) {
    group->turn = group->turn + 1 == interleaving->count ? 0 : group->turn + 1;
    if (group->rounds && time - group->time > interleaving->pause) {
        size_t turn = group->turn;
        if (turn)
            ws_incident(&group->odd_rounds, line);
        if (turn == group->odd_turn)
            group->turn = turn = 0;
        group->odd_turn = turn;
    }
    group->rounds += !group->rounds || !group->turn;
    group->time = time;
}

static int64_t time_by_period(const ws_devices *devices, ws_log_series *series) {
    double elapsed = (double)series->rows++ * devices->period;
    return devices->origin + llround(fmin(elapsed, (double)(WS_LATEST_TIME - devices->origin)));
}

static inline void deliver(const ws_devices *devices, ws_log_group *group, int64_t time,
                           const double *values, uint64_t line) {
    const ws_layout *layout = devices->layout;
    size_t count = layout->reading_count;
    if (layout->interleaving.count > 1 && values[0] != WS_ABSENT)
        next_turn(&layout->interleaving, group, time, line);
    ws_log_series *series = &group->series[group->turn * count];
    for (size_t i = 0; i < count; i++)
        if (values[i] != WS_ABSENT)
            ws_log_series_add(&series[i],
                              devices->period > 0 ? time_by_period(devices, &series[i]) : time,
                              values[i], line);
}

void ws_devices_skip_row(ws_devices *devices) {
    if (devices->held)
        deliver(devices, devices->held, devices->held_time, devices->held_values,
                devices->held_line);
    devices->held = NULL;
}

static void take_row(ws_devices *devices, ws_log_group *group, int64_t time, const double *values,
                     uint64_t line) {
    if (devices->diagnostics->options->rule != WS_RULE_ZEUS) {
        deliver(devices, group, time, values, line);
        return;
    }
    ws_devices_skip_row(devices);
    devices->held = group;
    devices->held_time = time;
    devices->held_line = line;
    memcpy(devices->held_values, values, devices->layout->reading_count * sizeof *values);
}

static bool take_interval(ws_devices *devices, ws_log_group *group, const ws_rows *rows,
                          uint64_t line) {
    const ws_layout *layout = devices->layout;
    if (layout->interleaving.count > 1 && rows->values[0] != WS_ABSENT)
        next_turn(&layout->interleaving, group, rows->time, line);
    return ws_intervals_take(&devices->intervals,
                             group->number * layout->interleaving.count + group->turn,
                             &group->series[group->turn * layout->reading_count], rows, line) ||
           ws_fail_memory(devices->diagnostics->error);
}

static void start_run(ws_devices *devices, ws_log_group *group, uint64_t run) {
    ws_devices_skip_row(devices);
    for (size_t i = 0; i < devices->layout->interleaving.count * devices->layout->reading_count;
         i++)
        ws_log_series_end_run(&group->series[i]);
    group->run = run;
}

bool ws_devices_take(ws_devices *devices, const ws_rows *rows, uint64_t line) {
    if (!devices->latest)
        devices->origin = rows->time;
    if (!(devices->latest = find_group(devices, rows->cells, line)))
        return false;
    if (devices->layout->intervals.present)
        return take_interval(devices, devices->latest, rows, line);
    if (rows->run && rows->run != devices->latest->run)
        start_run(devices, devices->latest, rows->run);
    take_row(devices, devices->latest, rows->time, rows->values, line);
    return true;
}

static inline bool has_key(const ws_log_group *group, const char *key, size_t size) {
    const char *own = group->parts[WS_DEVICE_KEY];
    return size == group->key_size && (size == 1 ? *key == *own : memcmp(key, own, size) == 0);
}

static ws_log_group *look_up(const ws_devices *devices, const char *text, size_t size) {
    char key[256] = {0};
    memcpy(key, text, size);
    uint32_t number = ws_names_find(&devices->keys, key);
    return number == WS_NO_NAME ? NULL : devices->groups[number];
}

/* For a log of one channel: takes the rows that extend its open segment, but never the last before
 * a declined one, which Zeus's rule may have to hold back. */
WS_INLINE size_t extend(ws_log_series *series, const ws_fast_plan *plan, const ws_fast_row *rows,
                        ws_zone *zone) {
    if (plan->local && zone->east != zone->east_after)
        return 0;
    const int64_t from = plan->local ? zone->from : INT64_MIN;
    const int64_t to = plan->local ? zone->to : INT64_MAX;
    const int64_t east = plan->local ? zone->east : 0;
    const size_t size = plan->row_size;
    ws_last_sample last_sample = series->last_sample;
    for (const ws_fast_row *row = rows, *next;; row = next) {
        next = (const ws_fast_row *)((const char *)row + size);
        if (next->time == WS_DECLINED || row->time < from || row->time >= to ||
            !ws_log_series_extend(series, &last_sample, row->time - east, row->values[0]))
            break;
    }
    size_t count = last_sample.samples - series->last_sample.samples;
    series->last_sample = last_sample;
    if (count && plan->local)
        zone->previous = last_sample.time;
    return count;
}

WS_INLINE size_t take_fast(ws_devices *devices, const ws_fast_plan *plan, const char *text,
                           const ws_fast_row *rows, ws_zone *zone, uint64_t line) {
    bool keyed = devices->layout->keys[WS_DEVICE_KEY] != WS_NO_COLUMN;
    bool one_channel = !keyed && devices->layout->reading_count == 1 &&
                       devices->layout->interleaving.count == 1 && devices->period == 0;
    ws_log_group *group = devices->latest;
    size_t count = 0;
    for (const ws_fast_row *row = rows, *next; group && row->time != WS_DECLINED;
         row = next, count++) {
        if (keyed) {
            const char *key = text + (row->key >> 8);
            size_t size = row->key & 255;
            ws_log_group *found = has_key(group->successor, key, size)
                                      ? group->successor
                                      : look_up(devices, key, size);
            if (!found)
                break;
            devices->latest = group = group->successor = found;
        }
        if (WS_UNLIKELY(devices->held))
            ws_devices_skip_row(devices);
        if (one_channel) {
            count += extend(group->series, plan, row, zone);
            row = ws_fast_row_at(plan, rows, count);
        }
        next = ws_fast_row_at(plan, row, 1);
        int64_t time = plan->local ? ws_zone_to_unix(zone, row->time) : row->time;
        /* A declined row always ends a block's rows. */
        if (WS_LIKELY(next->time != WS_DECLINED))
            deliver(devices, group, time, row->values, line + count);
        else
            take_row(devices, group, time, row->values, line + count);
    }
    return count;
}

WS_BIT_INSTRUCTIONS static size_t take_faster(ws_devices *devices, const ws_fast_plan *plan,
                                              const char *text, const ws_fast_row *rows,
                                              ws_zone *zone, uint64_t line) {
    return take_fast(devices, plan, text, rows, zone, line);
}

size_t ws_devices_take_fast(ws_devices *devices, const ws_fast_plan *plan, const char *text,
                            const ws_fast_row *rows, ws_zone *zone, uint64_t line) {
    return ws_cpu_has_bit_instructions() ? take_faster(devices, plan, text, rows, zone, line)
                                         : take_fast(devices, plan, text, rows, zone, line);
}

void ws_devices_restart(ws_devices *devices) {
    if (devices->layout->interleaving.count == 1 || !devices->latest)
        return;
    ws_devices_skip_row(devices);
    devices->latest->turn = devices->layout->interleaving.count - 1;
}

void ws_devices_free(ws_devices *devices) {
    for (size_t i = 0; i < devices->group_count; i++) {
        for (size_t j = 0; j < devices->layout->interleaving.count * devices->layout->reading_count;
             j++)
            ws_log_series_free(&devices->groups[i]->series[j]);
        free(devices->groups[i]->series);
        free(devices->groups[i]);
    }
    free(devices->groups);
    free(devices->held_values);
    ws_intervals_free(&devices->intervals);
    ws_names_free(&devices->keys);
}
