#include "helpers/testing.h"

#include "output/energy.h"
#include "powerlog/integrate/fast.h"
#include "powerlog/text/number.h"
#include "powerlog/text/timestamp.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define START INT64_C(1767261600) /* 2026-01-01 10:00:00 UTC */

static const char *save(void **state, ws_buffer *text) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/log", (const char *)*state);
    assert_false(text->failed);
    test_write_file(path, text->data, text->size);
    ws_buffer_free(text);
    return path;
}

static ws_log *read_text(void **state, const char *content, ws_log_options options) {
    ws_buffer text = {0};
    ws_buffer_text(&text, content);
    wattspan_error error = {0};
    ws_log *log = ws_log_read(save(state, &text), &options, &error);
    assert_string_equal(error.message, "");
    return log;
}

static char *result_of(const char *path, ws_log_options options) {
    wattspan_error error = {0};
    ws_log *log = ws_log_read(path, &options, &error);
    assert_string_equal(error.message, "");
    ws_energy energy;
    assert_true(ws_integrate(&energy, &log, 1, NAN, NAN, &error));
    assert_true(energy.joules > 0);
    ws_buffer out = {0};
    ws_put_energy_json(&out, &energy);
    ws_put_energy_text(&(ws_terminal){.out = &out}, &energy);
    ws_energy_free(&energy);
    ws_log_free(log);
    return ws_buffer_take(&out);
}

static void numbers_agree_with_strtod(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        char text[64];
        double value =
            (double)test_random_bits(&seed, 60) / (double)(1 + test_random_bits(&seed, 40));
        snprintf(text, sizeof text, i % 2 ? "%.*f" : "%.*e", i % 23, value);
        ws_number number;
        assert_true(ws_scan_number(ws_cell_of(text), '.', &number));
        assert_near(ws_number_value(&number), strtod(text, NULL), 1e-15 * (1 + 2 * value));
    }
}

static void dates_agree_with_libc(void **state) {
    (void)state;
    static const char *const patterns[] = {"%F %T",       "%Y/%m/%d %T",    "%d.%m.%Y %I:%M:%S %p",
                                           "%d %b %Y %T", "%a %b %e %T %Y", "%Y%m%dT%H%M%SZ"};
    uint64_t seed = 2;
    for (size_t i = 0; i < 20000; i++) {
        time_t seconds = (time_t)(test_random(&seed) % 4100000000U);
        struct tm parts;
        char text[64];
        strftime(text, sizeof text, patterns[i % WS_COUNT(patterns)], gmtime_r(&seconds, &parts));
        ws_timestamp stamp;
        int64_t time = 0;
        assert_true(ws_parse_timestamp(ws_cell_of(text), &stamp) &&
                    ws_timestamp_local(&stamp, WS_DAY_FIRST, &time));
        assert_int_equal(time, seconds * WS_SECOND);
    }
}

typedef struct dialect {
    const char *header;
    const char *clock; /* for strftime; NULL for Unix seconds */
    const char *row;   /* the time, nanoseconds, GPU, watts, hundredths */
    int nanoseconds_each;
    int gpus;
} dialect;

static const dialect dialects[] = {
    {"Time,Power", "%F %T", "%1$s.%2$09d,%4$d%5$02d%3$d", 1, 1},
    {"timestamp, index, power.draw [W], pstate", "%Y/%m/%d %T", "%s.%03d, %d, %d.%02d W, P0",
     1000000, 4},
    {"timestamp, power.draw [W], name", "%Y/%m/%d %T", "%1$s.%2$03d, %4$d.%5$02d W, L4 %3$.0d",
     1000000, 3},
    {"uuid;time;power_w", "%d.%m.%Y %T", "GPU-0123456789-%3$d;%1$s,%2$06d+01:00;%4$d,%5$02d", 1000,
     2},
    {"time\tgpu\tgpu_w\tcpu_w\t", NULL, "%s.%06d\t%d\t%d\t%d\t", 1000, 2},
};

static void put_mishap(ws_buffer *text, const dialect *kind, uint64_t *seed) {
    static const char strays[] = "\"#- ,;.:9xe\r\n";
    uint64_t choice = test_random(seed) % 1500;
    if (choice < 6)
        text->data[text->size - 1 - test_random(seed) % 20] =
            (uint8_t)strays[test_random(seed) % sizeof strays];
    else if (choice == 6)
        text->size -= test_random(seed) % 20;
    else if (choice == 7)
        ws_buffer_printf(text, "\n%s", kind->header);
}

static void write_log(ws_buffer *text, const dialect *kind, uint64_t seed, int rows) {
    const char *line_end = seed % 2 ? "\n" : "\r\n";
    ws_buffer_printf(text, "%s%s", kind->header, line_end);
    int64_t time = START * WS_SECOND;
    for (int i = 0; i < rows; i++) {
        time += i % kind->gpus ? WS_MILLISECOND
                               : 300 * WS_MILLISECOND + (int64_t)(test_random(&seed) % 999999);
        time += i % 9996 == 9984 ? WS_HOUR : 0;
        char clock[64];
        struct tm parts;
        time_t seconds = time / WS_SECOND;
        if (kind->clock)
            strftime(clock, sizeof clock, kind->clock, gmtime_r(&seconds, &parts));
        else
            snprintf(clock, sizeof clock, "%lld", (long long)seconds);
        ws_buffer_printf(text, kind->row, clock, (int)(time % WS_SECOND) / kind->nanoseconds_each,
                         i % kind->gpus, 5 + (int)(test_random(&seed) % 300),
                         (int)(test_random(&seed) % 100));
        if (i > 3000)
            put_mishap(text, kind, &seed);
        ws_buffer_text(text, line_end);
    }
}

static void the_fast_path_takes_clean_rows(void **state) {
    (void)state;
    for (size_t i = 0; i < WS_COUNT(dialects); i++) {
        ws_buffer text = {0};
        write_log(&text, &dialects[i], i, 50);
        ws_line lines[51];
        const char *p = ws_buffer_string(&text);
        for (size_t j = 0; j < WS_COUNT(lines); j++, p = strchr(p, '\n') + 1)
            lines[j] = (ws_line){{p, p + strcspn(p, "\r\n")}, j + 1, true};
        ws_log *log = calloc(1, sizeof *log);
        ws_log_diagnostics diagnostics = {.log = log, .options = &(ws_log_options){0}};
        ws_layout layout;
        ws_fast_plan plan;
        assert_true(ws_find_layout(&layout, (ws_head){lines, WS_COUNT(lines)}, &diagnostics));
        assert_true(ws_fast_plan_for(&layout, &plan));
        assert_true(ws_buffer_reserve(&text, WS_FAST_PADDING));
        memset(text.data + text.size, 0, WS_FAST_PADDING);
        ws_fast_row *rows = malloc(WS_FAST_ROW_BYTES);
        assert_int_equal(ws_fast_parse(&plan, (char *)text.data, text.size, rows), 52);
        for (size_t j = 1; j <= 50; j++)
            assert_true(ws_fast_row_at(&plan, rows, j)->time != WS_DECLINED);
        free(rows);
        ws_layout_free(&layout);
        ws_log_free(log);
        ws_buffer_free(&text);
    }
}

static void both_paths_agree(void **state) {
    for (size_t i = 0; i < 2 * WS_COUNT(dialects); i++) {
        ws_buffer text = {0};
        write_log(&text, &dialects[i % WS_COUNT(dialects)], i,
                  i < WS_COUNT(dialects) ? 70000 : 9000);
        const char *path = save(state, &text);
        ws_log_options options = {.totals_only = i % 2,
                                  .rule = i % 3 ? WS_RULE_EXACT : WS_RULE_ZEUS};
        char *fast = result_of(path, options);
        options.general_only = true;
        char *general = result_of(path, options);
        assert_string_equal(fast, general);
        free(fast);
        free(general);
    }
}

static void every_sample_log_reads(void **state) {
    (void)state;
    glob_t found;
    assert_int_equal(glob(SAMPLE_LOGS "/*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        free(result_of(found.gl_pathv[i], (ws_log_options){.period = 1}));
    globfree(&found);
}

static void segments_come_back_from_the_temporary_file(void **state) {
    enum { ROWS = 100000 };
    ws_buffer text = {0};
    ws_buffer_text(&text, "time,gpu0_w,gpu1_w\n");
    for (int i = 0; i < ROWS; i++)
        ws_buffer_printf(&text, "%lld,%d,7\n", (long long)START + i, i);
    const char *path = save(state, &text);
    ws_log *log = ws_log_read(path, &(ws_log_options){.offset = 0.5}, NULL);
    ws_log_cursor cursor;
    ws_log_cursor_open(&cursor, log, 0);
    int count = 0;
    for (ws_power_segment segment; ws_log_cursor_next(&cursor, &segment); count++) {
        assert_int_equal(segment.start, (START + count) * WS_SECOND + WS_SECOND / 2);
        assert_true(segment.start_watts == count && segment.end_watts == count + 1);
    }
    assert_int_equal(count, ROWS - 1);
    assert_true(log->channels[1].kind == WS_CHANNEL_GPU && log->channels[1].index == 1);
    assert_near((double)log->channels[1].resolution, 1e9, 1e7);

    setenv("TMPDIR", "/no/such/folder", 1);
    wattspan_error error;
    assert_null(ws_log_read(path, NULL, &error));
    assert_non_null(strstr(error.message, "/no/such/folder"));
    ws_log *merged = ws_log_read(path, &(ws_log_options){.totals_only = true}, NULL);
    unsetenv("TMPDIR");
    assert_near(merged->channels[0].joules, log->channels[0].joules, 1e-3);
    ws_log_free(merged);
    ws_log_free(log);
}

static void a_run_places_a_log_that_has_no_dates(void **state) {
    static const struct {
        const char *text;
        const char *zone;
        int64_t first; /* seconds from the run's start */
    } cases[] = {
        {"time,w\n11:59:00,1\n12:01:00,1\n", "+02:00", -60},
        {"time,w\n23:59:00,1\n00:05:00,1\n", "-10:00", -60},
        {"time,w\n20:00:00,1\n04:00:00,1\n11:00:00,1\n", "UTC", -14 * 3600},
        {"time,w\n10:30:00,1\n10:31:00,1\n", "UTC", 1800},
        {"seconds,w\n500,1\n501,1\n", "UTC", 0},
        {"time,w\n2026-01-01 12:00:00,1\n2026-01-01 12:00:01,1\n", "+02:00", 0},
        {"Time,Power\n2026-01-01 10:00:00.0,9000\n2026-01-01 10:00:01.0,9000\n", "+02:00", 0},
    };
    for (size_t i = 0; i < WS_COUNT(cases); i++) {
        ws_log *log = read_text(
            state, cases[i].text,
            (ws_log_options){.run_start = START * WS_SECOND, .default_tz = cases[i].zone});
        assert_int_equal(log->first, (START + cases[i].first) * WS_SECOND);
        ws_log_free(log);
    }
    int64_t second_of_january = START * WS_SECOND + WS_DAY;
    ws_log *log = read_text(state, "time,w\n01/02/2026 10:00,1\n01/02/2026 10:01,1\n",
                            (ws_log_options){.run_start = second_of_january, .tz = "Z"});
    assert_int_equal(log->first, second_of_january);
    ws_log_free(log);
}

static void the_public_function_gives_json(void **state) {
    (void)state;
    char *text = wattspan_energy_json(SAMPLE_LOGS "/zeus.csv", NAN, 1, NULL);
    assert_non_null(strstr(text, "{\"joules\":105"));
    free(text);
    wattspan_error error;
    assert_null(wattspan_energy_json(SAMPLE_LOGS "/zeus.csv", 9, NAN, &error));
    assert_int_equal(error.code, WATTSPAN_BAD_ARGUMENT);
    assert_null(wattspan_energy_json(NULL, NAN, NAN, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_agree_with_strtod),
        cmocka_unit_test(dates_agree_with_libc),
        cmocka_unit_test(the_fast_path_takes_clean_rows),
        test_in_folder(both_paths_agree),
        cmocka_unit_test(every_sample_log_reads),
        test_in_folder(segments_come_back_from_the_temporary_file),
        test_in_folder(a_run_places_a_log_that_has_no_dates),
        cmocka_unit_test(the_public_function_gives_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
