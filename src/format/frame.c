#include "format/frame.h"

#include "support/checksum.h"

static const uint8_t sync_marker[4] = {WS_FRAME_SYNC_BYTE, 'W', 'S', 'P'};

enum { BODY_CHECK_AT = 4, LENGTH_CHECK_AT = 8, KIND_AT = 10, LENGTH_AT = 11 };

static uint16_t length_check(const uint8_t *frame) {
    return (uint16_t)ws_crc32c(frame + KIND_AT, 4);
}

static uint32_t body_check(const uint8_t *frame, size_t size) {
    return ws_crc32c(frame + KIND_AT, size - KIND_AT);
}

size_t ws_frame_begin(ws_buffer *out, unsigned kind, uint64_t sequence) {
    size_t start = out->size;
    uint8_t prefix[WS_FRAME_PREFIX] = {[KIND_AT] = (uint8_t)kind};
    memcpy(prefix, sync_marker, sizeof sync_marker);
    ws_buffer_append(out, prefix, sizeof prefix);
    ws_buffer_varint(out, sequence);
    return start;
}

void ws_frame_end(ws_buffer *out, size_t start) {
    size_t size = out->size - start;
    if (size - WS_FRAME_PREFIX > WS_FRAME_MAX_BODY)
        out->failed = true;
    if (out->failed)
        return;
    uint8_t *frame = out->data + start;
    uint32_t length = (uint32_t)(size - WS_FRAME_PREFIX);
    memcpy(frame + LENGTH_AT, &length, 3);
    uint16_t short_check = length_check(frame);
    memcpy(frame + LENGTH_CHECK_AT, &short_check, sizeof short_check);
    uint32_t check = body_check(frame, size);
    memcpy(frame + BODY_CHECK_AT, &check, sizeof check);
}

bool ws_frame_peek(const uint8_t *bytes, ws_frame *frame) {
    uint16_t check;
    memcpy(&check, bytes + LENGTH_CHECK_AT, sizeof check);
    if (memcmp(bytes, sync_marker, sizeof sync_marker) != 0 || check != length_check(bytes))
        return false;
    uint32_t length = 0;
    memcpy(&length, bytes + LENGTH_AT, 3);
    *frame = (ws_frame){.kind = bytes[KIND_AT], .size = WS_FRAME_PREFIX + (size_t)length};
    return true;
}

bool ws_frame_open(const uint8_t *bytes, ws_frame *frame) {
    uint32_t check;
    memcpy(&check, bytes + BODY_CHECK_AT, sizeof check);
    return check == body_check(bytes, frame->size) && ws_frame_reopen(bytes, frame);
}

bool ws_frame_reopen(const uint8_t *bytes, ws_frame *frame) {
    frame->payload = (ws_cursor){.at = bytes + WS_FRAME_PREFIX, .end = bytes + frame->size};
    frame->sequence = ws_cursor_varint(&frame->payload);
    return !frame->payload.failed;
}
