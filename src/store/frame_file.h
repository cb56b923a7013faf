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
    struct ws_window_ahead *ahead; /* NULL unless it is read through */
    uint64_t alone_until;          /* where the reader next turns to that window */
} ws_frame_file;

/* Bytes after a payload that may be read, though they mean nothing. */
enum { WS_PAYLOAD_PADDING = 64 };

bool ws_frame_file_open(ws_frame_file *file, const char *path, wattspan_error *error);

/* Picks up what was appended since the file was opened. */
void ws_frame_file_refresh(ws_frame_file *file);

/* For a reader that goes through much of the file: frames are then checked a window at a time, on a
 * spare thread if that is asked for and to be had. Until the close, the caller must want the same
 * frames each time, and may not seek. */
void ws_frame_file_read_through(ws_frame_file *file, unsigned wanted, bool in_background);

/* Goes through the frames that are checked already and whole in the window. */
WS_INLINE bool ws_frame_file_next_checked(ws_frame_file *file, unsigned wanted, ws_frame *frame) {
    uint64_t end =
        WS_MIN(WS_MIN(file->size, file->checked_until), file->window_offset + file->window.size);
    uint64_t offset = file->offset;
    if (offset < file->window_offset)
        return false;
    for (; offset + WS_FRAME_PREFIX <= end; offset += frame->size) {
        assert(file->window.data);
        const uint8_t *bytes = file->window.data + (offset - file->window_offset);
        if (WS_UNLIKELY(!ws_frame_repeek(bytes, frame) || offset + frame->size > end))
            break;
        if (!ws_frame_is_among(frame->kind, wanted))
            continue;
        if (WS_UNLIKELY(!ws_frame_reopen(bytes, frame)))
            break;
        file->frame_offset = offset;
        file->offset = offset + frame->size;
        return true;
    }
    file->offset = offset;
    return false;
}

bool ws_frame_file_search(ws_frame_file *file, unsigned wanted, ws_frame *frame);

/* The next whole frame whose kind is in the set `wanted`; others are passed unchecked. The payload
 * lasts until the next call. After false, the bytes from `offset` to `size` are a frame not yet
 * whole: still being written, or damage if the writer is dead. */
WS_INLINE bool ws_frame_file_next(ws_frame_file *file, unsigned wanted, ws_frame *frame) {
    if (WS_LIKELY(ws_frame_file_next_checked(file, wanted, frame)))
        return true;
    ws_frame found = {0}; /* a copy, so that the caller's can stay in registers */
    bool any = ws_frame_file_search(file, wanted, &found);
    *frame = found;
    return any;
}

void ws_frame_file_close(ws_frame_file *file);
