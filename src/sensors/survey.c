#include "sensors/survey.h"

#include "sensors/sampler.h"
#include "sensors/settings.h"
#include "support/clock.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define WATCH_TIME (1200 * WS_MILLISECOND)

typedef struct surveyor {
    ws_survey *survey;
    atomic_bool any_channel;
} surveyor;

static void take_record(void *context, const ws_record *record) {
    surveyor *self = context;
    ws_survey *survey = self->survey;
    if (survey->failed)
        return;
    if (record->kind == WS_RECORD_SAMPLE) {
        ws_surveyed_channel *channel = &survey->channels[record->sample.channel];
        if (!channel->sampled)
            channel->first = record->sample;
        channel->last = record->sample;
        channel->sampled = true;
        return;
    }
    size_t id = record->channel.id;
    ws_record *copy = ws_record_copy(record);
    if (!copy || !WS_RESERVE(survey->channels, survey->channel_capacity, id + 1)) {
        free(copy);
        survey->failed = true;
        return;
    }
    free(survey->channels[id].record);
    survey->channels[id].record = copy;
    survey->channel_count = WS_MAX(survey->channel_count, id + 1);
    atomic_store(&self->any_channel, true);
}

static void take_problem(void *context, const ws_sensor_problem *problem) {
    ws_survey *survey = ((surveyor *)context)->survey;
    if (!WS_RESERVE(survey->problems, survey->problem_capacity, survey->problem_count + 1)) {
        survey->failed = true;
        return;
    }
    ws_surveyed_problem *kept = &survey->problems[survey->problem_count++];
    *kept = (ws_surveyed_problem){problem->backend, strdup(problem->cause), strdup(problem->fix),
                                  problem->absent};
    survey->failed |= !kept->cause || !kept->fix;
}

static int by_backend_and_name(const void *first, const void *second) {
    const ws_channel_record *a = &((const ws_surveyed_channel *)first)->record->channel;
    const ws_channel_record *b = &((const ws_surveyed_channel *)second)->record->channel;
    int order = strcmp(a->backend, b->backend);
    return order ? order : strverscmp(a->name, b->name);
}

bool ws_survey_take(ws_survey *survey, wattspan_error *error) {
    ws_sensor_settings settings;
    ws_sensor_settings_read(&settings, 0, NULL);
    *survey = (ws_survey){.watts_per_core = settings.watts_per_core};
    surveyor self = {.survey = survey};
    ws_clock_init();
    ws_sampler *sampler = ws_sampler_start(&(ws_sampler_options){
        .origin = ws_now(), .put = take_record, .problem = take_problem, .context = &self});
    if (!sampler)
        return ws_fail_errno(error, "cannot start a thread to read the sensors");
    struct timespec pause = ws_timespec(atomic_load(&self.any_channel) ? WATCH_TIME : 0);
    nanosleep(&pause, NULL);
    ws_sampler_stop(sampler);
    if (survey->failed)
        return ws_fail_memory(error);
    if (survey->channels)
        qsort(survey->channels, survey->channel_count, sizeof *survey->channels,
              by_backend_and_name);
    return true;
}

void ws_survey_free(ws_survey *survey) {
    for (size_t i = 0; i < survey->channel_count; i++)
        free(survey->channels[i].record);
    for (size_t i = 0; i < survey->problem_count; i++) {
        free(survey->problems[i].cause);
        free(survey->problems[i].fix);
    }
    free(survey->channels);
    free(survey->problems);
    *survey = (ws_survey){0};
}

double ws_surveyed_watts(const ws_surveyed_channel *channel) {
    const ws_sample_record *first = &channel->first;
    const ws_sample_record *last = &channel->last;
    int64_t known = (int64_t)(last->time - first->time) - (int64_t)(last->missed - first->missed);
    return known > 0 ? (double)(last->microjoules - first->microjoules) * 1e3 / (double)known : NAN;
}
