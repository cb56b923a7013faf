#include "store/frame_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_READ_AHEAD = 128 << 10, PEEK_READ = 256 };

bool ws_frame_file_open(ws_frame_file *file, const char *path, wattspan_error *error) {
    *file = (ws_frame_file){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK),
                            .read_ahead = DEFAULT_READ_AHEAD};
    if (file->descriptor < 0)
        return ws_fail_errno(error, "cannot open %s", path);
    ws_frame_file_refresh(file);
    return true;
}

void ws_frame_file_refresh(ws_frame_file *file) {
    struct stat status;
    if (fstat(file->descriptor, &status) == 0)
        file->size = (uint64_t)status.st_size;
}

void ws_frame_file_close(ws_frame_file *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
    ws_buffer_free(&file->window);
}

static const uint8_t *move_window(ws_frame_file *file, uint64_t offset, size_t size) {
    ws_buffer *window = &file->window;
    size_t wanted = (size_t)WS_MIN(WS_MAX(size, file->read_ahead), file->size - offset);
    ws_buffer_truncate(window, 0);
    file->window_offset = offset;
    if (!ws_buffer_reserve(window, wanted)) {
        file->failure = ENOMEM;
        return NULL;
    }
    while (window->size < size) {
        ssize_t got = pread(file->descriptor, window->data + window->size, wanted - window->size,
                            (off_t)(offset + window->size));
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0) {
            file->failure = got < 0 ? errno : 0;
            return NULL;
        }
        window->size += (size_t)got;
    }
    return window->data;
}

/* The `size` bytes at `offset`, or NULL if the file ends first. */
static inline const uint8_t *bytes_at(ws_frame_file *file, uint64_t offset, size_t size) {
    if (offset + size > file->size || file->failure)
        return NULL;
    if (offset >= file->window_offset && offset + size <= file->window_offset + file->window.size)
        return file->window.data + (offset - file->window_offset);
    return move_window(file, offset, size);
}

static bool prefix_at(ws_frame_file *file, uint64_t offset, ws_frame *frame) {
    const uint8_t *bytes = bytes_at(file, offset, WS_FRAME_PREFIX);
    return bytes && ws_frame_peek(bytes, frame);
}

/* The first sound prefix from `offset` on; else where one could yet begin as the file grows. */
static uint64_t find_prefix(ws_frame_file *file, uint64_t offset, ws_frame *frame, bool *found) {
    const uint8_t *bytes;
    *found = false;
    while ((bytes = bytes_at(file, offset, WS_FRAME_PREFIX))) {
        if ((*found = ws_frame_peek(bytes, frame)))
            break;
        size_t left = (size_t)(file->window_offset + file->window.size - offset) - WS_FRAME_PREFIX;
        const uint8_t *marker = memchr(bytes + 1, WS_FRAME_SYNC_BYTE, left);
        offset += marker ? (size_t)(marker - bytes) : left + 1;
    }
    return offset;
}

static bool is_wanted(unsigned kind, unsigned wanted) {
    if (kind >= 1 && kind <= WS_FRAME_LAST_KNOWN)
        return wanted & WS_FRAME_BIT(kind);
    return !(kind & WS_SKIPPABLE) && (wanted & WS_NEWER_FRAMES);
}

/* An unchecked frame may have been cut short and followed by others, so its length is trusted only
 * where it leads to the next frame. */
static bool can_pass(ws_frame_file *file, size_t size) {
    ws_frame next;
    size_t read_ahead = file->read_ahead;
    /* A large frame is likely followed by another, which is then not worth fetching. */
    if (size > read_ahead / 2)
        file->read_ahead = PEEK_READ;
    bool ok = file->offset + size == file->size || prefix_at(file, file->offset + size, &next);
    file->read_ahead = read_ahead;
    return ok;
}

bool ws_frame_file_next(ws_frame_file *file, unsigned wanted, ws_frame *frame) {
    for (;;) {
        bool found;
        uint64_t offset = find_prefix(file, file->offset, frame, &found);
        file->damaged += offset - file->offset;
        file->offset = offset;
        if (!found)
            return false;
        bool deliver = is_wanted(frame->kind, wanted);
        bool checked = offset + frame->size <= file->checked_until;
        if (!deliver && (checked || can_pass(file, frame->size))) {
            file->offset += frame->size;
            continue;
        }
        const uint8_t *bytes = bytes_at(file, offset, frame->size);
        if (bytes && (checked ? ws_frame_reopen : ws_frame_open)(bytes, frame)) {
            file->frame_offset = offset;
            file->offset += frame->size;
            if (deliver)
                return true;
            continue;
        }
        if (!bytes) {
            find_prefix(file, offset + 1, frame, &found);
            if (!found)
                return false;
        }
        file->offset++;
        file->damaged++;
    }
}
