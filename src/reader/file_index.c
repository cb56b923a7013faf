#include "reader/file_index.h"

#include "format/limits.h"
#include "support/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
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

void ws_file_free(ws_file *file) {
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    for (size_t i = 0; i < file->channel_capacity; i++)
        free(file->channels[i]);
    free(file->gauges);
    ws_names_free(&file->notes);
    ws_site_table_free(&file->sites);
    ws_work_index_transfer(WS_FREEING, &file->work);
    ws_step_index_transfer(WS_FREEING, &file->steps);
    while (file->fact_count)
        free(file->facts[--file->fact_count]);
    free(file->facts);
    ws_span_index_free(&file->spans);
    ws_sample_index_free(&file->samples);
    void *blocks[] = {file->path,   file->header, file->clock.changes, file->timers, file->keys,
                      file->places, file->nodes,  file->channels,      file};
    for (size_t i = 0; i < WS_COUNT(blocks); i++)
        free(blocks[i]);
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

static bool take_name(ws_file *file, ws_named **names, size_t *capacity, ws_tree *tree,
                      const ws_name_record *record) {
    if (!WS_RESERVE(*names, *capacity, record->id + 1))
        return false;
    if ((*names)[record->id].name)
        return true;
    uint32_t name = ws_names_add(&tree->names, record->name);
    if (name == WS_NO_NAME)
        return false;
    (*names)[record->id] = (ws_named){tree->names.texts[name], record->flags};
    file->names_changed = true;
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
    if (record->source)
        ws_gauge_summary_take(&file->gauges[record->source - 1], record);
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

static bool take_record(ws_file *file, ws_scan *scan, const ws_record *record, uint64_t offset) {
    ws_tree *tree = scan->tree;
    switch (record->kind) {
    case WS_RECORD_PROCESS:
        return take_header(file, record);
    case WS_RECORD_TIMER:
        return take_name(file, &file->timers, &file->timer_capacity, tree, &record->name);
    case WS_RECORD_KEY:
        return take_name(file, &file->keys, &file->key_capacity, tree, &record->name);
    case WS_RECORD_PLACE:
        return take_place(file, &record->place);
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
        return ws_sample_index_add(&file->samples, offset, &record->sample, &scan->sample_room);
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

static bool take_records(ws_file *file, ws_scan *scan, ws_frame *frame, uint64_t offset,
                         wattspan_error *error) {
    ws_record record;
    for (;;) {
        size_t left = ws_cursor_left(&frame->payload);
        ws_decoded decoded = ws_record_next(&frame->payload, &record);
        if (decoded == WS_DECODE_NEWER)
            return ws_file_refuse_newer(file, error);
        if (decoded == WS_DECODE_DAMAGED)
            file->damaged += left;
        if (decoded != WS_DECODED)
            return true;
        bool misplaced = record.kind == WS_RECORD_SAMPLE && frame->kind != WS_FRAME_ENERGY;
        if (!misplaced && !take_record(file, scan, &record, offset))
            return ws_fail_memory(error);
    }
}

static bool take_spans(ws_file *file, ws_scan *scan, const ws_frame *frame, uint64_t offset) {
    ws_spans_reader reader;
    ws_spans_head head;
    if (!ws_spans_get_head(frame->payload, &reader, &head) || head.end > WS_LONGEST_RUN) {
        file->damaged += scan->index_spans ? frame->size : 0;
        return true;
    }
    live_until(file, (uint64_t)head.end);
    return !scan->index_spans ||
           ws_span_index_add(&file->spans, offset, &head, &reader, &scan->track_count);
}

static bool take_frames(ws_file *file, ws_scan *scan, ws_frame_file *frames, unsigned wanted,
                        wattspan_error *error) {
    ws_frame frame;
    for (uint64_t next = frames->offset; ws_frame_file_next(frames, wanted, &frame);
         next = frames->offset) {
        if (frames->frame_offset == next && frame.sequence > file->next_sequence)
            file->lost_frames += frame.sequence - file->next_sequence;
        file->next_sequence = frame.sequence + 1;
        file->frames++;
        if (frame.kind == 0 || frame.kind > WS_FRAME_LAST_KNOWN)
            return ws_file_refuse_newer(file, error);
        if (frame.kind != WS_FRAME_SPANS) {
            if (!take_records(file, scan, &frame, frames->frame_offset, error))
                return false;
        } else if (!take_spans(file, scan, &frame, frames->frame_offset)) {
            return ws_fail_memory(error);
        }
    }
    return true;
}

/* An outline reads the heads of the spans after the last pulse, for the time of death. */
static bool take_outline(ws_file *file, ws_scan *scan, ws_frame_file *frames,
                         wattspan_error *error) {
    unsigned passed = WS_FRAME_BIT(WS_FRAME_SPANS) | WS_FRAME_BIT(WS_FRAME_POINTS);
    frames->read_ahead = WS_SKIMMING_READ;
    if (!take_frames(file, scan, frames, ~passed, error))
        return false;
    uint64_t offset = frames->offset;
    uint64_t damaged = frames->damaged;
    ws_frame frame;
    frames->offset = file->pulse_offset;
    while (ws_frame_file_next(frames, WS_FRAME_BIT(WS_FRAME_SPANS), &frame))
        take_spans(file, scan, &frame, frames->frame_offset);
    frames->offset = offset;
    frames->damaged = damaged;
    return true;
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

bool ws_file_scan(ws_file *file, ws_scan *scan, wattspan_error *error) {
    ws_frame_file frames;
    if (!ws_file_open_frames(file, &frames, error))
        return false;
    struct stat status = {0};
    if (fstat(frames.descriptor, &status) == 0 && S_ISREG(status.st_mode))
        frames.size = WS_MAX((uint64_t)status.st_size, file->offset);
    file->modified = (int64_t)((uint64_t)status.st_mtime * WS_SECOND);
    frames.offset = file->offset;
    bool read = scan->index_spans ? take_frames(file, scan, &frames, WS_ALL_FRAMES, error)
                                  : take_outline(file, scan, &frames, error);
    file->size = frames.size;
    file->offset = frames.offset;
    file->damaged += frames.damaged;
    if (scan->index_spans && !file->damaged)
        file->checked_until = file->offset;
    ws_span_index_settle(&file->spans);
    return ws_file_close_frames(file, &frames, error) && read &&
           (!file->names_changed || find_nodes(file, scan->tree) || ws_fail_memory(error));
}
