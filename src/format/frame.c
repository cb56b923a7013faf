#include "format/frame.h"

#include "support/checksum.h"

enum { BODY_CHECK_AT = 4, LENGTH_CHECK_AT = 8, KIND_AT = WS_FRAME_KIND_AT, LENGTH_AT };

typedef uint32_t checksum_function(const void *bytes, size_t size);

WS_INLINE uint16_t length_check(const uint8_t *frame, checksum_function *checksum) {
    return (uint16_t)checksum(frame + KIND_AT, 4);
}

WS_INLINE uint32_t body_check(const uint8_t *frame, size_t size, checksum_function *checksum) {
    return checksum(frame + KIND_AT, size - KIND_AT);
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
    uint16_t short_check = length_check(frame, ws_crc32c);
    memcpy(frame + LENGTH_CHECK_AT, &short_check, sizeof short_check);
    uint32_t check = body_check(frame, size, ws_crc32c);
    memcpy(frame + BODY_CHECK_AT, &check, sizeof check);
}

WS_INLINE bool peek(const uint8_t *bytes, ws_frame *frame, checksum_function *checksum) {
    uint16_t check;
    memcpy(&check, bytes + LENGTH_CHECK_AT, sizeof check);
    return ws_frame_repeek(bytes, frame) && check == length_check(bytes, checksum);
}

WS_INLINE bool has_sound_body(const uint8_t *bytes, size_t size, checksum_function *checksum) {
    uint32_t check;
    memcpy(&check, bytes + BODY_CHECK_AT, sizeof check);
    return check == body_check(bytes, size, checksum);
}

bool ws_frame_peek(const uint8_t *bytes, ws_frame *frame) { return peek(bytes, frame, ws_crc32c); }

bool ws_frame_open(const uint8_t *bytes, ws_frame *frame) {
    return has_sound_body(bytes, frame->size, ws_crc32c) && ws_frame_reopen(bytes, frame);
}

WS_INLINE size_t check_frames(const uint8_t *bytes, size_t size, unsigned wanted,
                              checksum_function *checksum) {
    size_t checked = 0;
    ws_frame frame;
    for (size_t at = 0; at + WS_FRAME_PREFIX <= size && peek(bytes + at, &frame, checksum);
         at += frame.size) {
        checked = at;
        if (at + frame.size > size || (ws_frame_is_among(frame.kind, wanted) &&
                                       !has_sound_body(bytes + at, frame.size, checksum)))
            break;
    }
    return checked;
}

#ifdef WS_CRC_INSTRUCTION
WS_CRC_INSTRUCTION static inline uint32_t checksum_in_line(const void *bytes, size_t size) {
    return size < WS_CRC_SHORT ? ~ws_crc_update(UINT32_MAX, bytes, size) : ws_crc32c(bytes, size);
}

WS_CRC_INSTRUCTION __attribute__((flatten)) static size_t
check_by_instruction(const uint8_t *bytes, size_t size, unsigned wanted) {
    return check_frames(bytes, size, wanted, checksum_in_line);
}
#endif

size_t ws_frames_check(const uint8_t *bytes, size_t size, unsigned wanted) {
#ifdef WS_CRC_INSTRUCTION
    if (ws_crc_has_instruction())
        return check_by_instruction(bytes, size, wanted);
#endif
    return check_frames(bytes, size, wanted, ws_crc32c);
}
