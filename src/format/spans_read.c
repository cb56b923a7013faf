#include "format/limits.h"
#include "format/spans.h"

static void advance(ws_spans_reader *reader, uint64_t elapsed) {
    reader->at.time +=
        (int64_t)ws_spans_check(reader, elapsed, (uint64_t)(reader->end - reader->at.time));
}

static int64_t add_steps(int64_t step, int64_t change) {
    return (int64_t)((uint64_t)step + (uint64_t)change);
}

static void get_step(ws_spans_reader *reader, bool swap) {
    ws_spans_position *at = &reader->at;
    int64_t from = swap ? at->other_step : at->step;
    if (swap)
        at->other_step = at->step;
    at->step = add_steps(from, ws_unzigzag(ws_cursor_varint(&reader->bytes)));
}

static void get_work(ws_spans_reader *reader, ws_operation *operation) {
    operation->work.unit = (uint32_t)ws_spans_get_up_to(reader, WS_MAX_UNITS - 1);
    uint64_t whole = ws_cursor_varint(&reader->bytes);
    const uint8_t *real = whole ? NULL : ws_cursor_take(&reader->bytes, sizeof(double));
    operation->work.amount = (double)(whole - 1);
    if (real)
        memcpy(&operation->work.amount, real, sizeof(double));
    reader->bytes.failed |= !ws_is_amount(operation->work.amount);
}

static ws_operation_kind get_other(ws_spans_reader *reader, uint64_t code,
                                   ws_operation *operation) {
    switch (code) {
    case WS_OTHER_STOP: {
        advance(reader, ws_cursor_varint(&reader->bytes));
        uint64_t which = ws_cursor_varint(&reader->bytes);
        operation->stop.above = which >> 2;
        operation->stop.ending = (ws_ending)ws_spans_check(reader, which & 3, WS_ON_GPU);
        operation->stop.early = ws_spans_get_duration(reader, reader->at.time);
        return WS_OP_STOP;
    }
    case WS_OTHER_METADATA:
        operation->metadata = ws_string_get(&reader->bytes);
        return WS_OP_METADATA;
    case WS_OTHER_LINK:
        operation->link.serial = ws_cursor_varint(&reader->bytes);
        operation->link.parent_serial = ws_spans_get_parent_serial(reader, operation->link.serial);
        return WS_OP_LINK;
    case WS_OTHER_FOLD:
        operation->fold.start = reader->at.time;
        advance(reader, ws_cursor_varint(&reader->bytes));
        operation->fold.entry_count = ws_spans_get_up_to(reader, WS_MAX_PLACES);
        return WS_OP_FOLD;
    case WS_OTHER_COUNT:
        get_work(reader, operation);
        return WS_OP_COUNT;
    case WS_OTHER_SPAN_WORK:
        operation->work.above = ws_cursor_varint(&reader->bytes);
        get_work(reader, operation);
        return WS_OP_SPAN_WORK;
    case WS_OTHER_FOLD_WORK:
        operation->work.place = ws_spans_get_place(reader);
        get_work(reader, operation);
        return WS_OP_FOLD_WORK;
    case WS_OTHER_ANNOTATE:
        operation->annotation.above = ws_cursor_varint(&reader->bytes);
        operation->annotation.json = ws_string_get(&reader->bytes);
        return WS_OP_ANNOTATE;
    default:
        return WS_OP_NEWER;
    }
}

static ws_operation_kind get_timed(ws_spans_reader *reader, uint64_t word,
                                   ws_operation *operation) {
    advance(reader, word >> 2);
    if ((word & 3) == WS_CODE_START) {
        operation->place = ws_spans_get_place(reader);
        return WS_OP_START;
    }
    reader->at.step = add_steps(reader->at.step, (word & 3) == WS_CODE_STOP_NEXT_STEP);
    operation->stop.above = 0;
    operation->stop.ending = WS_ENDED;
    operation->stop.early = 0;
    return WS_OP_STOP;
}

ws_operation_kind ws_spans_get_operation(ws_spans_reader *reader, ws_operation *operation) {
    while (!reader->bytes.failed && ws_cursor_left(&reader->bytes) > 0) {
        uint64_t word = ws_cursor_varint(&reader->bytes);
        bool other = (word & 3) == WS_CODE_OTHER;
        if (other && word >> 2 <= WS_OTHER_SWAP_STEP) {
            get_step(reader, word >> 2 == WS_OTHER_SWAP_STEP);
            continue;
        }
        ws_operation_kind kind =
            other ? get_other(reader, word >> 2, operation) : get_timed(reader, word, operation);
        return reader->bytes.failed ? WS_OP_END : kind;
    }
    return WS_OP_END;
}

ws_fold_entry ws_spans_get_fold_entry(ws_spans_reader *reader, ws_histogram *durations) {
    ws_fold_entry entry = {.place = ws_spans_get_place(reader)};
    entry.calls = ws_spans_get_up_to(reader, WS_MAX_TIME);
    entry.dropped = ws_spans_get_up_to(reader, entry.calls);
    entry.total = ws_spans_get_duration(reader, WS_MAX_TIME);
    entry.self = ws_spans_get_duration(reader, reader->at.time);
    entry.busy = ws_spans_get_duration(reader, reader->at.time);
    uint64_t after_last = 0;
    for (;;) {
        uint64_t gap = ws_spans_get_up_to(reader, WS_HISTOGRAM_BUCKETS - after_last);
        if (gap == 0)
            return entry;
        after_last += gap;
        uint64_t count = ws_spans_get_up_to(reader, entry.calls);
        if (durations && !ws_histogram_add(durations, (unsigned)after_last - 1, count))
            reader->bytes.failed = true;
    }
}
