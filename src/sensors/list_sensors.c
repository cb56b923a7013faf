#include "sensors/list_sensors.h"

#include "sensors/sampler.h"
#include "sensors/settings.h"
#include "support/clock.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define WATCH_TIME (1200 * WS_MILLISECOND)

typedef struct lister {
    ws_sensor_list *list;
    atomic_bool any_channel;
} lister;

static void take_record(void *context, const ws_record *record) {
    lister *self = context;
    ws_sensor_list *list = self->list;
    if (list->failed)
        return;
    if (record->kind == WS_RECORD_SAMPLE) {
        ws_listed_channel *channel = &list->channels[record->sample.channel];
        if (!channel->sampled)
            channel->first = record->sample;
        channel->last = record->sample;
        channel->sampled = true;
        return;
    }
    size_t id = record->channel.id;
    ws_record *copy = ws_record_copy(record);
    if (!copy || !WS_RESERVE(list->channels, list->channel_capacity, id + 1)) {
        free(copy);
        list->failed = true;
        return;
    }
    free(list->channels[id].record);
    list->channels[id].record = copy;
    list->channel_count = WS_MAX(list->channel_count, id + 1);
    atomic_store(&self->any_channel, true);
}

static void take_problem(void *context, const ws_sensor_problem *problem) {
    ws_sensor_list *list = ((lister *)context)->list;
    if (!WS_RESERVE(list->problems, list->problem_capacity, list->problem_count + 1)) {
        list->failed = true;
        return;
    }
    ws_listed_problem *kept = &list->problems[list->problem_count++];
    *kept = (ws_listed_problem){problem->backend, strdup(problem->cause), strdup(problem->fix),
                                problem->absent};
    list->failed |= !kept->cause || !kept->fix;
}

static int by_backend_and_name(const void *first, const void *second) {
    const ws_channel_record *a = &((const ws_listed_channel *)first)->record->channel;
    const ws_channel_record *b = &((const ws_listed_channel *)second)->record->channel;
    int order = strcmp(a->backend, b->backend);
    return order ? order : strverscmp(a->name, b->name);
}

static bool is_stored_again(const ws_sensor_list *list, size_t id) {
    for (size_t later = id + 1; later < list->channel_count; later++)
        if (list->channels[later].record &&
            by_backend_and_name(&list->channels[id], &list->channels[later]) == 0)
            return true;
    return false;
}

/* The sampler mends a disturbed counter's readings by storing them again under a new id. */
static void keep_latest_channels(ws_sensor_list *list) {
    size_t kept = 0;
    for (size_t id = 0; id < list->channel_count; id++) {
        if (list->channels[id].record && !is_stored_again(list, id))
            list->channels[kept++] = list->channels[id];
        else
            free(list->channels[id].record);
    }
    list->channel_count = kept;
}

bool ws_list_sensors(ws_sensor_list *list, wattspan_error *error) {
    ws_sensor_settings settings;
    ws_sensor_settings_read(&settings, 0, NULL);
    *list = (ws_sensor_list){.watts_per_core = settings.watts_per_core};
    lister self = {.list = list};
    ws_clock_init();
    ws_sampler *sampler = ws_sampler_start(&(ws_sampler_options){
        .origin = ws_now(), .put = take_record, .problem = take_problem, .context = &self});
    if (!sampler)
        return ws_fail_errno(error, "cannot start a thread to read the sensors");
    struct timespec pause = ws_timespec(atomic_load(&self.any_channel) ? WATCH_TIME : 0);
    nanosleep(&pause, NULL);
    ws_sampler_stop(sampler, ws_now());
    if (list->failed)
        return ws_fail_memory(error);
    keep_latest_channels(list);
    if (list->channels)
        qsort(list->channels, list->channel_count, sizeof *list->channels, by_backend_and_name);
    return true;
}

void ws_sensor_list_free(ws_sensor_list *list) {
    for (size_t i = 0; i < list->channel_count; i++)
        free(list->channels[i].record);
    for (size_t i = 0; i < list->problem_count; i++) {
        free(list->problems[i].cause);
        free(list->problems[i].fix);
    }
    free(list->channels);
    free(list->problems);
    *list = (ws_sensor_list){0};
}

double ws_listed_watts(const ws_listed_channel *channel) {
    const ws_sample_record *first = &channel->first;
    const ws_sample_record *last = &channel->last;
    int64_t known = (int64_t)(last->time - first->time) - (int64_t)(last->missed - first->missed);
    return known > 0 ? (double)(last->microjoules - first->microjoules) * 1e3 / (double)known : NAN;
}
