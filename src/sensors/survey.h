/* What a run would measure here, found by sampling for a moment. */
#pragma once

#include "format/records.h"

typedef struct ws_surveyed_channel {
    ws_record *record; /* a channel record */
    ws_sample_record first;
    ws_sample_record last;
    bool sampled;
} ws_surveyed_channel;

typedef struct ws_surveyed_problem {
    const char *backend;
    char *cause;
    char *fix; /* a shell command, or empty */
    bool absent;
} ws_surveyed_problem;

typedef struct ws_survey {
    ws_surveyed_channel *channels; /* by back end and name */
    size_t channel_count;
    size_t channel_capacity;
    ws_surveyed_problem *problems;
    size_t problem_count;
    size_t problem_capacity;
    double watts_per_core; /* of an estimate */
    bool failed;
} ws_survey;

/* Free the survey whatever this returns. */
bool ws_survey_take(ws_survey *survey, wattspan_error *error);
void ws_survey_free(ws_survey *survey);

/* NAN if it gave no energy. */
double ws_surveyed_watts(const ws_surveyed_channel *channel);
