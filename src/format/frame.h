/* The checksummed envelope around everything in a run file. docs/format.md has the bytes. */
#pragma once

#include "support/varint.h"

enum {
    WS_FORMAT_VERSION = 2,
    WS_FRAME_PREFIX = 14,
    WS_FRAME_KIND_AT = 10, /* the length follows, in three bytes */
    WS_FRAME_MAX_BODY = (1 << 24) - 1,
    WS_FRAME_SYNC_BYTE = 0xf7,
    /* Set in the kind of a frame or record that a reader may skip if it does not know it. */
    WS_SKIPPABLE = 0x80
};

#define WS_FRAME_MARKER "\367WSP" /* it begins with WS_FRAME_SYNC_BYTE */

typedef enum ws_frame_kind {
    WS_FRAME_HEADER = 1, /* one process record */
    WS_FRAME_NAMES = 2,  /* timer, key and place records */
    WS_FRAME_SPANS = 3,  /* see spans.h */
    WS_FRAME_POINTS = 4, /* scalar, sum and tally records */
    WS_FRAME_ENERGY = 5, /* channel, sample and note records */
    WS_FRAME_PULSE = 6,  /* one pulse record */
    WS_FRAME_LAST_KNOWN = WS_FRAME_PULSE
} ws_frame_kind;

/* Sets of frame kinds. */
#define WS_ALL_FRAMES (~0U)
#define WS_FRAME_BIT(kind) (1U << (kind))
/* Frames of a later release that must not be skipped. */
#define WS_NEWER_FRAMES WS_FRAME_BIT(0)

static inline bool ws_frame_is_among(unsigned kind, unsigned set) {
    if (WS_LIKELY(kind <= WS_FRAME_LAST_KNOWN))
        return set >> kind & 1;
    return !(kind & WS_SKIPPABLE) && (set & WS_NEWER_FRAMES);
}

typedef struct ws_frame {
    unsigned kind;
    uint64_t sequence;
    ws_cursor payload;
    size_t size; /* with the prefix */
} ws_frame;

/* Append the payload between the two calls. `start` is what the first returned. */
size_t ws_frame_begin(ws_buffer *out, unsigned kind, uint64_t sequence);
void ws_frame_end(ws_buffer *out, size_t start);

/* Checks WS_FRAME_PREFIX bytes and gives the kind and size. The length has a check of its own, so
 * that a reader can trust it before reading the body. */
bool ws_frame_peek(const uint8_t *bytes, ws_frame *frame);

/* After a peek, with `frame->size` bytes at hand: checks them, and gives the rest. */
bool ws_frame_open(const uint8_t *bytes, ws_frame *frame);

/* Both for a series of frames, of which only those in the set `wanted` are opened. Returns the
 * bytes that passed. The last sound prefix is not among them: it vouches for the length before it.
 */
size_t ws_frames_check(const uint8_t *bytes, size_t size, unsigned wanted);

/* Peeking and opening without the checksums, for a frame that has passed them before. */
static inline bool ws_frame_repeek(const uint8_t *bytes, ws_frame *frame) {
    uint32_t kind_and_length;
    memcpy(&kind_and_length, bytes + WS_FRAME_KIND_AT, sizeof kind_and_length);
    frame->kind = kind_and_length & 0xff;
    frame->size = WS_FRAME_PREFIX + (size_t)(kind_and_length >> 8);
    return memcmp(bytes, WS_FRAME_MARKER, sizeof WS_FRAME_MARKER - 1) == 0;
}

static inline bool ws_frame_reopen(const uint8_t *bytes, ws_frame *frame) {
    frame->payload = (ws_cursor){.at = bytes + WS_FRAME_PREFIX, .end = bytes + frame->size};
    frame->sequence = ws_cursor_varint(&frame->payload);
    return !frame->payload.failed;
}
