#include "helpers/testing.h"

#include "output/csv.h"
#include "output/decimal.h"
#include "output/staged_file.h"
#include "output/trace_lanes.h"
#include "support/system.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void csv_cells_stay_text(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {NULL, ""},
        {"", "\"\""},
        {"a=b, \"c\"\n", "\"a=b, \"\"c\"\"\n\""},
        {"=1", "\"'=1\""},
        {" \n-1", "\"' \n-1\""},
        {"\tx", "\"'\tx\""},
        {"\xef\xbc\x9dx", "\"'\xef\xbc\x9dx\""},
        {"\xffx\xc3", "\"\xef\xbf\xbdx\xef\xbf\xbd\""},
    };
    for (size_t i = 0; i < WS_COUNT(cases); i++) {
        ws_buffer out = {0};
        ws_csv_text(&out, cases[i][0]);
        assert_string_equal(ws_buffer_string(&out), cases[i][1]);
        ws_buffer_free(&out);
    }
}

static void decimals_are_exact(void **state) {
    (void)state;
    static const struct {
        int64_t value;
        unsigned decimals;
        const char *text;
    } cases[] = {{0, 0, "0"},
                 {100, 0, "100"},
                 {0, 3, "0.0"},
                 {10000, 3, "10.0"},
                 {-50, 3, "-0.05"},
                 {INT64_MAX, 9, "9223372036.854775807"},
                 {INT64_MIN, 22, "-0.0009223372036854775808"}};
    for (size_t i = 0; i < WS_COUNT(cases); i++) {
        ws_buffer out = {0};
        ws_put_decimal(&out, cases[i].value, cases[i].decimals);
        assert_string_equal(ws_buffer_string(&out), cases[i].text);
        ws_buffer_free(&out);
    }
}

static void rounding_keeps_fifteen_digits(void **state) {
    (void)state;
    uint64_t seed = 1;
    ws_buffer out = {0};
    for (int i = 0; i < 20000; i++) {
        double value = ldexp((double)(int64_t)test_random(&seed), -(i % 140));
        out.size = 0;
        ws_put_rounded(&out, value);
        assert_near(strtod(ws_buffer_string(&out), NULL), value, fabs(value) * 6e-15);
    }
    ws_buffer_free(&out);
}

/* Lanes. An event is here the slice itself, with its lane. */

typedef struct placed {
    ws_slice slice;
    ptrdiff_t lane;
} placed;

static ws_trace_lane *place(ws_trace_lanes *lanes, ws_slice slice, ws_buffer *out) {
    ws_trace_lane *lane = ws_trace_lanes_choose(lanes, slice);
    placed event = {slice, lane - lanes->items};
    ws_trace_lane_add(lane, slice, &(ws_buffer){.data = (uint8_t *)&event, .size = sizeof event},
                      out);
    return lane;
}

/* Starts and stops at random, often at the same instant. Returns the number of lanes. */
static size_t play(uint64_t seed, bool overlaps, size_t count, ws_buffer *out) {
    struct {
        ws_slice slice;
        uint64_t id;
    } open[8];
    size_t depth = 0;
    int64_t time = 0;
    ws_trace_lanes lanes = {0};
    for (uint64_t id = 1; id <= count || depth; time += (int64_t)(test_random(&seed) % 2)) {
        if (id <= count && (depth == 0 || (depth < WS_COUNT(open) && test_random(&seed) % 2))) {
            open[depth].slice = (ws_slice){time, 0, depth ? open[depth - 1].id : 0};
            open[depth++].id = id++;
            continue;
        }
        size_t ending = overlaps ? test_random(&seed) % depth : depth - 1;
        open[ending].slice.end = time;
        place(&lanes, open[ending].slice, out);
        memmove(&open[ending], &open[ending + 1], (--depth - ending) * sizeof *open);
    }
    size_t lane_count = lanes.count;
    ws_trace_lanes_finish(&lanes, out);
    return lane_count;
}

static void assert_nested_or_apart(ws_slice first, ws_slice second) {
    bool apart = first.end <= second.start || second.end <= first.start;
    bool encloses = first.start <= second.start && second.end <= first.end;
    bool enclosed_later = second.start < first.start && first.end <= second.end;
    assert_true(apart || encloses || enclosed_later);
}

static void a_lane_holds_no_overlap_and_parents_come_first(void **state) {
    (void)state;
    enum { COUNT = 300 };
    for (uint64_t seed = 0; seed < 200; seed++) {
        ws_buffer out = {0};
        size_t lane_count = play(seed, seed % 2, COUNT, &out);
        assert_true(seed % 2 ? lane_count > 1 : lane_count == 1);
        assert_int_equal(out.size, COUNT * sizeof(placed));
        const placed *events = (const placed *)(void *)out.data;
        for (size_t i = 0; i < COUNT; i++)
            for (size_t j = i + 1; j < COUNT; j++)
                if (events[i].lane == events[j].lane)
                    assert_nested_or_apart(events[i].slice, events[j].slice);
        ws_buffer_free(&out);
    }
}

static void lanes_forget_old_spans(void **state) {
    (void)state;
    ws_trace_lanes lanes = {0};
    ws_buffer out = {0};
    for (int64_t i = 0; i < 5000; i++)
        assert_int_equal(place(&lanes, (ws_slice){i, i + 1, 7}, &out)->count, 1);
    for (int64_t i = 5000; i < 10000; i++)
        assert_in_range(place(&lanes, (ws_slice){i, i + 1, (uint64_t)i}, &out)->count, 1, 1024);
    assert_int_equal(lanes.count, 1);
    ws_trace_lanes_finish(&lanes, &out);
    assert_int_equal(out.size, 10000 * sizeof(placed));
    ws_buffer_free(&out);
}

/* Staged files */

static int entries_in(const char *folder) {
    DIR *listing = opendir(folder);
    int count = -2;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

static void assert_content(const char *path, const char *expected) {
    char text[16];
    assert_true(ws_read_small_file(path, text, sizeof text));
    assert_string_equal(text, expected);
}

static void a_file_is_replaced_only_by_a_commit(void **state) {
    char path[PATH_MAX];
    char link[PATH_MAX];
    snprintf(path, sizeof path, "%s/old", (char *)*state);
    snprintf(link, sizeof link, "%s/link", (char *)*state);
    test_write_file(path, "old", 3);
    assert_true(chmod(path, 0640) == 0 && symlink("old", link) == 0);
    for (int commit = 0; commit < 2; commit++) {
        ws_staged_file file;
        assert_true(ws_staged_open(&file, link, false, NULL));
        ws_buffer_text(&file.pending, "new");
        assert_content(path, "old");
        if (commit)
            assert_true(ws_staged_commit(&file, NULL));
        else
            ws_staged_discard(&file);
        assert_content(path, commit ? "new" : "old");
        assert_int_equal(entries_in(*state), 2);
    }
    struct stat status;
    assert_true(stat(path, &status) == 0 && (status.st_mode & 0777) == 0640);
}

static void folders_are_made_only_by_a_commit_that_works(void **state) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/a//b/%0300d", (char *)*state, 0);
    ws_staged_file file;
    wattspan_error error;
    assert_false(ws_staged_open(&file, path, false, &error));
    assert_int_equal(error.code, WATTSPAN_NOT_FOUND);
    assert_true(ws_staged_open(&file, path, true, NULL));
    assert_false(ws_staged_commit(&file, NULL)); /* the name is too long */
    assert_int_equal(entries_in(*state), 0);

    path[strlen(path) - 200] = 0;
    assert_true(ws_staged_open(&file, path, true, NULL));
    ws_buffer_text(&file.pending, "new");
    assert_true(ws_staged_commit(&file, NULL));
    assert_content(path, "new");
    assert_int_equal(entries_in(*state), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_cells_stay_text),
        cmocka_unit_test(decimals_are_exact),
        cmocka_unit_test(rounding_keeps_fifteen_digits),
        cmocka_unit_test(a_lane_holds_no_overlap_and_parents_come_first),
        cmocka_unit_test(lanes_forget_old_spans),
        test_in_folder(a_file_is_replaced_only_by_a_commit),
        test_in_folder(folders_are_made_only_by_a_commit_that_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
