#include "format/limits.h"
#include "format/spans.h"

#include <assert.h>

static void put_other(ws_spans_writer *writer, ws_other_code code) {
    ws_buffer_varint(&writer->bytes, (uint64_t)code << 2 | WS_CODE_OTHER);
}

static void put_time(ws_spans_writer *writer, int64_t time) {
    ws_buffer_varint(&writer->bytes, (uint64_t)(time - writer->at.time));
    writer->at.time = time;
}

void ws_spans_put_head(ws_buffer *out, const ws_spans_head *head) {
    ws_buffer_varint(out, head->track << 2 | head->kind);
    if (head->kind == WS_TRACK_GPU) {
        ws_buffer_varint(out, head->host_track);
        ws_string_put(out, head->device);
    }
    ws_buffer_varint(out, (uint64_t)head->start);
    ws_buffer_varint(out, (uint64_t)(head->end - head->start));
}

void ws_spans_put_state(ws_spans_writer *writer, uint64_t next_serial, size_t open_count) {
    writer->at.other_step = writer->at.step;
    ws_buffer_varint(&writer->bytes, ws_zigzag(writer->at.step));
    ws_buffer_varint(&writer->bytes, next_serial);
    ws_buffer_varint(&writer->bytes, open_count);
}

void ws_spans_put_open(ws_spans_writer *writer, const ws_open_span *span) {
    ws_buffer_varint(&writer->bytes, span->place);
    ws_buffer_varint(&writer->bytes, (uint64_t)(writer->at.time - span->start));
    ws_buffer_varint(&writer->bytes, span->serial);
    ws_buffer_varint(&writer->bytes, span->parent_serial ? span->serial - span->parent_serial : 0);
}

void ws_spans_put_metadata(ws_spans_writer *writer, const char *json) {
    put_other(writer, WS_OTHER_METADATA);
    ws_string_put(&writer->bytes, json);
}

void ws_spans_put_link(ws_spans_writer *writer, uint64_t serial, uint64_t parent_serial) {
    put_other(writer, WS_OTHER_LINK);
    ws_buffer_varint(&writer->bytes, serial);
    ws_buffer_varint(&writer->bytes, parent_serial ? serial - parent_serial : 0);
}

static uint64_t step_change(int64_t from, int64_t to) {
    return ws_zigzag((int64_t)((uint64_t)to - (uint64_t)from));
}

void ws_spans_put_step(ws_spans_writer *writer, int64_t step) {
    ws_spans_position *at = &writer->at;
    if (step == at->step)
        return;
    uint64_t change = step_change(at->step, step);
    bool swap = change >= 0x80;
    put_other(writer, swap ? WS_OTHER_SWAP_STEP : WS_OTHER_STEP);
    ws_buffer_varint(&writer->bytes, swap ? step_change(at->other_step, step) : change);
    if (swap)
        at->other_step = at->step;
    at->step = step;
}

void ws_spans_put_any_stop(ws_spans_writer *writer, int64_t time, size_t above, ws_ending ending,
                           int64_t early) {
    put_other(writer, WS_OTHER_STOP);
    put_time(writer, time);
    ws_buffer_varint(&writer->bytes, (uint64_t)above << 2 | ending);
    ws_buffer_varint(&writer->bytes, (uint64_t)early);
}

void ws_spans_put_fold(ws_spans_writer *writer, int64_t time, size_t entry_count) {
    put_other(writer, WS_OTHER_FOLD);
    put_time(writer, time);
    ws_buffer_varint(&writer->bytes, entry_count);
}

void ws_spans_put_fold_entry(ws_spans_writer *writer, const ws_fold_entry *entry,
                             const ws_histogram *durations) {
    ws_buffer *out = &writer->bytes;
    ws_buffer_varint(out, entry->place);
    ws_buffer_varint(out, entry->calls);
    ws_buffer_varint(out, entry->dropped);
    ws_buffer_varint(out, (uint64_t)entry->total);
    ws_buffer_varint(out, (uint64_t)entry->self);
    ws_buffer_varint(out, (uint64_t)entry->busy);
    unsigned after_last = 0;
    while (durations) {
        unsigned bucket = ws_histogram_next(durations, after_last);
        if (bucket == WS_HISTOGRAM_BUCKETS)
            break;
        ws_buffer_varint(out, bucket + 1 - after_last);
        ws_buffer_varint(out, ws_histogram_count(durations, bucket));
        after_last = bucket + 1;
    }
    ws_buffer_varint(out, 0);
}

/* Most amounts are small whole numbers, which take a byte or two. */
static void put_work(ws_buffer *out, uint32_t unit, double amount) {
    assert(unit < WS_MAX_UNITS && ws_is_amount(amount));
    ws_buffer_varint(out, unit);
    bool whole = amount < 0x1p53 && amount == (double)(uint64_t)amount;
    ws_buffer_varint(out, whole ? (uint64_t)amount + 1 : 0);
    if (!whole)
        ws_buffer_append(out, &amount, sizeof amount);
}

void ws_spans_put_count(ws_spans_writer *writer, uint32_t unit, double amount) {
    put_other(writer, WS_OTHER_COUNT);
    put_work(&writer->bytes, unit, amount);
}

void ws_spans_put_span_work(ws_spans_writer *writer, size_t above, uint32_t unit, double amount) {
    put_other(writer, WS_OTHER_SPAN_WORK);
    ws_buffer_varint(&writer->bytes, above);
    put_work(&writer->bytes, unit, amount);
}

void ws_spans_put_fold_work(ws_spans_writer *writer, uint32_t place, uint32_t unit, double amount) {
    put_other(writer, WS_OTHER_FOLD_WORK);
    ws_buffer_varint(&writer->bytes, place);
    put_work(&writer->bytes, unit, amount);
}

void ws_spans_put_annotation(ws_spans_writer *writer, size_t above, const char *json) {
    put_other(writer, WS_OTHER_ANNOTATE);
    ws_buffer_varint(&writer->bytes, above);
    ws_string_put(&writer->bytes, json);
}
