#include "reader/index_cache.h"

#include "support/checksum.h"
#include "support/clock.h"

#include <assert.h>

typedef struct index_entry {
    uint64_t end_frames; /* a fingerprint of the first and the last frame */
    ws_file file;
} index_entry;

uint64_t ws_entry_key(const ws_file_identity *identity, ws_entry_kind kind) {
    return ws_mix(ws_mix(ws_mix(0, kind), identity->device), identity->inode);
}

static void transfer_entry(ws_transfer *transfer, void *value) {
    index_entry *entry = value;
    WS_TRANSFER(transfer, *entry);
    ws_file_transfer(transfer, &entry->file);
}

static uint64_t mix_frame_at(uint64_t hash, ws_frame_file *frames, uint64_t offset) {
    ws_frame frame;
    frames->offset = offset;
    if (!ws_frame_file_next(frames, WS_ALL_FRAMES, &frame))
        return 0;
    hash = ws_mix(ws_mix(ws_mix(hash, frames->frame_offset), frame.sequence), frame.kind);
    return ws_mix(hash, ws_crc32c(frame.payload.at, ws_cursor_left(&frame.payload)));
}

/* Of the bytes that `path` holds now, where `index` has its first and last frame. */
static uint64_t fingerprint_end_frames(const char *path, const ws_file *index) {
    ws_frame_file frames;
    if (!ws_frame_file_open(&frames, path, NULL))
        return 0;
    frames.read_ahead = WS_SKIMMING_READ;
    frames.size = index->last_frame.end;
    uint64_t hash = mix_frame_at(mix_frame_at(0, &frames, 0), &frames, index->last_frame.offset);
    ws_frame_file_close(&frames);
    return hash;
}

static bool is_unchanged(const ws_file_identity *then, const ws_file_identity *now) {
    return memcmp(then, now, sizeof *now) == 0;
}

/* Replaces the file's index with the entry's, if that holds for the file and reaches further. */
static void load(ws_file *file, const ws_file_identity *now, ws_cache *cache, ws_entry_kind kind,
                 bool needs_no_damage) {
    index_entry entry = {0};
    if (!ws_cache_load(cache, ws_entry_key(now, kind), transfer_entry, &entry, sizeof entry))
        return;
    ws_file *saved = &entry.file;
    bool holds = is_unchanged(&saved->identity, now) ||
                 (now->size > saved->identity.size && entry.end_frames &&
                  entry.end_frames == fingerprint_end_frames(file->path, saved));
    if (!holds || saved->last_frame.end <= file->offset ||
        (needs_no_damage &&
         (saved->last_frame.damaged || !saved->header || saved->header_guessed))) {
        ws_file_transfer(WS_FREEING, saved);
        return;
    }
    ws_file_transfer(WS_FREEING, file);
    saved->path = file->path;
    saved->number = file->number;
    saved->has_spare_thread = file->has_spare_thread;
    saved->samples.room = file->samples.room;
    *file = *saved;
    /* What follows the last frame may read otherwise now that the file has grown. */
    file->offset = file->last_frame.end;
    file->damaged = file->last_frame.damaged;
    file->checked_until = 0;
}

/* A file's times come from a coarse clock. Waits until a further change would give other times. */
static void outwait_tick(int64_t changed, int64_t tick) {
    for (int64_t waited = 0; waited < tick; waited += WS_MILLISECOND) {
        int64_t now = ws_system_time(CLOCK_REALTIME_COARSE);
        if (now > changed || now + tick < changed)
            return;
        struct timespec pause = ws_timespec(WS_MILLISECOND);
        nanosleep(&pause, NULL);
    }
}

bool ws_file_scan_cached(ws_file *file, bool index_spans, ws_cache *cache,
                         const ws_cache_options *options, wattspan_error *error) {
    struct stat status;
    if (!cache || stat(file->path, &status) != 0 ||
        (uint64_t)status.st_size < options->least_file_bytes)
        return ws_file_scan(file, index_spans, error);
    ws_file_identity now = ws_identity_of(&status);
    /* An outline passes over spans unchecked, so it agrees with an index only on a sound file. */
    load(file, &now, cache, WS_ENTRY_INDEX, !index_spans);
    if (!index_spans && !is_unchanged(&file->identity, &now))
        load(file, &now, cache, WS_ENTRY_OUTLINE, false);
    bool was_current = is_unchanged(&file->identity, &now);
    if (!was_current)
        outwait_tick(now.changed, options->clock_tick);
    if (!ws_file_scan(file, index_spans, error))
        return false;
    if (file->identity.inode != now.inode) { /* it was replaced just now */
        ws_file_forget(file);
        return ws_file_scan(file, index_spans, error);
    }
    if (!was_current && file->frames) {
        assert(!file->nodes && !file->linked_tracks); /* these depend on the run's other files */
        index_entry entry = {fingerprint_end_frames(file->path, file), *file};
        ws_cache_save(cache, ws_entry_key(&now, index_spans ? WS_ENTRY_INDEX : WS_ENTRY_OUTLINE),
                      transfer_entry, &entry);
    }
    return true;
}
