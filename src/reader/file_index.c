#include "reader/file_index.h"

#include "format/limits.h"
#include "store/cache.h"
#include "support/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

ws_file *ws_file_new(const char *path, int descriptor) {
    ws_file *file = calloc(1, sizeof *file);
    if (file && (file->path = strdup(path))) {
        file->descriptor = descriptor;
        file->node_limit = WS_LOST_NODE + 1;
        return file;
    }
    if (descriptor >= 0)
        close(descriptor);
    free(file);
    return NULL;
}

static void transfer_record(ws_transfer *transfer, void *record_pointer) {
    ws_record **record = record_pointer;
    ws_record loaded;
    if (!*record)
        return;
    if (transfer->mode == WS_TRANSFER_SAVE) {
        ws_record_put(&transfer->out, (*record)->kind, &(*record)->process);
    } else if (transfer->mode == WS_TRANSFER_LOAD) {
        bool present = !transfer->in.failed && ws_record_next(&transfer->in, &loaded) == WS_DECODED;
        *record = present ? ws_record_copy(&loaded) : NULL;
        transfer->in.failed |= !*record;
    } else {
        free(*record);
        *record = NULL;
    }
}

static void transfer_named(ws_transfer *transfer, void *named) {
    ws_transfer_text(transfer, &((ws_named *)named)->name);
}

/* An array by id, whose unused items are zeroed. */
#define TRANSFER_BY_ID(items, capacity, each) \
    WS_TRANSFER_ARRAY(transfer, items, capacity, capacity, each)

void ws_file_transfer(ws_transfer *transfer, ws_file *file) {
    transfer_record(transfer, &file->header);
    WS_TRANSFER_ARRAY(transfer, file->clock.changes, file->clock.count, file->clock.capacity, NULL);
    TRANSFER_BY_ID(file->timers, file->timer_capacity, transfer_named);
    TRANSFER_BY_ID(file->keys, file->key_capacity, transfer_named);
    TRANSFER_BY_ID(file->places, file->place_capacity, NULL);
    TRANSFER_BY_ID(file->nodes, file->node_capacity, NULL);
    TRANSFER_BY_ID(file->channels, file->channel_capacity, transfer_record);
    TRANSFER_BY_ID(file->gauges, file->gauge_capacity, NULL);
    ws_transfer_names(transfer, &file->notes);
    TRANSFER_BY_ID(file->sites.records, file->sites.capacity, transfer_record);
    ws_transfer_names(transfer, &file->sites.keys);
    WS_TRANSFER_ARRAY(transfer, file->facts, file->fact_count, file->fact_capacity,
                      transfer_record);
    ws_work_index_transfer(transfer, &file->work);
    ws_step_index_transfer(transfer, &file->steps);
    ws_span_index_transfer(transfer, &file->spans);
    ws_sample_index_transfer(transfer, &file->samples);
}

void ws_file_forget(ws_file *file) {
    ws_file_transfer(WS_FREEING, file);
    *file = (ws_file){file->path, file->number, file->descriptor, .node_limit = WS_LOST_NODE + 1};
}

void ws_file_free(ws_file *file) {
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    ws_file_transfer(WS_FREEING, file);
    free(file->path);
    free(file);
}

ws_file_identity ws_identity_of(const struct stat *status) {
    return (ws_file_identity){status->st_dev, status->st_ino, (uint64_t)status->st_size,
                              ws_nanoseconds(status->st_mtim), ws_nanoseconds(status->st_ctim)};
}

bool ws_file_open_frames(const ws_file *file, ws_frame_file *frames, wattspan_error *error) {
    if (file->descriptor >= 0)
        *frames = (ws_frame_file){.descriptor = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0),
                                  .read_ahead = WS_SKIMMING_READ};
    else if (!ws_frame_file_open(frames, file->path, error))
        return false;
    frames->size = file->offset;
    frames->checked_until = file->checked_until;
    return frames->descriptor >= 0 || ws_fail_errno(error, "cannot read %s", file->path);
}

bool ws_file_close_frames(const ws_file *file, ws_frame_file *frames, wattspan_error *error) {
    ws_frame_file_close(frames);
    if (frames->failure == ENOMEM)
        return ws_fail_memory(error);
    errno = frames->failure;
    return !frames->failure || ws_fail_errno(error, "cannot read %s", file->path);
}

bool ws_file_refuse_newer(const ws_file *file, wattspan_error *error) {
    return ws_fail(error, WATTSPAN_NEWER_FORMAT,
                   "%s is in a run format newer than the version %d that this wattspan reads: "
                   "upgrade wattspan",
                   file->path, WS_FORMAT_VERSION);
}

/* The functions that take a record or a frame fail only for want of memory. */

static bool take_name(ws_file *file, ws_named **names, size_t *capacity,
                      const ws_name_record *record) {
    if (!WS_RESERVE(*names, *capacity, record->id + 1))
        return false;
    ws_named *named = &(*names)[record->id];
    if (named->name)
        return true;
    file->names_changed = true;
    named->flags = record->flags;
    return (named->name = strdup(record->name)) != NULL;
}

static bool take_sum(ws_file *file, const ws_sum_record *record) {
    if (!WS_RESERVE(file->timers, file->timer_capacity, record->timer + 1))
        return false;
    file->timers[record->timer].has_sums = true;
    return true;
}

static bool take_place(ws_file *file, const ws_place_record *record) {
    if (!WS_RESERVE(file->places, file->place_capacity, record->id + 1))
        return false;
    ws_stored_place *place = &file->places[record->id];
    file->names_changed |= !place->known;
    place->known = true;
    place->parent = (uint32_t)record->parent;
    place->timer = (uint32_t)record->timer;
    return true;
}

static bool take_tally(ws_file *file, const ws_tally_record *record) {
    if (!WS_RESERVE(file->places, file->place_capacity, record->place + 1))
        return false;
    ws_stored_place *place = &file->places[record->place];
    place->tally_time = (int64_t)WS_MIN(record->time, WS_LONGEST_RUN);
    place->tally_calls += record->calls;
    place->tally_total = WS_MIN(place->tally_total + record->total, WS_MAX_TIME);
    return true;
}

static bool take_gauges(ws_file *file, const ws_gauge_record *record) {
    if (!WS_RESERVE(file->gauges, file->gauge_capacity, record->source))
        return false;
    ws_gauge_summary_take(record->source ? &file->gauges[record->source - 1] : &file->own_gauges,
                          record);
    return true;
}

static bool replace(ws_record **kept, const ws_record *record) {
    ws_record *copy = ws_record_copy(record);
    if (copy) {
        free(*kept);
        *kept = copy;
    }
    return copy != NULL;
}

static size_t find_fact(const ws_file *file, const char *key) {
    size_t index = 0;
    while (index < file->fact_count && strcmp(file->facts[index]->fact.key, key) != 0)
        index++;
    return index;
}

const char *ws_file_fact(const ws_file *file, const char *key) {
    size_t index = find_fact(file, key);
    return index < file->fact_count ? file->facts[index]->fact.value : NULL;
}

static bool take_fact(ws_file *file, const ws_record *record) {
    size_t index = find_fact(file, record->fact.key);
    if (index == WS_MAX_FACTS)
        return true;
    if (!WS_RESERVE(file->facts, file->fact_capacity, index + 1) ||
        !replace(&file->facts[index], record))
        return false;
    file->fact_count = WS_MAX(file->fact_count, index + 1);
    return true;
}

/* A later header may give the process other settings, but cannot make it another process. */
static bool amends(const ws_process_record *known, const ws_process_record *later) {
    return later->start_wall == known->start_wall && later->role == known->role &&
           later->rank == known->rank;
}

static bool take_header(ws_file *file, const ws_record *record) {
    bool is_known = file->header && !file->header_guessed;
    if (record->process.start_wall < 0 ||
        (is_known && !amends(&file->header->process, &record->process)))
        return true;
    file->header_guessed = false;
    return replace(&file->header, record);
}

static bool take_pulse(ws_file *file, const ws_pulse_record *pulse, uint64_t offset) {
    if (pulse->time > WS_LONGEST_RUN)
        return true;
    file->pulse = *pulse;
    file->pulse_offset = offset;
    file->end = (int64_t)pulse->time;
    return ws_wall_clock_note(&file->clock, file->end, pulse->wall_drift);
}

static void live_until(ws_file *file, uint64_t time) {
    if (time <= WS_LONGEST_RUN)
        file->end = WS_MAX(file->end, (int64_t)time);
}

static bool take_record(ws_file *file, const ws_record *record, uint64_t offset) {
    switch (record->kind) {
    case WS_RECORD_PROCESS:
        return take_header(file, record);
    case WS_RECORD_TIMER:
        return take_name(file, &file->timers, &file->timer_capacity, &record->name);
    case WS_RECORD_KEY:
        return take_name(file, &file->keys, &file->key_capacity, &record->name);
    case WS_RECORD_PLACE:
        return take_place(file, &record->place);
    case WS_RECORD_SUM:
        return take_sum(file, &record->sum);
    case WS_RECORD_TALLY:
        return take_tally(file, &record->tally);
    case WS_RECORD_SCALAR:
        return ws_step_index_add(&file->steps, &record->scalar);
    case WS_RECORD_UNIT:
    case WS_RECORD_WORK:
    case WS_RECORD_WORK_TALLY:
        return ws_work_index_add(&file->work, record);
    case WS_RECORD_CHANNEL:
        return WS_RESERVE(file->channels, file->channel_capacity, record->channel.id + 1) &&
               replace(&file->channels[record->channel.id], record);
    case WS_RECORD_SAMPLE:
        live_until(file, record->sample.time);
        return ws_sample_index_add(&file->samples, offset, &record->sample);
    case WS_RECORD_GAUGES:
        return take_gauges(file, &record->gauges);
    case WS_RECORD_NOTE:
        return ws_names_add(&file->notes, record->note.text) != WS_NO_NAME;
    case WS_RECORD_SITE:
        return ws_site_table_add(&file->sites, &record->site);
    case WS_RECORD_FACT:
        return take_fact(file, record);
    case WS_RECORD_PULSE:
        return take_pulse(file, &record->pulse, offset);
    default:
        return true;
    }
}

static bool take_plain_records(ws_file *file, ws_frame *frame, uint64_t offset) {
    if (frame->kind == WS_FRAME_ENERGY)
        return ws_sample_index_add_plain(&file->samples, offset, &frame->payload, &file->end);
    return frame->kind != WS_FRAME_POINTS || ws_step_index_add_plain(&file->steps, &frame->payload);
}

/* An outline passes over the frames of points, so they must hold nothing that it shows. */
static bool is_misplaced(ws_record_kind record, unsigned frame) {
    switch (record) {
    case WS_RECORD_SAMPLE:
        return frame != WS_FRAME_ENERGY;
    case WS_RECORD_SCALAR:
    case WS_RECORD_SUM:
        return frame != WS_FRAME_POINTS;
    case WS_RECORD_TALLY:
    case WS_RECORD_WORK:
    case WS_RECORD_WORK_TALLY:
    case WS_RECORD_SITE:
    case WS_RECORD_FACT:
        return false;
    default:
        return frame == WS_FRAME_POINTS;
    }
}

static bool take_records(ws_file *file, ws_frame *frame, uint64_t offset, wattspan_error *error) {
    ws_record record;
    for (;;) {
        if (!take_plain_records(file, frame, offset))
            return ws_fail_memory(error);
        size_t left = ws_cursor_left(&frame->payload);
        if (!left)
            return true;
        ws_decoded decoded = ws_record_next(&frame->payload, &record);
        if (decoded == WS_DECODE_NEWER)
            return ws_file_refuse_newer(file, error);
        if (decoded == WS_DECODE_DAMAGED)
            file->damaged += left;
        if (decoded != WS_DECODED)
            return true;
        if (!is_misplaced(record.kind, frame->kind) && !take_record(file, &record, offset))
            return ws_fail_memory(error);
    }
}

static bool take_spans(ws_file *file, bool index_spans, const ws_frame *frame, uint64_t offset) {
    ws_spans_reader reader;
    ws_spans_head head;
    if (!ws_spans_get_head(frame->payload, &reader, &head) || head.end > WS_LONGEST_RUN) {
        file->damaged += index_spans ? frame->size : 0;
        return true;
    }
    live_until(file, (uint64_t)head.end);
    return !index_spans || ws_span_index_add(&file->spans, offset, &head, reader.bytes);
}

static bool take_frame(ws_file *file, bool index_spans, ws_frame *frame, uint64_t offset,
                       wattspan_error *error) {
    if (frame->kind == 0 || frame->kind > WS_FRAME_LAST_KNOWN)
        return ws_file_refuse_newer(file, error);
    if (frame->kind != WS_FRAME_SPANS)
        return take_records(file, frame, offset, error);
    return take_spans(file, index_spans, frame, offset) || ws_fail_memory(error);
}

static bool take_frames(ws_file *file, bool index_spans, ws_frame_file *frames,
                        wattspan_error *error) {
    unsigned passed =
        index_spans ? 0 : WS_FRAME_BIT(WS_FRAME_SPANS) | WS_FRAME_BIT(WS_FRAME_POINTS);
    bool is_long = frames->size - frames->offset >= WS_WORTH_A_THREAD;
    ws_frame_file_read_through(frames, ~passed, is_long && file->has_spare_thread);
    ws_frame frame;
    for (uint64_t next = frames->offset; ws_frame_file_next(frames, ~passed, &frame);
         next = frames->offset) {
        if (frames->frame_offset == next && frame.sequence > file->next_sequence)
            file->lost_frames += frame.sequence - file->next_sequence;
        file->next_sequence = frame.sequence + 1;
        file->frames++;
        if (!take_frame(file, index_spans, &frame, frames->frame_offset, error))
            return false;
        file->last_frame.offset = frames->frame_offset;
        file->last_frame.end = frames->offset;
        file->last_frame.damaged = file->damaged + frames->damaged;
    }
    return true;
}

/* An outline reads the heads of the spans after the last pulse, for the time of death. */
static bool take_last_spans(ws_file *file, wattspan_error *error) {
    ws_frame_file frames;
    if (!ws_file_open_frames(file, &frames, error))
        return false;
    ws_frame frame;
    frames.read_ahead = WS_SKIMMING_READ;
    frames.offset = file->pulse_offset;
    while (ws_frame_file_next(&frames, WS_FRAME_BIT(WS_FRAME_SPANS), &frame))
        take_spans(file, false, &frame, frames.frame_offset);
    return ws_file_close_frames(file, &frames, error);
}

static bool find_nodes(ws_file *file, ws_tree *tree) {
    if (!WS_RESERVE(file->nodes, file->node_capacity, file->place_capacity))
        return false;
    for (size_t id = 0; id < file->node_capacity; id++) {
        file->nodes[id] = WS_LOST_NODE;
        if (id >= file->place_capacity || !file->places[id].known)
            continue;
        const ws_stored_place *place = &file->places[id];
        uint32_t parent = place->parent ? file->nodes[place->parent] : WS_ROOT_NODE;
        if (tree->nodes[parent].depth > WS_MAX_DEPTH)
            continue;
        ws_named timer = {0};
        if (place->timer < file->timer_capacity)
            timer = file->timers[place->timer];
        file->nodes[id] = ws_tree_child(tree, parent, timer.name ? timer.name : WS_LOST_NAME);
        if (file->nodes[id] == WS_NO_NODE)
            return false;
        file->node_limit = WS_MAX(file->node_limit, file->nodes[id] + 1);
        tree->nodes[file->nodes[id]].flags |= (uint32_t)timer.flags;
    }
    file->names_changed = false;
    return true;
}

bool ws_file_link(ws_file *file, ws_tree *tree, uint32_t *track_count) {
    while (file->linked_tracks < file->spans.track_count)
        file->spans.tracks[file->linked_tracks++].number = (*track_count)++;
    return !file->names_changed || find_nodes(file, tree);
}

static uint64_t hash_of(const ws_file_identity *identity) {
    uint64_t hash = ws_mix(ws_mix(ws_mix(0, identity->device), identity->inode), identity->size);
    return ws_mix(ws_mix(hash, (uint64_t)identity->modified), (uint64_t)identity->changed);
}

bool ws_file_scan(ws_file *file, bool index_spans, wattspan_error *error) {
    ws_frame_file frames;
    if (!ws_file_open_frames(file, &frames, error))
        return false;
    struct stat status = {0};
    if (fstat(frames.descriptor, &status) == 0 && S_ISREG(status.st_mode))
        frames.size = WS_MAX((uint64_t)status.st_size, file->offset);
    file->identity = ws_identity_of(&status);
    file->lineage = file->offset ? file->lineage : hash_of(&file->identity);
    bool all_checked = file->checked_until == file->offset;
    frames.offset = file->offset;
    frames.read_ahead = index_spans ? frames.read_ahead : WS_SKIMMING_READ;
    bool read = take_frames(file, index_spans, &frames, error);
    file->size = frames.size;
    file->offset = frames.offset;
    file->damaged += frames.damaged;
    if (index_spans && all_checked && !file->damaged)
        file->checked_until = file->offset;
    ws_span_index_settle(&file->spans);
    return ws_file_close_frames(file, &frames, error) && read &&
           (index_spans || take_last_spans(file, error));
}
