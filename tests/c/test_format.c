#include "format/limits.h"
#include "format/spans.h"
#include "helpers/testing.h"
#include "store/frame_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { FRAMES = 12 };

static void records_come_back(void **state) {
    (void)state;
    ws_buffer out = {0};
    ws_record_put(&out, WS_RECORD_SCALAR, &(ws_scalar_record){7, INT64_MIN + 1, 99, -0.25});
    ws_record_put(&out, WS_RECORD_NOTE, &(ws_note_record){NULL, "h\xc3\xa9"});
    ws_cursor cursor = {.at = out.data, .end = out.data + out.size};
    ws_record record;
    assert_int_equal(ws_record_next(&cursor, &record), WS_DECODED);
    assert_true(record.scalar.key == 7 && record.scalar.step == INT64_MIN + 1 &&
                record.scalar.time == 99 && record.scalar.value == -0.25);
    assert_int_equal(ws_record_next(&cursor, &record), WS_DECODED);
    ws_record *copy = ws_record_copy(&record);
    assert_int_equal(ws_record_next(&cursor, &record), WS_DECODE_END);
    ws_buffer_free(&out);
    assert_string_equal(copy->note.backend, "");
    assert_string_equal(copy->note.text, "h\xc3\xa9");
    free(copy);
}

static ws_decoded decode(const char *bytes, size_t size, ws_record *record) {
    ws_cursor cursor = {.at = (const uint8_t *)bytes, .end = (const uint8_t *)bytes + size};
    return ws_record_next(&cursor, record);
}

static void records_can_grow(void **state) {
    (void)state;
    ws_record record;
    /* A place with one field more, behind a skippable record; then one with a field less. */
    assert_int_equal(decode("\xf0\x03\x55\x04\x09\x0b\x05\x07\x55", 9, &record), WS_DECODED);
    assert_true(record.place.id == 5 && record.place.parent == 2 && record.place.timer == 3);
    assert_int_equal(decode("\x04\x05\x0b\x05", 4, &record), WS_DECODED);
    assert_int_equal(record.place.timer, 0);
    assert_int_equal(decode("\x70\x01", 2, &record), WS_DECODE_NEWER);
    assert_int_equal(decode("\x01\x03\xc7", 3, &record), WS_DECODE_NEWER);
    assert_int_equal(record.process.version, 99);
    /* A place cannot be its own parent. */
    assert_int_equal(decode("\x04\x05\x0b\x0b", 4, &record), WS_DECODE_DAMAGED);
}

static void operations_come_back(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct {
            int64_t time, step;
            uint32_t place;
        } made[200];
        uint64_t random = seed;
        ws_spans_writer writer = {0};
        ws_spans_put_state(&writer, 1, 0);
        for (size_t i = 0; i < WS_COUNT(made); i++) {
            uint64_t step = test_random(&random) % 2 ? (uint64_t)writer.at.step + 1
                                                     : test_random_bits(&random, 64);
            made[i].time = writer.at.time + (int64_t)test_random_bits(&random, 50);
            made[i].step = (int64_t)step;
            made[i].place = test_random(&random) % 2 ? (uint32_t)test_random_bits(&random, 18) : 0;
            if (made[i].place)
                ws_spans_put_start(&writer, made[i].time, made[i].place);
            else
                ws_spans_put_stop(&writer, made[i].time, made[i].step);
        }
        ws_buffer payload = {0};
        ws_spans_put_head(&payload, &(ws_spans_head){.end = writer.at.time});
        ws_buffer_append(&payload, writer.bytes.data, writer.bytes.size);

        ws_spans_reader reader;
        ws_spans_head head;
        ws_operation operation;
        assert_true(ws_spans_get_head(
            (ws_cursor){.at = payload.data, .end = payload.data + payload.size}, &reader, &head));
        assert_int_equal(ws_spans_get_state(&reader).next_serial, 1);
        for (size_t i = 0; i < WS_COUNT(made); i++) {
            assert_int_equal(ws_spans_get_operation(&reader, &operation),
                             made[i].place ? WS_OP_START : WS_OP_STOP);
            assert_int_equal(reader.at.time, made[i].time);
            assert_true(made[i].place ? operation.place == made[i].place
                                      : reader.at.step == made[i].step);
        }
        assert_int_equal(ws_spans_get_operation(&reader, &operation), WS_OP_END);
        assert_false(reader.bytes.failed);
        ws_buffer_free(&payload);
        ws_buffer_free(&writer.bytes);
    }
}

static void amounts_of_work_come_back_exactly(void **state) {
    (void)state;
    uint64_t random = 14;
    for (int round = 0; round < 2000; round++) {
        double amount = (double)test_random_bits(&random, 64) / (round % 2 ? 1 : 1024);
        uint32_t unit = (uint32_t)(test_random(&random) % WS_MAX_UNITS);
        ws_spans_writer writer = {0};
        ws_spans_put_count(&writer, unit, amount);
        ws_spans_put_span_work(&writer, 3, unit, amount);
        ws_spans_put_fold_work(&writer, 5, unit, amount);
        ws_spans_put_annotation(&writer, 2, "{}");
        ws_spans_reader reader = {
            .bytes = {.at = writer.bytes.data, .end = writer.bytes.data + writer.bytes.size}};
        ws_operation operation;
        for (ws_operation_kind kind = WS_OP_COUNT; kind <= WS_OP_FOLD_WORK; kind++) {
            assert_int_equal(ws_spans_get_operation(&reader, &operation), kind);
            assert_true(operation.work.unit == unit && operation.work.amount == amount);
            assert_true(kind != WS_OP_SPAN_WORK || operation.work.above == 3);
            assert_true(kind != WS_OP_FOLD_WORK || operation.work.place == 5);
        }
        assert_int_equal(ws_spans_get_operation(&reader, &operation), WS_OP_ANNOTATE);
        assert_int_equal(operation.annotation.above, 2);
        assert_string_equal(operation.annotation.json, "{}");
        ws_buffer_free(&writer.bytes);
    }
}

static void a_total_that_is_no_amount_is_damage(void **state) {
    (void)state;
    const double totals[] = {0, -1, NAN, INFINITY};
    for (size_t i = 0; i < WS_COUNT(totals); i++) {
        ws_buffer bytes = {0};
        ws_record_put(&bytes, WS_RECORD_WORK, &(ws_work_record){.total = totals[i]});
        ws_record record;
        assert_int_equal(
            ws_record_next(&(ws_cursor){.at = bytes.data, .end = bytes.data + bytes.size}, &record),
            i ? WS_DECODE_DAMAGED : WS_DECODED);
        ws_buffer_free(&bytes);
    }
}

/* `starts` gets each frame's offset, and then the file's size. */
static ws_buffer make_file(size_t *starts) {
    ws_buffer file = {0};
    uint64_t seed = 4;
    for (unsigned i = 0; i < FRAMES; i++) {
        starts[i] = ws_frame_begin(&file, i % 2 ? WS_FRAME_SPANS : WS_FRAME_POINTS, i);
        for (uint64_t left = test_random(&seed) % 40; left > 0; left--)
            ws_buffer_byte(&file, (uint8_t)test_random(&seed));
        ws_frame_end(&file, starts[i]);
    }
    starts[FRAMES] = file.size;
    return file;
}

/* The set of sequence numbers read; `unread` gets the bytes that were in no frame. */
static unsigned read_frames(const char *folder, const ws_buffer *bytes, unsigned wanted,
                            uint64_t *unread) {
    char path[512];
    snprintf(path, sizeof path, "%s/file", folder);
    test_write_file(path, bytes->data, bytes->size);
    ws_frame_file file;
    assert_true(ws_frame_file_open(&file, path, NULL));
    file.read_ahead = 50;
    unsigned seen = 0;
    for (ws_frame frame; ws_frame_file_next(&file, wanted, &frame);)
        seen |= 1U << frame.sequence;
    *unread = file.damaged + file.size - file.offset;
    ws_frame_file_close(&file);
    return seen;
}

static void damage_costs_only_the_frame_that_it_touches(void **state) {
    size_t starts[FRAMES + 1];
    ws_buffer file = make_file(starts);
    const unsigned all = (1U << FRAMES) - 1;
    uint64_t unread;
    for (size_t at = 0, frame = 0; at < starts[FRAMES]; at++) {
        frame += at == starts[frame + 1];
        file.data[at] ^= (uint8_t)(1U << at % 8);
        assert_int_equal(read_frames(*state, &file, WS_ALL_FRAMES, &unread), all & ~(1U << frame));
        assert_int_equal(unread, starts[frame + 1] - starts[frame]);
        file.data[at] ^= (uint8_t)(1U << at % 8);

        ws_buffer cut = {0};
        ws_buffer_append(&cut, file.data, at);
        assert_int_equal(read_frames(*state, &cut, WS_ALL_FRAMES, &unread), (1U << frame) - 1);
        assert_int_equal(unread, at - starts[frame]);
        /* A torn frame with whole ones after it, read for one kind only. */
        ws_buffer_append(&cut, file.data + starts[frame + 1], file.size - starts[frame + 1]);
        unsigned seen = read_frames(*state, &cut, WS_FRAME_BIT(WS_FRAME_SPANS), &unread);
        assert_int_equal(seen & ~(1U << frame) & ~(2U << frame),
                         0xaaa & ~(1U << frame) & ~(2U << frame));
        ws_buffer_free(&cut);
    }
    ws_buffer_free(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back),
        cmocka_unit_test(records_can_grow),
        cmocka_unit_test(operations_come_back),
        cmocka_unit_test(amounts_of_work_come_back_exactly),
        cmocka_unit_test(a_total_that_is_no_amount_is_damage),
        test_in_folder(damage_costs_only_the_frame_that_it_touches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
