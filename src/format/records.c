#include "format/records.h"

#include "format/frame.h"
#include "format/limits.h"

#include <stdlib.h>

typedef enum field_type { END, UNSIGNED, SIGNED, REAL, AMOUNT, STRING } field_type;

typedef struct field {
    field_type type;
    size_t offset;
    uint64_t limit; /* an UNSIGNED is below it, and a SIGNED's zigzag; 0 for none */
} field;

#define FIELD(record, member, type, limit) \
    { type, offsetof(ws_##record##_record, member), limit }
#define NUMBER(record, member) FIELD(record, member, UNSIGNED, 0)
#define BELOW(record, member, limit) FIELD(record, member, UNSIGNED, limit)
#define TIME(record, member) FIELD(record, member, UNSIGNED, WS_MAX_TIME)
#define STEP(record, member) FIELD(record, member, SIGNED, 0)
#define DOUBLE(record, member) FIELD(record, member, REAL, 0)
#define WORK(record, member) FIELD(record, member, AMOUNT, 0)
#define TEXT(record, member) FIELD(record, member, STRING, 0)

/* The order of the fields on disk. A later release may only append. */
// clang-format off
static const field *const layouts[] = {
    [WS_RECORD_PROCESS] = (const field[]){
        NUMBER(process, version), TEXT(process, run_id), TEXT(process, project),
        TEXT(process, run_name), TEXT(process, job), BELOW(process, role, WS_ROLE_WRAPPER + 1),
        BELOW(process, rank, WS_MAX_RANKS), BELOW(process, world_size, WS_MAX_RANKS + 1),
        TEXT(process, shared_key), TEXT(process, local_key), NUMBER(process, restart),
        TEXT(process, host), TEXT(process, pid_space), NUMBER(process, pid),
        NUMBER(process, pid_started), FIELD(process, start_wall, SIGNED, UINT64_C(1) << 63),
        FIELD(process, utc_offset, SIGNED, 1 << 20), TEXT(process, zone), NUMBER(process, energy),
        TEXT(process, timing_prefix), TEXT(process, system_prefix), TEXT(process, config_json),
        TEXT(process, tags_json), TEXT(process, notes), {END}},
    [WS_RECORD_TIMER] = (const field[]){
        BELOW(name, id, WS_MAX_TIMERS), NUMBER(name, flags), TEXT(name, name), {END}},
    [WS_RECORD_KEY] = (const field[]){
        BELOW(name, id, WS_MAX_KEYS), NUMBER(name, flags), TEXT(name, name), {END}},
    [WS_RECORD_PLACE] = (const field[]){
        BELOW(place, id, WS_MAX_PLACES), BELOW(place, parent, WS_MAX_PLACES),
        BELOW(place, timer, WS_MAX_TIMERS), {END}},
    [WS_RECORD_SCALAR] = (const field[]){
        BELOW(scalar, key, WS_MAX_KEYS), STEP(scalar, step), TIME(scalar, time),
        DOUBLE(scalar, value), {END}},
    [WS_RECORD_SUM] = (const field[]){
        BELOW(sum, timer, WS_MAX_TIMERS), STEP(sum, step), TIME(sum, time), TIME(sum, total),
        NUMBER(sum, calls), {END}},
    [WS_RECORD_TALLY] = (const field[]){
        BELOW(tally, place, WS_MAX_PLACES), TIME(tally, time), NUMBER(tally, calls),
        TIME(tally, total), {END}},
    [WS_RECORD_CHANNEL] = (const field[]){
        BELOW(channel, id, WS_MAX_CHANNELS), TEXT(channel, name), TEXT(channel, device),
        TEXT(channel, inside), TEXT(channel, model), TEXT(channel, backend), NUMBER(channel, kind),
        NUMBER(channel, flags), DOUBLE(channel, limit_watts), DOUBLE(channel, max_limit_watts),
        TIME(channel, resolution), NUMBER(channel, samples), NUMBER(channel, late),
        NUMBER(channel, failed), DOUBLE(channel, counter_joules), DOUBLE(channel, power_joules),
        NUMBER(channel, group), FIELD(channel, first_tick, SIGNED, UINT64_C(1) << 63),
        DOUBLE(channel, tick_nanoseconds), TIME(channel, since),
        BELOW(channel, counter_fault, WS_COUNTER_LOW + 1), DOUBLE(channel, fast_ratio),
        DOUBLE(channel, rare_ratio), {END}},
    [WS_RECORD_SAMPLE] = (const field[]){
        BELOW(sample, channel, WS_MAX_CHANNELS), TIME(sample, time), NUMBER(sample, microjoules),
        TIME(sample, missed), STEP(sample, step), {END}},
    [WS_RECORD_NOTE] = (const field[]){TEXT(note, backend), TEXT(note, text), {END}},
    [WS_RECORD_PULSE] = (const field[]){
        TIME(pulse, time), FIELD(pulse, wall_drift, SIGNED, UINT64_C(1) << 62), TIME(pulse, lag),
        BELOW(pulse, state, WS_FAILED + 1), STEP(pulse, next_step), NUMBER(pulse, steps),
        NUMBER(pulse, lost_points), {END}},
    [WS_RECORD_GAUGES] = (const field[]){
        BELOW(gauge, source, WS_MAX_CHANNELS + 1), TIME(gauge, time), STEP(gauge, step),
        NUMBER(gauge, known), NUMBER(gauge, values[WS_GAUGE_UTILIZATION]),
        NUMBER(gauge, values[WS_GAUGE_MEMORY]), NUMBER(gauge, values[WS_GAUGE_CLOCK]),
        NUMBER(gauge, values[WS_GAUGE_TEMPERATURE]), NUMBER(gauge, values[WS_GAUGE_THROTTLE]),
        NUMBER(gauge, values[WS_GAUGE_CORES]), {END}},
    [WS_RECORD_UNIT] = (const field[]){
        BELOW(name, id, WS_MAX_UNITS), NUMBER(name, flags), TEXT(name, name), {END}},
    [WS_RECORD_WORK] = (const field[]){
        BELOW(work, unit, WS_MAX_UNITS), TIME(work, time), WORK(work, total), {END}},
    [WS_RECORD_WORK_TALLY] = (const field[]){
        BELOW(work_tally, place, WS_MAX_PLACES), BELOW(work_tally, unit, WS_MAX_UNITS),
        TIME(work_tally, time), WORK(work_tally, amount), {END}},
    [WS_RECORD_SITE] = (const field[]){
        BELOW(site, place, WS_MAX_PLACES), NUMBER(site, early), TIME(site, total),
        BELOW(site, line, UINT32_MAX), TEXT(site, function), TEXT(site, file), {END}},
    [WS_RECORD_FACT] = (const field[]){TEXT(fact, key), TEXT(fact, value), {END}},
};
// clang-format on

void ws_string_put(ws_buffer *out, const char *text) {
    size_t size = text && *text ? strlen(text) + 1 : 0;
    ws_buffer_varint(out, size);
    ws_buffer_append(out, text, size);
}

const char *ws_string_get(ws_cursor *cursor) {
    uint64_t size = ws_cursor_varint(cursor);
    if (size == 0)
        return "";
    const uint8_t *bytes = ws_cursor_take(cursor, size);
    if (bytes && bytes[size - 1] == 0)
        return (const char *)bytes;
    cursor->failed = true;
    return "";
}

static void put_field(ws_buffer *out, field_type type, const void *value) {
    if (type == UNSIGNED)
        ws_buffer_varint(out, *(const uint64_t *)value);
    else if (type == SIGNED)
        ws_buffer_varint(out, ws_zigzag(*(const int64_t *)value));
    else if (type == REAL || type == AMOUNT)
        ws_buffer_append(out, value, sizeof(double));
    else
        ws_string_put(out, *(const char *const *)value);
}

void ws_record_put(ws_buffer *out, ws_record_kind kind, const void *fields) {
    ws_buffer_byte(out, (uint8_t)kind);
    size_t start = out->size;
    for (const field *next = layouts[kind]; next->type != END; next++)
        put_field(out, next->type, (const char *)fields + next->offset);
    if (!ws_buffer_reserve(out, WS_VARINT_MAX))
        return;
    size_t size = out->size - start;
    uint8_t length[WS_VARINT_MAX];
    size_t length_size = (size_t)(ws_varint_put(length, size) - length);
    memmove(out->data + start + length_size, out->data + start, size);
    memcpy(out->data + start, length, length_size);
    out->size += length_size;
}

/* A field that an earlier release did not write reads as zero. */
static void get_field(ws_cursor *body, const field *layout, void *value) {
    bool present = ws_cursor_left(body) > 0;
    if (layout->type == STRING) {
        *(const char **)value = present ? ws_string_get(body) : "";
    } else if (layout->type == REAL || layout->type == AMOUNT) {
        const uint8_t *bytes = present ? ws_cursor_take(body, sizeof(double)) : NULL;
        *(double *)value = 0;
        if (bytes)
            memcpy(value, bytes, sizeof(double));
        body->failed |= layout->type == AMOUNT && !ws_is_amount(*(double *)value);
    } else {
        uint64_t number = present ? ws_cursor_varint(body) : 0;
        body->failed |= layout->limit && number >= layout->limit;
        *(uint64_t *)value = layout->type == SIGNED ? (uint64_t)ws_unzigzag(number) : number;
    }
}

static void *fields_of(ws_record *record) { return &record->process; }

static ws_decoded decode(unsigned kind, ws_cursor body, ws_record *record) {
    ws_cursor version = body;
    if (kind == WS_RECORD_PROCESS && ws_cursor_varint(&version) > WS_FORMAT_VERSION) {
        record->kind = WS_RECORD_PROCESS;
        record->process = (ws_process_record){.version = ws_cursor_varint(&body)};
        return WS_DECODE_NEWER;
    }
    record->kind = (ws_record_kind)kind;
    for (const field *next = layouts[kind]; next->type != END; next++)
        get_field(&body, next, (char *)fields_of(record) + next->offset);
    if (kind == WS_RECORD_PLACE && record->place.parent >= record->place.id)
        return WS_DECODE_DAMAGED;
    return body.failed ? WS_DECODE_DAMAGED : WS_DECODED;
}

ws_decoded ws_record_next(ws_cursor *payload, ws_record *record) {
    while (ws_cursor_left(payload) > 0) {
        unsigned kind = *payload->at++;
        uint64_t size = ws_cursor_varint(payload);
        const uint8_t *body = ws_cursor_take(payload, size);
        if (payload->failed || kind == 0)
            return WS_DECODE_DAMAGED;
        if (kind < WS_COUNT(layouts) && layouts[kind])
            return decode(kind, (ws_cursor){.at = body, .end = body + size}, record);
        if (!(kind & WS_SKIPPABLE))
            return WS_DECODE_NEWER;
    }
    return WS_DECODE_END;
}

ws_record *ws_record_copy(const ws_record *record) {
    ws_buffer block = {0};
    ws_buffer_append(&block, record, sizeof *record);
    ws_record_put(&block, record->kind, &record->process);
    ws_record *copy = (ws_record *)(void *)block.data;
    if (!block.failed) {
        ws_cursor encoded = {.at = block.data + sizeof *record, .end = block.data + block.size};
        if (ws_record_next(&encoded, copy) == WS_DECODED)
            return copy;
    }
    ws_buffer_free(&block);
    return NULL;
}
