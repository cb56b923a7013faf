/* Reads the frames of a run file in order, stepping over damage. The file may still be growing. */
#pragma once

#include "format/frame.h"

/* Open with ws_frame_file_open. Memory is one window of the file, or its largest frame. */
typedef struct ws_frame_file {
    int descriptor;
    uint64_t offset;        /* of the next byte to look at; set it to seek */
    uint64_t size;          /* where reading stops; the file's size when opened or refreshed */
    uint64_t frame_offset;  /* of the frame last returned */
    uint64_t damaged;       /* bytes stepped over so far */
    uint64_t checked_until; /* frames before it were checked already, and are not again */
    size_t read_ahead;      /* bytes to read at once, at the least */
    int failure;            /* errno of a failed read, which ends the file; else 0 */
    ws_buffer window;
    uint64_t window_offset;
    struct ws_window_ahead *ahead; /* of a spare thread, or NULL */
    uint64_t alone_until;          /* where the reader next turns to that thread */
} ws_frame_file;

/* Bytes after a payload that may be read, though they mean nothing. */
enum { WS_PAYLOAD_PADDING = 64 };

#define WS_ALL_FRAMES (~0U)
#define WS_FRAME_BIT(kind) (1U << (kind))
/* Frames of a later release that must not be skipped. */
#define WS_NEWER_FRAMES WS_FRAME_BIT(0)

bool ws_frame_file_open(ws_frame_file *file, const char *path, wattspan_error *error);

/* Picks up what was appended since the file was opened. */
void ws_frame_file_refresh(ws_frame_file *file);

/* Has a spare thread, if one is to be had, read and check what follows while the caller is at work.
 * Until the close, the caller must want the same frames each time, and may not seek. */
void ws_frame_file_read_in_background(ws_frame_file *file, unsigned wanted);

/* The next whole frame whose kind is in the set `wanted`; others are passed unchecked. The payload
 * lasts until the next call. After false, the bytes from `offset` to `size` are a frame not yet
 * whole: still being written, or damage if the writer is dead. */
bool ws_frame_file_next(ws_frame_file *file, unsigned wanted, ws_frame *frame);

void ws_frame_file_close(ws_frame_file *file);
