#include "format/frame.h"

#include "support/checksum.h"

enum { BODY_CHECK_AT = 4, LENGTH_CHECK_AT = 8, KIND_AT = WS_FRAME_KIND_AT, LENGTH_AT };

static uint16_t length_check(const uint8_t *frame) {
    return (uint16_t)ws_crc32c(frame + KIND_AT, 4);
}

static uint32_t body_check(const uint8_t *frame, size_t size) {
    return ws_crc32c(frame + KIND_AT, size - KIND_AT);
}

size_t ws_frame_begin(ws_buffer *out, unsigned kind, uint64_t sequence) {
    size_t start = out->size;
    uint8_t prefix[WS_FRAME_PREFIX] = {[KIND_AT] = (uint8_t)kind};
    memcpy(prefix, WS_FRAME_MARKER, sizeof WS_FRAME_MARKER - 1);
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
    return ws_frame_repeek(bytes, frame) && check == length_check(bytes);
}

bool ws_frame_open(const uint8_t *bytes, ws_frame *frame) {
    uint32_t check;
    memcpy(&check, bytes + BODY_CHECK_AT, sizeof check);
    return check == body_check(bytes, frame->size) && ws_frame_reopen(bytes, frame);
}
