/* Records a run in a test's folder, and reads it back. */
#pragma once

#include "analysis/report.h"
#include "helpers/testing.h"

#include <stdatomic.h>

typedef struct test_recording {
    wattspan_run *run;
    atomic_int warning_count;
    char last_warning[2048];
    ws_run *read;
    ws_report report;
} test_recording;

void test_record(test_recording *recording, const char *folder);

/* Reads the run as it is on disk now. */
void test_read(test_recording *recording);
void test_finish_and_read(test_recording *recording);

/* `path` is names from the root, with a space between. Fails if there is no such row. */
const ws_timer_row *test_row(const test_recording *recording, const char *path);

/* Over all places of the timer. */
uint64_t test_calls(const test_recording *recording, const char *name);

void test_recording_free(test_recording *recording);
