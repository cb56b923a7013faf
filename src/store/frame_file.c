#include "store/frame_file.h"

#include "support/background.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_READ_AHEAD = 128 << 10, BACKGROUND_READ = 512 << 10, PEEK_READ = 256 };

/* The next window, which is read and checked whole. */
typedef struct ws_window_ahead {
    ws_background *background; /* or NULL */
    int descriptor;
    unsigned wanted;
    uint64_t offset;
    size_t size;
    ws_buffer window;
    size_t checked; /* bytes at its start that are sound frames */
} ws_window_ahead;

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
    if (file->ahead) {
        ws_background_close(file->ahead->background);
        ws_buffer_free(&file->ahead->window);
        free(file->ahead);
        file->ahead = NULL;
    }
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
    ws_buffer_free(&file->window);
}

/* Reads `least` bytes or more, up to `most`, unless the file ends first. Returns errno, or 0. */
static int read_window(int descriptor, ws_buffer *window, uint64_t offset, size_t least,
                       size_t most) {
    ws_buffer_truncate(window, 0);
    if (!ws_buffer_reserve(window, most + WS_PAYLOAD_PADDING))
        return ENOMEM;
    while (window->size < least) {
        ssize_t got = pread(descriptor, window->data + window->size, most - window->size,
                            (off_t)(offset + window->size));
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got < 0 ? errno : 0;
        window->size += (size_t)got;
    }
    memset(window->data + window->size, 0, WS_PAYLOAD_PADDING);
    return 0;
}

/* A failed read is left for ws_frame_file_search to meet again. */
static void read_ahead(void *context) {
    ws_window_ahead *ahead = context;
    int failure =
        read_window(ahead->descriptor, &ahead->window, ahead->offset, ahead->size, ahead->size);
    ahead->checked =
        failure ? 0 : ws_frames_check(ahead->window.data, ahead->window.size, ahead->wanted);
}

static void aim_ahead(ws_frame_file *file, uint64_t offset) {
    size_t most = file->ahead->background ? BACKGROUND_READ : DEFAULT_READ_AHEAD * 2;
    file->ahead->offset = offset;
    file->ahead->size = (size_t)WS_MIN(most, file->size - offset);
}

void ws_frame_file_read_through(ws_frame_file *file, unsigned wanted, bool in_background) {
    ws_window_ahead *ahead = file->ahead = malloc(sizeof *ahead);
    if (!ahead)
        return;
    *ahead = (ws_window_ahead){.descriptor = file->descriptor, .wanted = wanted};
    ahead->background = in_background ? ws_background_open(read_ahead, ahead) : NULL;
}

/* At a frame past those that are checked: takes the window that begins there, and asks for the
 * next. After damage or a huge frame, the reader goes on alone until its own window is used up. */
static void take_window_ahead(ws_frame_file *file) {
    ws_window_ahead *ahead = file->ahead;
    if (!ahead->background || !ws_background_wait(ahead->background) ||
        ahead->offset != file->offset) {
        aim_ahead(file, file->offset);
        read_ahead(ahead);
    }
    if (!ahead->checked) {
        file->alone_until = file->offset + BACKGROUND_READ;
        return;
    }
    ws_buffer used = file->window;
    file->window = ahead->window;
    ahead->window = used;
    file->window_offset = file->offset;
    file->alone_until = file->checked_until = file->offset + ahead->checked;
    if (ahead->background) {
        aim_ahead(file, file->checked_until);
        ws_background_start(ahead->background);
    }
}

/* Windows grow while the frames are too small for passing over them to save any reading. */
static const uint8_t *move_window(ws_frame_file *file, uint64_t offset, size_t size) {
    bool in_order = file->read_ahead > PEEK_READ &&
                    offset - file->window_offset <= file->window.size + PEEK_READ * 4;
    size_t grown = in_order ? WS_MIN(2 * file->window.size, DEFAULT_READ_AHEAD) : 0;
    size_t most =
        (size_t)WS_MIN(WS_MAX(WS_MAX(size, grown), file->read_ahead), file->size - offset);
    file->window_offset = offset;
    file->failure = read_window(file->descriptor, &file->window, offset, size, most);
    return file->window.size >= size ? file->window.data : NULL;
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

bool ws_frame_file_search(ws_frame_file *file, unsigned wanted, ws_frame *frame) {
    for (;;) {
        if (ws_frame_file_next_checked(file, wanted, frame))
            return true;
        if (file->ahead && file->offset >= file->alone_until &&
            file->window.size >= DEFAULT_READ_AHEAD && file->offset < file->size) {
            take_window_ahead(file);
            continue;
        }
        bool found;
        uint64_t offset = find_prefix(file, file->offset, frame, &found);
        file->damaged += offset - file->offset;
        file->offset = offset;
        if (!found)
            return false;
        bool deliver = ws_frame_is_among(frame->kind, wanted);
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
