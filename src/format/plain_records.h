/* Quick readers for the two records that make up most of a long run. Each takes its record only as
 * this release writes it, and leaves any other bytes to ws_record_next, which gives the same. */
#pragma once

#include "format/limits.h"
#include "format/records.h"

/* Bytes after the payload that these may read, and then ignore. */
enum { WS_RECORD_PADDING = 2 + 5 * WS_VARINT_MAX };

_Static_assert(sizeof(ws_sample_record) == 40 && sizeof(ws_scalar_record) == 32,
               "a new field must be read here too");
_Static_assert(WS_MAX_TIME > INT64_C(1) << 56 && WS_MAX_CHANNELS >= 128 && WS_MAX_KEYS >= 128,
               "short values need no check");

/* The end of the next record, if it is of this kind, and its size and first field take one byte
 * each; else NULL. */
WS_INLINE const uint8_t *ws_plain_record_end(const ws_cursor *payload, ws_record_kind kind) {
    uint32_t head;
    memcpy(&head, payload->at, sizeof head);
    size_t size = 2 + (size_t)(payload->at[1] >> 1);
    bool is_plain = (head & 0x0101ff) == (0x010100 | kind) && size <= ws_cursor_left(payload);
    return WS_LIKELY(is_plain) ? payload->at + size : NULL;
}

WS_INLINE uint64_t ws_small_varint_get(const uint8_t **at) {
    return WS_LIKELY(**at & 1) ? (uint64_t) * (*at)++ >> 1 : ws_varint_get(at);
}

/* False for a value of nine bytes. Any other is in range for a time. */
WS_INLINE bool ws_short_varint_get(const uint8_t **at, uint64_t *value) {
    uint64_t word;
    memcpy(&word, *at, sizeof word);
    if (WS_UNLIKELY((word & 0xff) == 0))
        return false;
    uint64_t length = (uint64_t)__builtin_ctzll(word) + 1;
    *at += length;
    *value = ws_varint_in(word, length);
    return true;
}

WS_INLINE bool ws_take_plain_sample(ws_cursor *payload, ws_sample_record *sample) {
    const uint8_t *end = ws_plain_record_end(payload, WS_RECORD_SAMPLE);
    const uint8_t *at = payload->at + 3;
    if (!end)
        return false;
    sample->channel = payload->at[2] >> 1;
    if (WS_UNLIKELY(!ws_short_varint_get(&at, &sample->time) ||
                    !ws_short_varint_get(&at, &sample->microjoules)))
        return false;
    sample->missed = 0;
    if (WS_LIKELY(*at == 1))
        at++;
    else if (!ws_short_varint_get(&at, &sample->missed))
        return false;
    uint64_t step;
    if (WS_UNLIKELY(!ws_short_varint_get(&at, &step) || at != end))
        return false;
    sample->step = ws_unzigzag(step);
    payload->at = end;
    return true;
}

WS_INLINE bool ws_take_plain_scalar(ws_cursor *payload, ws_scalar_record *scalar) {
    const uint8_t *end = ws_plain_record_end(payload, WS_RECORD_SCALAR);
    const uint8_t *at = payload->at + 3;
    uint64_t step;
    if (!end)
        return false;
    scalar->key = payload->at[2] >> 1;
    if (WS_UNLIKELY(!ws_short_varint_get(&at, &step) || !ws_short_varint_get(&at, &scalar->time) ||
                    at + sizeof scalar->value != end))
        return false;
    scalar->step = ws_unzigzag(step);
    memcpy(&scalar->value, at, sizeof scalar->value);
    payload->at = end;
    return true;
}
