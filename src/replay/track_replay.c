#include "replay/track_replay.h"

#include "replay/single_track_fast.h"
#include "replay/span_details.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_IDLE_QUEUE_BYTES = 64 << 10 };

/* In the queue, the frame's state and operations follow it. */
typedef struct queued_frame {
    ws_turn start;
    int64_t end;
    size_t size;
} queued_frame;

/* One place's part of the fold in progress. */
typedef struct folded_place {
    ws_fold_entry entry;
    uint32_t node;
    uint64_t id;
    int64_t earlier; /* of its calls, before the fold */
    int64_t earlier_self;
    double earlier_joules;
    ws_span_details *details; /* only while the fold is being ended */
} folded_place;

struct ws_track_replay {
    ws_track_stack stack;
    uint32_t index;           /* in the file's index */
    ws_span_details *details; /* for the next start, as are these three */
    bool linked;
    uint64_t link_serial;
    uint64_t link_parent;

    ws_buffer queue;
    size_t queue_head;    /* where its first frame is */
    bool reading;         /* that frame. The reader's pointers hold only within a run */
    size_t read;          /* bytes of its payload */
    uint64_t last_offset; /* of the last frame that was begun */
    ws_turn turn;

    bool folding; /* from `fold_start` to the reader's time */
    int64_t fold_start;
    folded_place *folded;
    size_t folded_count;
    size_t folded_capacity;
    uint64_t fold_id_base;
    uint64_t folded_rows;
};

static uint32_t node_of(ws_replay_context *context, uint32_t place) {
    uint32_t node = ws_file_node(context->process->file, place);
    context->met_lost_place |= node == WS_LOST_NODE;
    return node;
}

static ws_energy_curve *curve_of(const ws_track_replay *track, const ws_replay_context *context) {
    return ws_curve_of(&context->attribution, &track->stack.share);
}

/* Advances `now` to `time`, and adds the elapsed self time and self joules to the innermost open
 * span. A fold takes its own at its end. */
static void catch_up(ws_track_replay *track, ws_replay_context *context, int64_t time) {
    ws_attribution_advance(&context->attribution, time);
    if (track->folding)
        return;
    ws_self taken = ws_attribution_take(&context->attribution, &track->stack.share);
    ws_stacked_span *innermost = &track->stack.spans[track->stack.depth];
    innermost->self.time += taken.time;
    innermost->self.joules += taken.joules;
}

static void update_occupancy(ws_track_replay *track, ws_replay_context *context) {
    ws_track_share *share = &track->stack.share;
    bool occupied = track->stack.depth > 0;
    if (share->occupied != occupied || share->occupancy != occupied)
        ws_attribution_occupy(&context->attribution, share, occupied, occupied);
}

/* Starts and stops */

static double joules_per_call(const ws_track_replay *track, const ws_replay_context *context,
                              uint32_t node, int64_t time) {
    return ws_attribution_joules_per_call(&context->attribution, &track->stack.share, node, time);
}

static void push(ws_track_replay *track, ws_replay_context *context, ws_stacked_span span) {
    ws_track_stack *stack = &track->stack;
    if (!WS_RESERVE(stack->spans, stack->capacity, stack->depth + 2)) {
        ws_span_details_free(span.details);
        ws_sink_fail_memory(context->sink);
        return;
    }
    span.start_joules = ws_energy_curve_joules(curve_of(track, context), span.start);
    ws_attribution_open(&context->attribution, &stack->share, span.node);
    span.own_joules = -joules_per_call(track, context, span.node, span.start);
    stack->spans[++stack->depth] = span;
}

static void start(ws_track_replay *track, ws_replay_context *context, uint32_t place) {
    ws_track_stack *stack = &track->stack;
    int64_t time = stack->reader.at.time;
    push(track, context,
         (ws_stacked_span){
             .node = node_of(context, place),
             .start = time,
             .gap = WS_MAX(time - stack->last_operation, 0),
             .id = ws_span_id(stack, track->linked ? track->link_serial : stack->next_serial),
             .parent_id = track->linked ? ws_span_id(stack, track->link_parent)
                                        : stack->spans[stack->depth].id,
             .details = track->details});
    stack->next_serial++;
    track->details = NULL;
    track->linked = false;
}

/* Moves `time` of a span's self time, with its part of the joules, to the span around it. */
static void pass_down(ws_stacked_span *span, ws_stacked_span *below, int64_t time) {
    double joules = time < span->self.time
                        ? span->self.joules * (double)time / (double)span->self.time
                        : span->self.joules;
    span->self.time -= time;
    span->self.joules -= joules;
    below->self.time = WS_MIN(below->self.time + time, WS_LONGEST_RUN);
    below->self.joules += joules;
}

/* For a span that is no call on this track. */
static void give_up(ws_track_replay *track, ws_replay_context *context, ws_stacked_span *span,
                    ws_stacked_span *below, ws_ending ending) {
    if (ending == WS_ABANDONED && below == track->stack.spans && track->stack.share.is_main)
        ws_attribution_untime(&context->attribution, span->self.time);
    pass_down(span, below, span->self.time);
    if (ending == WS_ON_GPU)
        ws_details_keep_for_gpu(&track->stack, context->sink, span);
    ws_span_details_free(span->details);
    ws_attribution_give_up(&context->attribution, &track->stack.share, span->node);
}

/* The call truly ended `early` before its stop was recorded. */
static void finish_call(ws_track_replay *track, ws_replay_context *context, ws_stacked_span *span,
                        int64_t early) {
    ws_track_stack *stack = &track->stack;
    ws_attribution *attribution = &context->attribution;
    int64_t end = WS_MAX(stack->reader.at.time - early, span->start);
    if (early && span == stack->spans + stack->depth) {
        early = WS_MIN(early, span->self.time);
        if (stack->depth == 1 && attribution->occupied == 1)
            ws_attribution_untime(attribution, early);
        pass_down(span, span - 1, early);
    }
    ws_attribution_close(attribution, &stack->share, span->node, end);
    span->own_joules += joules_per_call(track, context, span->node, end);
    ws_attribution_add_self(attribution, &stack->share, span->node, span->self);
    ws_put_call(context->sink, stack, span, ws_energy_curve_slope(curve_of(track, context), end),
                end, WS_MAX(end - stack->last_operation, 0), stack->reader.at.step);
}

static void take_details_from_host(const ws_track_replay *track, const ws_replay_context *context,
                                   ws_stacked_span *span) {
    uint32_t index = context->process->file->spans.tracks[track->index].host;
    ws_track_replay *host = context->tracks[index].replay;
    if (host && host != track && !span->details)
        span->details = ws_details_take_for_gpu(&host->stack, span->id);
}

static void stop(ws_track_replay *track, ws_replay_context *context,
                 const ws_operation *operation) {
    size_t above = operation->stop.above;
    ws_stacked_span *span = &track->stack.spans[track->stack.depth - above];
    if (track->stack.track.kind == WS_TRACK_GPU)
        take_details_from_host(track, context, span);
    if (operation->stop.ending == WS_ENDED)
        finish_call(track, context, span, operation->stop.early);
    else
        give_up(track, context, span, span - 1, operation->stop.ending);
    if (above)
        memmove(span, span + 1, above * sizeof *span);
    track->stack.depth--;
}

/* States, which follow a frame's head and each fold */

static int64_t fold_range(const ws_track_replay *track) {
    return track->stack.reader.at.time - track->fold_start;
}

static folded_place *folded_at(const ws_track_replay *track, const ws_replay_context *context,
                               uint32_t node) {
    uint32_t entry = context->slots[node].entry;
    bool found = entry < track->folded_count && track->folded[entry].node == node;
    return found ? &track->folded[entry] : NULL;
}

/* For a span that was open as the fold began, and ended in it. */
static void absorb_in_fold(ws_track_replay *track, ws_replay_context *context,
                           const ws_stacked_span *span) {
    ws_attribution_add_self(&context->attribution, &track->stack.share, span->node, span->self);
    folded_place *folded = folded_at(track, context, span->node);
    if (folded)
        ws_details_add_work(&folded->details, context->sink, span->details);
    ws_span_details_free(span->details);
    if (!folded || span->start > track->fold_start)
        return;
    folded->earlier = WS_MIN(folded->earlier + track->fold_start - span->start, WS_LONGEST_RUN);
    folded->earlier_self = WS_MIN(folded->earlier_self + span->self.time, WS_LONGEST_RUN);
    folded->earlier_joules +=
        ws_energy_curve_joules(curve_of(track, context), track->fold_start) - span->start_joules;
}

static bool is_stated(const ws_track_stack *stack, const ws_stacked_span *span,
                      const ws_open_span *stated) {
    return span->start == stated->start && span->id == ws_span_id(stack, stated->serial);
}

/* Keeps the open spans that the state lists first. The others ended in a fold or a lost frame. */
static void keep_stated(ws_track_replay *track, ws_replay_context *context, size_t count) {
    ws_track_stack *stack = &track->stack;
    const ws_open_span *stated = context->stated;
    size_t kept = 0;
    for (size_t i = 1; i <= stack->depth; i++) {
        ws_stacked_span *span = &stack->spans[i];
        if (kept < count && is_stated(stack, span, &stated[kept])) {
            if (++kept < i)
                stack->spans[kept] = *span;
            if (track->folding)
                ws_attribution_open(&context->attribution, &stack->share, span->node);
        } else if (track->folding) {
            absorb_in_fold(track, context, span);
        } else {
            give_up(track, context, span, &stack->spans[kept], WS_ABANDONED);
        }
    }
    stack->depth = kept;
}

/* Makes the open spans those of the state that the reader stands at. */
static void restate(ws_track_replay *track, ws_replay_context *context) {
    ws_track_stack *stack = &track->stack;
    ws_track_state state = ws_spans_get_state(&stack->reader);
    size_t count = 0;
    if (!WS_RESERVE(context->stated, context->stated_capacity, state.open_count))
        state.open_count = ws_sink_fail_memory(context->sink);
    while (count < state.open_count && !stack->reader.bytes.failed)
        context->stated[count++] = ws_spans_get_open(&stack->reader);
    count = stack->reader.bytes.failed ? 0 : count;
    keep_stated(track, context, count);
    for (size_t i = stack->depth; i < count; i++) {
        const ws_open_span *span = &context->stated[i];
        push(track, context,
             (ws_stacked_span){.node = node_of(context, span->place),
                               .start = span->start,
                               .id = ws_span_id(stack, span->serial),
                               .parent_id = ws_span_id(stack, span->parent_serial)});
    }
    stack->next_serial = state.next_serial;
    update_occupancy(track, context);
}

/* A frame mostly begins with the spans that the one before left open. If so, reads past them. */
static bool pass_same_state(ws_track_stack *stack) {
    ws_spans_reader reader = stack->reader;
    ws_track_state state = ws_spans_get_state(&reader);
    if (state.open_count != stack->depth)
        return false;
    for (const ws_stacked_span *span = stack->spans + 1; span <= stack->spans + stack->depth;
         span++) {
        ws_open_span stated = ws_spans_get_open(&reader);
        if (!is_stated(stack, span, &stated))
            return false;
    }
    if (reader.bytes.failed)
        return false;
    stack->reader.bytes.at = reader.bytes.at;
    stack->reader.at = reader.at;
    stack->next_serial = state.next_serial;
    return true;
}

/* Folds. A fold says how much of its range each place took, but not when. So each place gets that
 * fraction of the range's energy. */

static double fraction_of_fold(const ws_track_replay *track, int64_t time) {
    return time > 0 ? (double)time / (double)fold_range(track) : 0;
}

/* Returns the fraction of the fold with any span open. Leaves the reader before the entries, which
 * the fold's end reads again with their histograms. */
static double read_entries(ws_track_replay *track, ws_replay_context *context, uint64_t count) {
    ws_spans_reader reader = track->stack.reader;
    int64_t room = fold_range(track);
    for (track->folded_count = 0; track->folded_count < count;) {
        ws_fold_entry entry = ws_spans_get_fold_entry(&reader, NULL);
        if (reader.bytes.failed)
            break;
        if (!WS_RESERVE(track->folded, track->folded_capacity, track->folded_count + 1)) {
            ws_sink_fail_memory(context->sink);
            break;
        }
        entry.self = WS_MIN(entry.self, room);
        entry.busy = WS_MIN(entry.busy, fold_range(track));
        room -= entry.self;
        track->folded[track->folded_count++] =
            (folded_place){.entry = entry,
                           .node = node_of(context, entry.place),
                           .id = entry.calls ? track->fold_id_base + ++track->folded_rows : 0};
    }
    track->stack.reader.bytes.failed |= reader.bytes.failed;
    return fraction_of_fold(track, fold_range(track) - room);
}

static void change_folded(ws_track_replay *track, ws_replay_context *context, double sign) {
    for (size_t i = 0; i < track->folded_count; i++)
        ws_attribution_change_folded(&context->attribution, &track->stack.share,
                                     track->folded[i].node,
                                     sign * fraction_of_fold(track, track->folded[i].entry.busy));
}

static void begin_fold(ws_track_replay *track, ws_replay_context *context,
                       const ws_operation *operation) {
    ws_track_stack *stack = &track->stack;
    ws_attribution *attribution = &context->attribution;
    track->fold_start = operation->fold.start;
    catch_up(track, context, track->fold_start);
    double occupancy = read_entries(track, context, operation->fold.entry_count);
    for (size_t i = 1; i <= stack->depth; i++)
        ws_attribution_close(attribution, &stack->share, stack->spans[i].node, attribution->now);
    change_folded(track, context, 1);
    ws_attribution_occupy(attribution, &stack->share, true, occupancy);
    track->folding = true;
}

static ws_stacked_span *open_at(const ws_track_replay *track, const ws_replay_context *context,
                                uint32_t node) {
    uint32_t depth = context->slots[node].depth;
    bool found = depth && depth <= track->stack.depth && track->stack.spans[depth].node == node;
    return found ? &track->stack.spans[depth] : NULL;
}

static uint64_t parent_id_of(const ws_track_replay *track, const ws_replay_context *context,
                             uint32_t node) {
    uint32_t parent = context->run->tree.nodes[node].parent;
    const folded_place *folded = folded_at(track, context, parent);
    const ws_stacked_span *open = open_at(track, context, parent);
    return folded && folded->id ? folded->id : open ? open->id : 0;
}

static void put_folded(ws_track_replay *track, ws_replay_context *context,
                       const folded_place *folded, const ws_histogram *durations, double drawn) {
    ws_fold fold = {track->stack.reader.at.time, folded->entry.dropped, durations};
    int64_t inside = fold_range(track) ? folded->entry.total - folded->earlier : 0;
    double joules = folded->earlier_joules + drawn * fraction_of_fold(track, inside);
    ws_span span = {.node = folded->node,
                    .kind = WS_SPAN_FOLD,
                    .start = track->fold_start,
                    .duration = folded->entry.total,
                    .self = folded->entry.self + folded->earlier_self,
                    .step = track->stack.reader.at.step,
                    .calls = folded->entry.calls,
                    .joules = ws_joules_for(context->sink, context->process, joules),
                    .id = folded->id,
                    .parent_id = parent_id_of(track, context, folded->node),
                    .track = &track->stack.track,
                    .work = folded->details ? &folded->details->work : NULL,
                    .fold = &fold};
    ws_sink_put(context->sink, &span, NULL);
    ws_sink_flush(context->sink);
}

/* A place with no calls in the fold has a span that is still open, and that span keeps the time. */
static void add_folded_self(ws_track_replay *track, ws_replay_context *context,
                            const folded_place *folded, double track_joules) {
    ws_self self = {folded->entry.self, track_joules * fraction_of_fold(track, folded->entry.self)};
    ws_stacked_span *open = folded->entry.calls ? NULL : open_at(track, context, folded->node);
    if (open) {
        open->self.time = WS_MIN(open->self.time + self.time, WS_LONGEST_RUN);
        open->self.joules += self.joules;
    } else {
        ws_attribution_add_self(&context->attribution, &track->stack.share, folded->node, self);
    }
}

static void add_folded_work(ws_track_replay *track, ws_replay_context *context,
                            const ws_operation *operation) {
    uint32_t node = node_of(context, operation->work.place);
    folded_place *folded = track->folding ? folded_at(track, context, node) : NULL;
    ws_details_count(folded ? &folded->details : NULL, context->sink, node, operation->work.unit,
                     operation->work.amount);
}

/* What was counted within a fold follows its new state, and belongs in its rows. */
static void read_folded_work(ws_track_replay *track, ws_replay_context *context) {
    for (;;) {
        ws_spans_reader ahead = track->stack.reader;
        ws_operation operation;
        ws_operation_kind kind = ws_spans_get_operation(&ahead, &operation);
        if (kind != WS_OP_FOLD_WORK && kind != WS_OP_SPAN_WORK && kind != WS_OP_ANNOTATE)
            return;
        track->stack.reader = ahead;
        if (kind == WS_OP_FOLD_WORK)
            add_folded_work(track, context, &operation);
        else
            ws_details_apply(&track->stack, context->sink, kind, &operation);
    }
}

static void end_fold(ws_track_replay *track, ws_replay_context *context) {
    ws_track_stack *stack = &track->stack;
    ws_energy_curve *curve = curve_of(track, context);
    double drawn = -ws_energy_curve_joules(curve, track->fold_start);
    drawn += ws_energy_curve_joules(curve, stack->reader.at.time);
    ws_attribution_advance(&context->attribution, stack->reader.at.time);
    double track_joules = ws_attribution_take(&context->attribution, &stack->share).joules;
    change_folded(track, context, -1);
    ws_spans_reader entries = stack->reader;
    entries.bytes.failed = false;
    for (uint32_t i = 0; i < track->folded_count; i++) {
        ws_spans_get_fold_entry(&stack->reader, NULL);
        context->slots[track->folded[i].node].entry = i;
    }
    restate(track, context);
    read_folded_work(track, context);
    track->folding = false;
    stack->last_operation = stack->reader.at.time;
    for (uint32_t depth = 1; depth <= stack->depth; depth++)
        context->slots[stack->spans[depth].node].depth = depth;
    for (size_t i = 0; i < track->folded_count; i++) {
        ws_histogram durations = {0};
        ws_spans_get_fold_entry(&entries, &durations);
        if (entries.bytes.failed) /* the bytes were sound when the fold began */
            ws_sink_fail_memory(context->sink);
        add_folded_self(track, context, &track->folded[i], track_joules);
        if (track->folded[i].entry.calls)
            put_folded(track, context, &track->folded[i], &durations, drawn);
        ws_histogram_free(&durations);
        ws_span_details_free(track->folded[i].details);
    }
}

/* Frames */

static queued_frame first_frame(const ws_track_replay *track) {
    queued_frame frame = {.start.time = INT64_MAX};
    if (track->queue_head < track->queue.size)
        memcpy(&frame, track->queue.data + track->queue_head, sizeof frame);
    return frame;
}

static void drop_frame(ws_track_replay *track, ws_replay_context *context) {
    size_t size = first_frame(track).size;
    context->queued_bytes -= size;
    track->queue_head += sizeof(queued_frame) + size;
    track->reading = false;
    track->turn = first_frame(track).start;
    if (track->queue_head < track->queue.size)
        return;
    track->queue_head = track->queue.size = 0;
    if (track->queue.capacity > MOST_IDLE_QUEUE_BYTES)
        ws_buffer_free(&track->queue);
}

bool ws_track_replay_queue(ws_track_replay *track, ws_replay_context *context, ws_cursor payload,
                           ws_turn start, int64_t end) {
    ws_buffer *queue = &track->queue;
    queued_frame frame = {start, end, ws_cursor_left(&payload)};
    if (track->queue_head > queue->size / 2) {
        queue->size -= track->queue_head;
        memmove(queue->data, queue->data + track->queue_head, queue->size);
        track->queue_head = 0;
    }
    if (!ws_buffer_reserve(queue, sizeof frame + frame.size + WS_FRAME_PADDING))
        return false;
    if (queue->size == 0)
        track->turn = start;
    uint8_t *tail = queue->data + queue->size;
    memcpy(tail, &frame, sizeof frame);
    memcpy(tail + sizeof frame, payload.at, frame.size);
    memset(tail + sizeof frame + frame.size, 0, WS_FRAME_PADDING);
    queue->size += sizeof frame + frame.size;
    context->queued_bytes += frame.size;
    return true;
}

/* Call right after the track has taken its time. */
static void go_fast(ws_track_replay *track, ws_replay_context *context, int64_t limit) {
    if (!track->details && !track->linked && !context->general_only)
        ws_replay_single_track(&track->stack, &context->attribution, context->sink, limit);
    update_occupancy(track, context);
}

static void apply_timed(ws_track_replay *track, ws_replay_context *context, ws_operation_kind kind,
                        const ws_operation *operation) {
    ws_track_stack *stack = &track->stack;
    catch_up(track, context, stack->reader.at.time);
    if (kind == WS_OP_START)
        start(track, context, operation->place);
    else
        stop(track, context, operation);
    stack->last_operation = stack->reader.at.time;
}

/* False if the next operation is after `limit`, or the frame has ended. */
static bool apply_next(ws_track_replay *track, ws_replay_context *context, int64_t limit) {
    ws_track_stack *stack = &track->stack;
    ws_spans_reader before = stack->reader;
    ws_operation operation;
    ws_operation_kind kind = ws_spans_get_operation(&stack->reader, &operation);
    if (kind == WS_OP_START || kind == WS_OP_STOP) {
        if (stack->reader.at.time > limit) {
            track->turn.time = stack->reader.at.time;
            stack->reader = before;
            return false;
        }
        stack->reader.bytes.failed = kind == WS_OP_START ? stack->depth >= WS_MAX_OPEN_SPANS
                                                         : operation.stop.above >= stack->depth;
        if (!stack->reader.bytes.failed) {
            apply_timed(track, context, kind, &operation);
            go_fast(track, context, limit);
        }
    } else if (kind == WS_OP_METADATA) {
        ws_details_describe(&track->details, context->sink, operation.metadata);
    } else if (kind == WS_OP_COUNT || kind == WS_OP_SPAN_WORK || kind == WS_OP_ANNOTATE) {
        ws_details_apply(stack, context->sink, kind, &operation);
        go_fast(track, context, limit);
    } else if (kind == WS_OP_FOLD_WORK) {
        add_folded_work(track, context, &operation);
    } else if (kind == WS_OP_LINK) {
        track->linked = true;
        track->link_serial = operation.link.serial;
        track->link_parent = operation.link.parent_serial;
    } else if (kind == WS_OP_FOLD) {
        begin_fold(track, context, &operation);
    } else if (kind == WS_OP_NEWER) {
        context->sink->failed = !ws_file_refuse_newer(context->process->file, context->sink->error);
    } else if (kind == WS_OP_END) {
        context->damaged += stack->reader.bytes.failed ? ws_cursor_left(&before.bytes) + 1 : 0;
        drop_frame(track, context);
        return false;
    }
    return true;
}

/* False if the fold ends after `limit`. */
static bool await_fold(ws_track_replay *track, ws_replay_context *context, int64_t limit) {
    track->turn.time = track->stack.reader.at.time;
    if (track->turn.time <= limit)
        end_fold(track, context);
    return !track->folding;
}

void ws_track_replay_run(ws_track_replay *track, ws_replay_context *context, int64_t limit) {
    assert(track->turn.time <= limit);
    ws_spans_reader *reader = &track->stack.reader;
    const uint8_t *payload = track->queue.data + track->queue_head + sizeof(queued_frame);
    queued_frame frame = first_frame(track);
    const uint8_t *end = payload + frame.size;
    if (track->reading) {
        reader->bytes.at = payload + track->read;
        reader->bytes.end = end;
    } else {
        *reader = ws_spans_reader_at((ws_cursor){payload, end}, frame.start.time, frame.end);
        track->reading = true;
        track->last_offset = track->turn.offset;
        catch_up(track, context, frame.start.time);
        if (!pass_same_state(&track->stack))
            restate(track, context);
        go_fast(track, context, limit);
        if (reader->bytes.at == end && !reader->bytes.failed) {
            drop_frame(track, context);
            return;
        }
    }
    while (!context->sink->failed &&
           (track->folding ? await_fold : apply_next)(track, context, limit))
        continue;
    track->read = track->reading ? (size_t)(reader->bytes.at - payload) : 0;
}

ws_turn ws_track_replay_turn(const ws_track_replay *track) { return track->turn; }

/* The track as a whole */

void ws_track_replay_attach(ws_track_replay *track, const ws_replay_context *context,
                            uint32_t index) {
    const ws_indexed_track *tracks = context->process->file->spans.tracks;
    const ws_indexed_track *own = &tracks[index];
    track->index = index;
    track->stack.track =
        (ws_track){context->process, own->id, own->kind, own->device ? own->device : ""};
    /* A summary has no use for ids that are unique in the run, which change as ranks join. */
    if (context->sink->summary)
        return;
    track->fold_id_base = (uint64_t)own->number << WS_SERIAL_BITS | WS_FOLD_SERIAL;
    if (!track->last_offset)
        track->stack.id_base = (uint64_t)tracks[own->host].number << WS_SERIAL_BITS;
}

ws_track_replay *ws_track_replay_new(ws_replay_context *context, uint32_t index,
                                     ws_idle_track idle) {
    ws_track_replay *track = calloc(1, sizeof *track);
    if (!track)
        return NULL;
    track->turn.time = INT64_MAX;
    track->stack.last_operation = idle.last_operation;
    track->folded_rows = idle.folded_rows;
    ws_track_replay_attach(track, context, index);
    if (!WS_RESERVE(track->stack.spans, track->stack.capacity, 4) ||
        !ws_attribution_add_track(&context->attribution,
                                  &context->process->file->spans.tracks[index],
                                  &track->stack.share))
        ws_track_replay_transfer(WS_FREEING, &track);
    return track;
}

bool ws_track_replay_has_read_all(const ws_track_replay *track, const ws_replay_context *context) {
    return track->last_offset == context->process->file->spans.tracks[track->index].last_offset;
}

bool ws_track_replay_is_idle(const ws_track_replay *track, const ws_replay_context *context,
                             ws_idle_track *idle) {
    *idle = (ws_idle_track){track->stack.last_operation, track->folded_rows};
    return !track->stack.depth && !track->queue.size && !track->details &&
           !track->stack.awaiting_count && !track->linked &&
           ws_track_replay_has_read_all(track, context);
}

void ws_track_replay_put_open(ws_track_replay *track, ws_replay_context *context) {
    const ws_track_stack *stack = &track->stack;
    ws_process_summary *summary = context->sink->summary;
    int64_t now = context->attribution.now;
    catch_up(track, context, now);
    for (size_t i = 1; i <= stack->depth && !context->sink->failed; i++) {
        const ws_stacked_span *span = &stack->spans[i];
        double joules = ws_energy_curve_joules(curve_of(track, context), now) - span->start_joules;
        ws_span open = {.node = span->node,
                        .kind = WS_SPAN_OPEN,
                        .start = span->start,
                        .duration = now - span->start,
                        .self = span->self.time,
                        .gap = span->gap,
                        .step = stack->reader.at.step,
                        .joules = ws_known_joules(context->process, joules),
                        .own_joules =
                            span->own_joules + joules_per_call(track, context, span->node, now),
                        .id = span->id,
                        .parent_id = span->parent_id,
                        .track = &stack->track,
                        .work = span->details ? &span->details->work : NULL,
                        .metadata = span->details ? span->details->metadata : NULL};
        ws_sink_put(context->sink, &open, NULL);
        if (summary && !context->sink->failed) {
            ws_usage *usage = &ws_summary_entry(summary, span->node)->usage;
            usage->self += (double)span->self.time / 1e9;
            usage->self_joules += span->self.joules;
        }
    }
}

static void transfer_track(ws_transfer *transfer, void *item) {
    ws_track_replay *track = item;
    /* Only a summary's replay is ever saved, and that has no details. */
    if (transfer->mode == WS_TRANSFER_FREE) {
        ws_details_free_all(&track->stack);
        ws_span_details_free(track->details);
    }
    size_t stacked = track->stack.spans ? track->stack.depth + 1 : 0;
    WS_TRANSFER_ARRAY(transfer, track->stack.spans, stacked, track->stack.capacity, NULL);
    size_t queued = track->queue.size ? track->queue.size + WS_FRAME_PADDING : 0;
    WS_TRANSFER_ARRAY(transfer, track->queue.data, queued, track->queue.capacity, NULL);
    WS_TRANSFER_ARRAY(transfer, track->folded, track->folded_count, track->folded_capacity, NULL);
}

void ws_track_replay_transfer(ws_transfer *transfer, void *track_pointer) {
    WS_TRANSFER_POINTER(transfer, *(ws_track_replay **)track_pointer, transfer_track);
}
