/* Quick readers for the two records that make up most of a long run. Each takes its record only as
 * this release writes it, and leaves any other bytes to ws_record_next, which gives the same. */
#pragma once

#include "format/limits.h"
#include "format/records.h"

/* Bytes after the payload that these may read, and then ignore. */
enum { WS_RECORD_PADDING = 2 + 5 * WS_VARINT_MAX };

_Static_assert(sizeof(ws_sample_record) == 40 && sizeof(ws_scalar_record) == 32,
               "a new field must be read here too");

/* The end of the next record, if it is of this kind and has a size of one byte; else NULL. */
WS_INLINE const uint8_t *ws_plain_record_end(const ws_cursor *payload, ws_record_kind kind) {
    const uint8_t *at = payload->at;
    size_t size = 2 + (size_t)(at[1] >> 1);
    return size <= ws_cursor_left(payload) && at[0] == kind && at[1] & 1 ? at + size : NULL;
}

WS_INLINE uint64_t ws_small_varint_get(const uint8_t **at) {
    return WS_LIKELY(**at & 1) ? (uint64_t) * (*at)++ >> 1 : ws_varint_get(at);
}

WS_INLINE bool ws_take_plain_sample(ws_cursor *payload, ws_sample_record *sample) {
    const uint8_t *end = ws_plain_record_end(payload, WS_RECORD_SAMPLE);
    const uint8_t *at = payload->at + 2;
    if (!end)
        return false;
    sample->channel = ws_small_varint_get(&at);
    sample->time = ws_varint_get(&at);
    sample->microjoules = ws_varint_get(&at);
    sample->missed = ws_small_varint_get(&at);
    sample->step = ws_unzigzag(ws_varint_get(&at));
    if (WS_UNLIKELY(at != end || sample->channel >= WS_MAX_CHANNELS ||
                    (sample->time | sample->missed) >= WS_MAX_TIME))
        return false;
    payload->at = end;
    return true;
}

WS_INLINE bool ws_take_plain_scalar(ws_cursor *payload, ws_scalar_record *scalar) {
    const uint8_t *end = ws_plain_record_end(payload, WS_RECORD_SCALAR);
    const uint8_t *at = payload->at + 2;
    if (!end)
        return false;
    scalar->key = ws_small_varint_get(&at);
    scalar->step = ws_unzigzag(ws_varint_get(&at));
    scalar->time = ws_varint_get(&at);
    memcpy(&scalar->value, at, sizeof scalar->value);
    if (WS_UNLIKELY(at + sizeof scalar->value != end || scalar->key >= WS_MAX_KEYS ||
                    scalar->time >= WS_MAX_TIME))
        return false;
    payload->at = end;
    return true;
}
