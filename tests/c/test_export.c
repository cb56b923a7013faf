#include "helpers/recorded.h"

#include "output/export.h"

#include <stdio.h>
#include <string.h>

enum { STEPS = 3000 };

static void record(test_recording *recording, const char *folder) {
    test_record(recording, folder);
    wattspan_timer *outer = wattspan_get_timer(recording->run, "=outer", 0);
    wattspan_timer *inner = wattspan_get_timer(recording->run, "inner", 0);
    for (int step = 0; step < STEPS; step++) {
        wattspan_start(outer);
        wattspan_start_with(inner, "{\"not closed");
        wattspan_stop(step % 3 ? inner : outer);
        wattspan_stop(step % 3 ? outer : inner);
    }
    wattspan_start(outer);
    assert_int_equal(wattspan_fail(recording->run, NULL), 0);
    test_read(recording);
}

static int lines_with(const char *path, const char *text) {
    FILE *file = fopen(path, "r");
    if (!file)
        return -1;
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, file);)
        count += strstr(line, text) != NULL;
    fclose(file);
    return count;
}

static bool export_to(const char *path, ws_exporter *write, const ws_run *run,
                      wattspan_error *error) {
    ws_staged_file file;
    assert_true(ws_staged_open(&file, path, false, error));
    if (write(run, WS_ALL_RANKS, &file, error))
        return ws_staged_commit(&file, error);
    ws_staged_discard(&file);
    return false;
}

static void every_span_is_written_once(void **state) {
    test_recording recording = {0};
    record(&recording, *state);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/out", (char *)*state);

    assert_true(export_to(path, ws_export_csv, recording.read, NULL));
    assert_int_equal(lines_with(path, ",\"'=outer\","), STEPS);
    assert_int_equal(lines_with(path, ",\"{\"\"not closed\"\n"), STEPS);

    assert_true(export_to(path, ws_export_trace, recording.read, NULL));
    assert_int_equal(lines_with(path, "\"name\":\"=outer\""), STEPS);
    assert_int_equal(lines_with(path, "\"name\":\"=outer (open)\""), 1);
    assert_int_equal(lines_with(path, "\"metadata\":\"{\\\"not closed\"}"), STEPS);
    assert_int_equal(lines_with(path, "main thread, overlapping"), 1);
    test_recording_free(&recording);
}

static void a_full_disk_stops_the_walk(void **state) {
    test_recording recording = {0};
    record(&recording, *state);
    ws_exporter *const exporters[] = {ws_export_csv, ws_export_trace};
    for (size_t i = 0; i < WS_COUNT(exporters); i++) {
        wattspan_error error;
        assert_false(export_to("/dev/full", exporters[i], recording.read, &error));
        assert_string_equal(error.message, "cannot write /dev/full: No space left on device");
    }
    test_recording_free(&recording);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_folder(every_span_is_written_once),
        test_in_folder(a_full_disk_stops_the_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
