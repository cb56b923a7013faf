#include "helpers/testing.h"
#include "output/decimal.h"
#include "output/json.h"
#include "output/table.h"
#include "support/checksum.h"
#include "support/clock.h"
#include "support/histogram.h"
#include "support/names.h"
#include "support/units.h"
#include "support/varint.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void varints_come_back_and_notice_a_cut(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        uint64_t value = test_random_bits(&seed, 64);
        uint8_t bytes[WS_VARINT_MAX];
        uint8_t *end = ws_varint_put(bytes, value);
        long expected = 1;
        while (expected < 9 && value >> (7 * expected))
            expected++;
        assert_int_equal(end - bytes, expected);
        ws_cursor whole = {.at = bytes, .end = end};
        assert_int_equal(ws_cursor_varint(&whole), value);
        assert_true(!whole.failed && whole.at == end);
        ws_cursor cut = {.at = bytes, .end = end - 1};
        ws_cursor_varint(&cut);
        assert_true(cut.failed);
        assert_int_equal(ws_zigzag(ws_unzigzag(value)), value);
    }
}

static void both_checksums_give_the_published_value_and_agree(void **state) {
    (void)state;
    assert_int_equal(ws_crc32c("123456789", 9), 0xe3069283);
    uint64_t seed = 2;
    static uint8_t bytes[20000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)test_random(&seed);
    for (int i = 0; i < 500; i++) {
        size_t offset = test_random(&seed) % 16;
        size_t size = test_random_bits(&seed, 14);
        assert_int_equal(ws_crc32c(bytes + offset, size), ws_crc32c_portable(bytes + offset, size));
    }
}

static int compare_values(const void *left, const void *right) {
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

static void histogram_quantiles_are_within_one_percent(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t random = seed;
        uint64_t values[1001];
        ws_histogram histogram = {0};
        for (size_t i = 0; i < WS_COUNT(values); i++) {
            values[i] = test_random_bits(&random, 24 + (unsigned)seed);
            unsigned bucket = ws_histogram_bucket(values[i]);
            assert_true(ws_histogram_low(bucket) <= values[i]);
            assert_true(values[i] < ws_histogram_low(bucket + 1));
            assert_true(ws_histogram_add(&histogram, bucket, 1));
        }
        qsort(values, WS_COUNT(values), sizeof *values, compare_values);
        for (int rank = 0; rank <= 1000; rank += 125)
            assert_near(ws_histogram_quantile(&histogram, rank / 1000.0), (double)values[rank],
                        0.008 * (double)values[rank]);
        ws_histogram_free(&histogram);
    }
}

static void names_keep_their_numbers(void **state) {
    (void)state;
    ws_names names = {0};
    char name[16];
    for (uint32_t i = 0; i < 2000; i++) {
        snprintf(name, sizeof name, "n%u", i % 1000);
        assert_int_equal(ws_names_find(&names, name), i < 1000 ? WS_NO_NAME : i - 1000);
        assert_int_equal(ws_names_add(&names, name), i % 1000);
    }
    ws_names_free(&names);
}

static void the_clock_keeps_pace_with_the_kernel(void **state) {
    (void)state;
    ws_clock_init();
    int64_t outer = ws_system_time(CLOCK_MONOTONIC);
    int64_t ours = ws_now();
    nanosleep(&(struct timespec){.tv_nsec = 50 * WS_MILLISECOND}, NULL);
    ours = ws_now() - ours;
    outer = ws_system_time(CLOCK_MONOTONIC) - outer;
    assert_in_range(ours, 49900 * WS_MICROSECOND, outer + outer / 500);
}

static void json_stays_valid(void **state) {
    (void)state;
    ws_buffer out = {0};
    ws_json json = {.out = &out};
    ws_json_list(&json, NULL);
    ws_json_string(&json, NULL, "a\"\\\n\xff\xc3\xa9");
    ws_json_number(&json, NULL, NAN);
    ws_json_number(&json, NULL, 3);
    ws_json_number(&json, NULL, -0.1);
    ws_json_number(&json, NULL, 1e-30);
    ws_json_list_end(&json);
    assert_string_equal(ws_buffer_string(&out),
                        "[\"a\\\"\\\\\\u000a\\ufffd\xc3\xa9\",null,3.0,-0.1,1e-30]");
    uint64_t seed = 3;
    for (int i = 0; i < 2000; i++) {
        double value = ldexp((double)test_random(&seed), (int)(test_random(&seed) % 200) - 150);
        ws_buffer_truncate(&out, 0);
        ws_put_double(&out, value);
        assert_true(strtod(ws_buffer_string(&out), NULL) == value);
    }
    ws_buffer_free(&out);
}

static void units_have_three_digits(void **state) {
    (void)state;
    assert_string_equal(ws_show_seconds(0.00099996).text, "1.00 ms");
    assert_string_equal(ws_show_seconds(0.01234).text, "12.3 ms");
    assert_string_equal(ws_show_seconds(59.97).text, "1m 00s");
    assert_string_equal(ws_show_seconds(7199).text, "2h 00m");
    assert_string_equal(ws_show_joules(999.7).text, "1.00 kJ");
    assert_string_equal(ws_show_joules(NAN).text, "-");
    assert_string_equal(ws_show_percent(0.9996).text, "100%");
    assert_string_equal(ws_show_count(1234567).text, "1,234,567");
}

static void a_table_escapes_its_text_and_drops_columns_to_fit(void **state) {
    (void)state;
    static const ws_column columns[] = {{"name"}, {"extra", true, 1}, {"n", true}};
    ws_buffer out = {0};
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    ws_table_cell(&table, WS_BOLD, "a\x1b[2J");
    ws_table_cell(&table, WS_PLAIN, "dropped");
    ws_table_cell(&table, WS_PLAIN, "12");
    ws_table_finish(&table, &(ws_terminal){.out = &out, .width = 14});
    assert_string_equal(ws_buffer_string(&out), "name       n\na\\x1b[2J  12\n");
    ws_buffer_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_come_back_and_notice_a_cut),
        cmocka_unit_test(both_checksums_give_the_published_value_and_agree),
        cmocka_unit_test(histogram_quantiles_are_within_one_percent),
        cmocka_unit_test(names_keep_their_numbers),
        cmocka_unit_test(the_clock_keeps_pace_with_the_kernel),
        cmocka_unit_test(json_stays_valid),
        cmocka_unit_test(units_have_three_digits),
        cmocka_unit_test(a_table_escapes_its_text_and_drops_columns_to_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
