/* The checksummed envelope around everything in a run file. docs/format.md has the bytes. */
#pragma once

#include "support/varint.h"

enum {
    WS_FORMAT_VERSION = 2,
    WS_FRAME_PREFIX = 14,
    WS_FRAME_MAX_BODY = (1 << 24) - 1,
    WS_FRAME_SYNC_BYTE = 0xf7,
    /* Set in the kind of a frame or record that a reader may skip if it does not know it. */
    WS_SKIPPABLE = 0x80
};

typedef enum ws_frame_kind {
    WS_FRAME_HEADER = 1, /* one process record */
    WS_FRAME_NAMES = 2,  /* timer, key and place records */
    WS_FRAME_SPANS = 3,  /* see spans.h */
    WS_FRAME_POINTS = 4, /* scalar, sum and tally records */
    WS_FRAME_ENERGY = 5, /* channel, sample and note records */
    WS_FRAME_PULSE = 6,  /* one pulse record */
    WS_FRAME_LAST_KNOWN = WS_FRAME_PULSE
} ws_frame_kind;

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

/* The same without the check, for a frame that has passed it before. */
bool ws_frame_reopen(const uint8_t *bytes, ws_frame *frame);
