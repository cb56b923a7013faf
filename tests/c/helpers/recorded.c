#include "helpers/recorded.h"

#include "analysis/open_run.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void keep_warning(const char *message, void *context) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    test_recording *recording = context;
    pthread_mutex_lock(&lock);
    recording->warning_count++;
    snprintf(recording->last_warning, sizeof recording->last_warning, "%s", message);
    pthread_mutex_unlock(&lock);
}

void test_record(test_recording *recording, const char *folder) {
    *recording = (test_recording){0};
    wattspan_options options = {.size = sizeof options,
                                .dir = folder,
                                .energy = WATTSPAN_ENERGY_OFF,
                                .warn = keep_warning,
                                .warn_context = recording};
    recording->run = wattspan_open("test", &options, NULL);
}

void test_recording_free(test_recording *recording) {
    if (!recording->read)
        return;
    ws_report_free(&recording->report);
    ws_run_close(recording->read);
    recording->read = NULL;
}

void test_read(test_recording *recording) {
    test_recording_free(recording);
    wattspan_error error = {0};
    recording->read = ws_run_open(wattspan_run_path(recording->run), WS_INDEXED, &error);
    if (!recording->read ||
        !ws_report_make(recording->read, WS_ALL_RANKS, &recording->report, &error))
        fail_msg("%s", error.message);
}

void test_finish_and_read(test_recording *recording) {
    assert_int_equal(wattspan_finish(recording->run, NULL), WATTSPAN_OK);
    test_read(recording);
    assert_int_equal(recording->report.damaged, 0);
}

const ws_timer_row *test_row(const test_recording *recording, const char *path) {
    uint32_t node = WS_ROOT_NODE;
    for (const char *rest = path; *rest && node != WS_NO_NODE; rest += strspn(rest, " ")) {
        char name[64];
        int length = (int)strcspn(rest, " ");
        snprintf(name, sizeof name, "%.*s", length, rest);
        node = ws_tree_find(&recording->read->tree, node, name);
        rest += length;
    }
    const ws_timer_row *row = node == WS_NO_NODE ? NULL : ws_report_row(&recording->report, node);
    if (!row)
        fail_msg("the report has no row for '%s'", path);
    return row;
}

uint64_t test_calls(const test_recording *recording, const char *name) {
    uint64_t calls = 0;
    for (size_t i = 0; i < recording->report.timer_count; i++) {
        const ws_timer_row *row = &recording->report.timers[i];
        if (strcmp(recording->read->tree.nodes[row->node].name, name) == 0)
            calls += row->calls;
    }
    return calls;
}
