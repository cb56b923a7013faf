#include "replay/merge_tracks.h"

#include "energy/device_users.h"
#include "replay/track_replay.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

/* Past this, tracks go on without waiting for one that lags, at some cost to their shares. */
enum { MOST_QUEUED_BYTES = 24 << 20 };

typedef struct waiting_track {
    ws_turn turn;
    uint32_t index;
} waiting_track;

struct ws_replay {
    ws_replay_context context;
    ws_track_slot *tracks; /* by index */
    size_t track_capacity;
    waiting_track *waiting; /* a heap of the tracks that have frames queued, the earliest first */
    size_t waiting_count;
    size_t waiting_capacity;
    uint64_t offset; /* of the first frame not yet queued */
    bool resumable;
};

/* Of two tracks that act at one instant, the one in hand goes on, which keeps its spans together.
 * In a replay that the cache may resume, the one that is earlier in the file goes first instead, so
 * that it does not matter where the replay had stopped. */
static bool goes_before(const ws_replay *replay, ws_turn a, ws_turn b) {
    return a.time < b.time || (a.time == b.time && replay->resumable && a.offset < b.offset);
}

static void wait_in_turn(ws_replay *replay, waiting_track track) {
    assert(replay->waiting_count < replay->waiting_capacity);
    waiting_track *heap = replay->waiting;
    size_t at = replay->waiting_count++;
    for (; at && goes_before(replay, track.turn, heap[(at - 1) / 2].turn); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = track;
}

static waiting_track take_earliest(ws_replay *replay) {
    waiting_track *heap = replay->waiting;
    waiting_track earliest = heap[0];
    waiting_track moved = heap[--replay->waiting_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < replay->waiting_count; at = child) {
        child += child + 1 < replay->waiting_count &&
                 goes_before(replay, heap[child + 1].turn, heap[child].turn);
        if (!goes_before(replay, heap[child].turn, moved.turn))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return earliest;
}

/* The latest time at which a track in the frame at `offset` may act before any other does. */
static int64_t end_of_turn(const ws_replay *replay, uint64_t offset, int64_t limit) {
    if (!replay->waiting_count)
        return limit;
    ws_turn other = replay->waiting[0].turn;
    int64_t last = other.time - goes_before(replay, other, (ws_turn){other.time, offset});
    return WS_MIN(last, limit);
}

static void replay_until(ws_replay *replay, int64_t limit) {
    ws_replay_context *context = &replay->context;
    while (replay->waiting_count && replay->waiting[0].turn.time <= limit &&
           !context->sink->failed) {
        waiting_track next = take_earliest(replay);
        ws_track_slot *track = &replay->tracks[next.index];
        for (int64_t until;
             !context->sink->failed &&
             next.turn.time <= (until = end_of_turn(replay, next.turn.offset, limit));) {
            ws_track_replay_run(track->replay, context, until);
            next.turn = ws_track_replay_turn(track->replay);
        }
        if (next.turn.time != INT64_MAX) {
            wait_in_turn(replay, next);
        } else if (ws_track_replay_is_idle(track->replay, context, &track->idle)) {
            ws_sink_flush(context->sink);
            ws_track_replay_transfer(WS_FREEING, &track->replay);
        }
    }
}

/* Moves the payload on to the state. */
WS_INLINE bool get_head(ws_frame *frame, ws_spans_head *head) {
    ws_spans_reader reader;
    bool sound = ws_spans_get_head(frame->payload, &reader, head);
    frame->payload = reader.bytes;
    return sound && head->end <= WS_LONGEST_RUN;
}

static void enqueue(ws_replay *replay, ws_frame *frame, uint64_t offset, int64_t horizon) {
    ws_replay_context *context = &replay->context;
    const ws_span_index *spans = &context->process->file->spans;
    ws_spans_head head;
    uint32_t index = get_head(frame, &head) ? ws_span_index_track(spans, &head) : WS_NO_NAME;
    if (index == WS_NO_NAME)
        return;
    ws_track_slot *track = &replay->tracks[index];
    if (!track->replay)
        track->replay = ws_track_replay_new(context, index, track->idle);
    ws_turn start = {head.start, offset};
    bool waits = track->replay && ws_track_replay_turn(track->replay).time != INT64_MAX;
    if (!track->replay ||
        !ws_track_replay_queue(track->replay, context, frame->payload, start, head.end)) {
        ws_sink_fail_memory(context->sink);
        return;
    }
    if (!waits)
        wait_in_turn(replay, (waiting_track){start, index});
    if (spans->track_count == 1) /* there is no other track to wait for */
        replay_until(replay, horizon);
    if (context->queued_bytes > MOST_QUEUED_BYTES)
        replay_until(replay, head.start);
}

static void replay_blocks(ws_replay *replay, ws_frame_file *frames, const bool *selected,
                          int64_t horizon) {
    const ws_replay_context *context = &replay->context;
    const ws_file *file = context->process->file;
    const ws_span_index *index = &file->spans;
    for (size_t i = ws_span_index_block_at(index, replay->offset);
         i < index->block_count && !context->sink->failed; i++) {
        if (selected && !selected[i])
            continue;
        uint64_t from = frames->offset = WS_MAX(index->blocks[i].offset, replay->offset);
        frames->size = i + 1 < index->block_count ? index->blocks[i + 1].offset : file->offset;
        ws_frame frame;
        while (!context->sink->failed &&
               ws_frame_file_next(frames, WS_FRAME_BIT(WS_FRAME_SPANS), &frame))
            enqueue(replay, &frame, frames->frame_offset, horizon);
        replay_until(replay, WS_MIN(index->blocks[i].later_start, horizon));
        if (context->sink->summary)
            ws_note_progress(&context->run->options.progress, frames->size - from);
    }
    /* What lies after the last frame may yet become one, as the file grows. */
    replay->offset = file->last_frame.end;
}

bool ws_replay_advance(ws_replay *replay, int64_t horizon) {
    ws_span_sink *sink = replay->context.sink;
    const ws_process *process = replay->context.process;
    bool *selected = NULL;
    ws_frame_file frames;
    horizon = WS_MIN(horizon, INT64_MAX - 1);
    if (!sink->failed && sink->to != INT64_MAX &&
        !(selected = ws_span_index_select(&process->file->spans, sink->from, sink->to,
                                          process->status != WS_STATUS_FINISHED)))
        ws_sink_fail_memory(sink);
    if (!sink->failed && replay->offset < process->file->last_frame.end &&
        !(sink->failed = !ws_file_open_frames(process->file, &frames, sink->error))) {
        replay_blocks(replay, &frames, selected, horizon);
        sink->failed |= !ws_file_close_frames(process->file, &frames, sink->error);
    }
    free(selected);
    replay_until(replay, horizon);
    return !sink->failed && ws_attribution_is_sound(&replay->context.attribution);
}

void ws_replay_begin(ws_replay *replay, const ws_run *run, const ws_process *process,
                     ws_span_sink *sink) {
    ws_replay_context *context = &replay->context;
    ws_process_summary *summary = sink->summary;
    size_t track_count = process->file->spans.track_count;
    size_t node_count = process->file->node_limit;
    context->run = run;
    context->process = process;
    context->sink = sink;
    if (!ws_attribution_begin(&context->attribution, process, node_count) ||
        !WS_RESERVE(context->slots, context->slot_capacity, node_count) ||
        !WS_RESERVE(replay->tracks, replay->track_capacity, track_count) ||
        !WS_RESERVE(replay->waiting, replay->waiting_capacity, track_count) ||
        (summary && !WS_RESERVE(summary->slots, summary->slot_capacity, node_count))) {
        ws_sink_fail_memory(sink);
        return;
    }
    context->tracks = replay->tracks;
    context->general_only = run->options.general_only || ws_sink_divides_joules(sink);
    for (uint32_t i = 0; i < track_count; i++)
        if (replay->tracks[i].replay)
            ws_track_replay_attach(replay->tracks[i].replay, context, i);
}

static void put_tallies(const ws_replay_context *context) {
    const ws_file *file = context->process->file;
    ws_track track = {.process = context->process, .kind = WS_TRACK_THREAD, .device = ""};
    uint64_t id = (uint64_t)file->number << WS_SERIAL_BITS | WS_FOLD_SERIAL | WS_FOLD_SERIAL >> 1;
    for (uint32_t place = 0; place < file->place_capacity; place++)
        if (file->places[place].tally_calls)
            ws_sink_put(context->sink,
                        &(ws_span){.node = ws_file_node(file, place),
                                   .kind = WS_SPAN_TALLY,
                                   .start = file->places[place].tally_time,
                                   .duration = (int64_t)file->places[place].tally_total,
                                   .calls = file->places[place].tally_calls,
                                   .joules = NAN,
                                   .id = id | place,
                                   .track = &track},
                        NULL);
    ws_sink_flush(context->sink);
}

/* The main thread's come first. In a window, a track that was left midway has none. */
static void put_open_spans(ws_replay *replay) {
    ws_replay_context *context = &replay->context;
    const ws_span_index *index = &context->process->file->spans;
    for (int main = 1; main >= 0; main--)
        for (size_t i = 0; i < index->track_count; i++) {
            ws_track_replay *track = replay->tracks[i].replay;
            if (track && (index->tracks[i].kind == WS_TRACK_MAIN) == main &&
                (context->sink->to == INT64_MAX || ws_track_replay_has_read_all(track, context)))
                ws_track_replay_put_open(track, context);
        }
}

static void set_totals(const ws_replay_context *context, ws_process_summary *summary) {
    summary->open_count = 0;
    summary->timed = ws_attribution_timed_seconds(&context->attribution);
    summary->damaged = context->damaged;
    for (uint32_t node = 0; node < context->attribution.node_count; node++) {
        ws_usage usage = ws_attribution_usage(&context->attribution, node);
        if (usage.busy == 0 && usage.self == 0 && !summary->slots[node])
            continue;
        ws_timer_stats *timer = ws_summary_entry(summary, node);
        if (timer)
            timer->usage = usage;
        else
            ws_sink_fail_memory(context->sink);
    }
}

bool ws_replay_finish(ws_replay *replay, bool last) {
    ws_replay_context *context = &replay->context;
    ws_span_sink *sink = context->sink;
    const ws_process *process = context->process;
    int64_t settled = (int64_t)process->file->pulse.time - (int64_t)process->file->pulse.lag;
    int64_t horizon = last ? process->end : WS_MIN(settled, process->energy->read_until);
    ws_replay_advance(replay, last ? INT64_MAX : horizon);
    if (!sink->failed) {
        ws_attribution_advance(&context->attribution, horizon);
        if (sink->summary)
            set_totals(context, sink->summary);
        if (last)
            put_tallies(context);
        put_open_spans(replay);
    }
    ws_sink_flush(sink);
    sink->failed |=
        !ws_attribution_end(&context->attribution, !last, sink->failed ? NULL : sink->error);
    return !sink->failed;
}

ws_replay_extent ws_replay_extent_of(const ws_replay *replay) {
    const ws_replay_context *context = &replay->context;
    return (ws_replay_extent){replay->offset, context->attribution.now, context->met_lost_place,
                              context->attribution.domain_count > 1};
}

bool ws_spans_follow(const ws_file *file, uint64_t offset, int64_t time) {
    const ws_span_index *index = &file->spans;
    if (offset >= file->last_frame.end || !index->block_count)
        return offset <= file->last_frame.end;
    size_t block = ws_span_index_block_at(index, offset);
    ws_frame_file frames;
    if (index->blocks[block].later_start < time || !ws_file_open_frames(file, &frames, NULL))
        return false;
    frames.offset = offset;
    frames.size = block + 1 < index->block_count ? index->blocks[block + 1].offset : file->offset;
    ws_frame frame;
    ws_spans_head head;
    bool ok = true;
    while (ok && ws_frame_file_next(&frames, WS_FRAME_BIT(WS_FRAME_SPANS), &frame))
        ok = !get_head(&frame, &head) || head.start >= time;
    return ws_file_close_frames(file, &frames, NULL) && ok;
}

static void transfer_slot(ws_transfer *transfer, void *slot) {
    ws_track_replay_transfer(transfer, &((ws_track_slot *)slot)->replay);
}

static void transfer_replay(ws_transfer *transfer, void *item) {
    ws_replay *replay = item;
    ws_replay_context *context = &replay->context;
    ws_attribution_transfer(transfer, &context->attribution);
    WS_TRANSFER_ARRAY(transfer, context->stated, context->stated_capacity, context->stated_capacity,
                      NULL);
    WS_TRANSFER_ARRAY(transfer, context->slots, context->slot_capacity, context->slot_capacity,
                      NULL);
    WS_TRANSFER_ARRAY(transfer, replay->tracks, replay->track_capacity, replay->track_capacity,
                      transfer_slot);
    WS_TRANSFER_ARRAY(transfer, replay->waiting, replay->waiting_count, replay->waiting_capacity,
                      NULL);
}

void ws_replay_transfer(ws_transfer *transfer, ws_replay **replay) {
    WS_TRANSFER_POINTER(transfer, *replay, transfer_replay);
}

ws_replay *ws_replay_new(bool resumable) {
    ws_replay *replay = calloc(1, sizeof *replay);
    if (replay)
        replay->resumable = resumable;
    return replay;
}

void ws_replay_free(ws_replay *replay) { ws_replay_transfer(WS_FREEING, &replay); }
