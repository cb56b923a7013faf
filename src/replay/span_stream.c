#include "energy/device_shares.h"
#include "reader/stored_run.h"
#include "replay/sweep.h"

#include <stdlib.h>

enum {
    PADDING = 4 * WS_VARINT_MAX, /* an operation that overruns its frame, and one of zeros */
    /* Past this, tracks go on without waiting for one that lags, at some cost to their shares. */
    MOST_QUEUED_BYTES = 24 << 20
};

typedef struct progress {
    ws_sweep *sweep; /* NULL before the first round and after the last */
    bool final;
} progress;

struct ws_span_stream {
    const ws_run *run;
    ws_stream_options options;
    progress *processes; /* by index */
    size_t process_capacity;
    ws_delivery delivery;
    ws_scratch scratch;
};

static bool wait_in_turn(ws_sweep *sweep, ws_replay *replay) {
    if (!WS_RESERVE(sweep->waiting, sweep->waiting_capacity, sweep->waiting_count + 1))
        return ws_sweep_fail_memory(sweep);
    size_t at = sweep->waiting_count++;
    for (; at && sweep->waiting[(at - 1) / 2]->next_time > replay->next_time; at = (at - 1) / 2)
        sweep->waiting[at] = sweep->waiting[(at - 1) / 2];
    sweep->waiting[at] = replay;
    return true;
}

static ws_replay *take_earliest(ws_sweep *sweep) {
    ws_replay **heap = sweep->waiting;
    ws_replay *earliest = heap[0];
    ws_replay *moved = heap[--sweep->waiting_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < sweep->waiting_count; at = child) {
        child +=
            child + 1 < sweep->waiting_count && heap[child + 1]->next_time < heap[child]->next_time;
        if (heap[child]->next_time >= moved->next_time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return earliest;
}

static bool has_read_all(const ws_sweep *sweep, const ws_replay *replay) {
    return replay->last_offset == sweep->process->file->spans.tracks[replay->index].last_offset;
}

static void replay_until(ws_sweep *sweep, int64_t limit) {
    while (sweep->waiting_count && sweep->waiting[0]->next_time <= limit &&
           !sweep->delivery->failed) {
        ws_replay *replay = take_earliest(sweep);
        int64_t turn = sweep->waiting_count ? sweep->waiting[0]->next_time : INT64_MAX;
        ws_replay_run(sweep, replay, WS_MIN(limit, turn));
        if (replay->first) {
            wait_in_turn(sweep, replay);
        } else if (!replay->depth && sweep->process->status != WS_STATUS_RUNNING &&
                   has_read_all(sweep, replay)) {
            ws_deliver(sweep->delivery);
            sweep->replays[replay->index] = NULL;
            ws_replay_free(replay);
        }
    }
}

static ws_replay *replay_of(ws_sweep *sweep, uint32_t index) {
    if (!WS_RESERVE(sweep->replays, sweep->replay_capacity, index + 1))
        return NULL;
    if (sweep->replays[index])
        return sweep->replays[index];
    const ws_indexed_track *tracks = sweep->process->file->spans.tracks;
    const ws_indexed_track *track = &tracks[index];
    ws_replay *replay = malloc(sizeof *replay);
    if (!replay)
        return NULL;
    *replay = (ws_replay){
        .track = {sweep->process, track->id, track->kind, track->device ? track->device : ""},
        .index = index,
        .id_base = (uint64_t)tracks[track->host].number << WS_SERIAL_BITS,
        .fold_id = (uint64_t)track->number << WS_SERIAL_BITS | WS_FOLD_SERIAL};
    if (WS_RESERVE(replay->stack, replay->stack_capacity, 4) && ws_ledger_enrol(sweep, replay))
        return sweep->replays[index] = replay;
    ws_replay_free(replay);
    return NULL;
}

static bool enqueue(ws_sweep *sweep, const ws_frame *frame, uint64_t offset) {
    ws_spans_reader reader;
    ws_spans_head head;
    if (!ws_spans_get_head(frame->payload, &reader, &head) || head.end > WS_LONGEST_RUN)
        return true;
    uint32_t index = ws_span_index_track(&sweep->process->file->spans, &head);
    if (index == WS_NO_NAME)
        return true;
    size_t size = ws_cursor_left(&frame->payload);
    ws_replay *replay = replay_of(sweep, index);
    ws_queued *queued = replay ? malloc(sizeof *queued + size + PADDING) : NULL;
    if (!queued)
        return ws_sweep_fail_memory(sweep);
    *queued = (ws_queued){.offset = offset, .size = size};
    memcpy(queued->payload, frame->payload.at, size);
    memset(queued->payload + size, 0, PADDING);
    sweep->queued_bytes += size;
    if (replay->first) {
        replay->last = replay->last->next = queued;
    } else {
        replay->last = replay->first = queued;
        replay->next_time = head.start;
        wait_in_turn(sweep, replay);
    }
    if (sweep->queued_bytes > MOST_QUEUED_BYTES)
        replay_until(sweep, head.start);
    return true;
}

static void replay_blocks(ws_sweep *sweep, ws_frame_file *frames, const bool *selected,
                          int64_t horizon) {
    const ws_file *file = sweep->process->file;
    const ws_span_index *index = &file->spans;
    for (size_t i = ws_span_index_block_at(index, sweep->offset);
         i < index->block_count && !sweep->delivery->failed; i++) {
        if (selected && !selected[i])
            continue;
        frames->offset = WS_MAX(index->blocks[i].offset, sweep->offset);
        frames->size = i + 1 < index->block_count ? index->blocks[i + 1].offset : file->offset;
        ws_frame frame;
        while (ws_frame_file_next(frames, WS_FRAME_BIT(WS_FRAME_SPANS), &frame) &&
               enqueue(sweep, &frame, frames->frame_offset))
            continue;
        replay_until(sweep, WS_MIN(index->blocks[i].later_start, horizon));
    }
    sweep->offset = file->offset;
    replay_until(sweep, horizon);
}

static bool replay_file(ws_sweep *sweep, int64_t horizon) {
    ws_delivery *delivery = sweep->delivery;
    const ws_process *process = sweep->process;
    bool *selected = NULL;
    if (delivery->to != INT64_MAX &&
        !(selected = ws_span_index_select(&process->file->spans, delivery->from, delivery->to,
                                          process->status != WS_STATUS_FINISHED)))
        return ws_sweep_fail_memory(sweep);
    ws_frame_file frames;
    bool read = ws_file_open_frames(process->file, &frames, delivery->error);
    if (read) {
        replay_blocks(sweep, &frames, selected, horizon);
        read = ws_file_close_frames(process->file, &frames, delivery->error);
    }
    free(selected);
    delivery->failed |= !read;
    return !delivery->failed;
}

static void deliver_tallies(ws_sweep *sweep) {
    const ws_file *file = sweep->process->file;
    ws_track track = {.process = sweep->process, .kind = WS_TRACK_THREAD, .device = ""};
    uint64_t id = (uint64_t)file->number << WS_SERIAL_BITS | WS_FOLD_SERIAL | WS_FOLD_SERIAL >> 1;
    for (uint32_t place = 0; place < file->place_capacity; place++)
        if (file->places[place].tally_calls)
            *ws_next_span(sweep->delivery) =
                (ws_span){.node = ws_file_node(file, place),
                          .kind = WS_SPAN_TALLY,
                          .start = file->places[place].tally_time,
                          .duration = (int64_t)file->places[place].tally_total,
                          .calls = file->places[place].tally_calls,
                          .joules = NAN,
                          .id = id | place,
                          .track = &track};
    ws_deliver(sweep->delivery);
}

static void deliver_open(ws_sweep *sweep, ws_replay *replay) {
    double joules = ws_energy_curve_joules(replay->domain->curve, sweep->now);
    for (const ws_stacked *span = replay->stack + 1; span <= replay->stack + replay->depth; span++)
        *ws_next_span(sweep->delivery) =
            (ws_span){.node = span->node,
                      .kind = WS_SPAN_OPEN,
                      .start = span->start,
                      .duration = sweep->now - span->start,
                      .self = span->self,
                      .gap = span->gap,
                      .step = replay->reader.at.step,
                      .joules = ws_known_joules(sweep, joules - span->start_joules),
                      .id = span->id,
                      .parent_id = span->parent_id,
                      .track = &replay->track,
                      .metadata = span->metadata};
}

/* The main thread's come first. In a window, a track that was left midway has none. */
static void deliver_all_open(ws_sweep *sweep) {
    for (int main = 1; main >= 0; main--)
        for (size_t i = 0; i < sweep->replay_capacity; i++) {
            ws_replay *replay = sweep->replays[i];
            if (replay && (replay->track.kind == WS_TRACK_MAIN) == main &&
                (sweep->delivery->to == INT64_MAX || has_read_all(sweep, replay)))
                deliver_open(sweep, replay);
        }
    ws_deliver(sweep->delivery);
}

static bool sweep_round(ws_sweep *sweep, bool final, ws_totals *totals) {
    const ws_process *process = sweep->process;
    int64_t settled = (int64_t)process->file->pulse.time - (int64_t)process->file->pulse.lag;
    int64_t horizon = final ? process->end : WS_MIN(settled, process->energy->read_until);
    if (!ws_ledger_begin(sweep) || !replay_file(sweep, final ? INT64_MAX - 1 : horizon) ||
        !ws_ledger_totals(sweep, horizon, totals))
        return false;
    totals->final = final;
    if (final)
        deliver_tallies(sweep);
    deliver_all_open(sweep);
    return !sweep->delivery->failed;
}

static void free_sweep(ws_sweep *sweep) {
    if (!sweep)
        return;
    for (size_t i = 0; i < sweep->replay_capacity; i++)
        ws_replay_free(sweep->replays[i]);
    ws_ledger_free(sweep);
    free(sweep->replays);
    free(sweep->waiting);
    free(sweep);
}

static bool walk_process(ws_span_stream *walk, const ws_process *process, progress *state) {
    ws_delivery *delivery = &walk->delivery;
    const ws_span_visitor *last = delivery->visitors + delivery->visitor_count;
    bool windowed = walk->options.from_wall || walk->options.to_wall;
    delivery->from = windowed ? ws_process_time(process, walk->options.from_wall) : 0;
    delivery->to = windowed ? ws_process_time(process, walk->options.to_wall) : INT64_MAX;
    if (!state->sweep && (state->sweep = malloc(sizeof *state->sweep)))
        *state->sweep =
            (ws_sweep){process, &walk->run->tree, .delivery = delivery, .scratch = &walk->scratch};
    if (!state->sweep)
        return ws_fail_memory(delivery->error);
    for (const ws_span_visitor *each = delivery->visitors; each < last; each++)
        if (each->begin && !each->begin(each->context, process, delivery->error))
            return false;

    ws_totals totals;
    state->final = !walk->options.follow || process->status != WS_STATUS_RUNNING;
    bool swept = sweep_round(state->sweep, state->final, &totals);
    ws_deliver(delivery);
    if (!ws_ledger_end(state->sweep, swept ? delivery->error : NULL) || !swept)
        return false;
    for (const ws_span_visitor *each = delivery->visitors; each < last; each++)
        if (each->end && !each->end(each->context, process, &totals, delivery->error))
            return false;
    if (state->final) {
        free_sweep(state->sweep);
        state->sweep = NULL;
    }
    return true;
}

bool ws_span_stream_advance(ws_span_stream *walk, const ws_span_visitor *visitors, size_t count,
                            wattspan_error *error) {
    const ws_run *run = walk->run;
    ws_delivery *delivery = &walk->delivery;
    if (delivery->failed)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "a walk that failed cannot go on");
    ws_delivery_begin(delivery, visitors, count, error);
    if (!WS_RESERVE(walk->processes, walk->process_capacity, run->process_count) ||
        !WS_RESERVE(walk->scratch.slots, walk->scratch.slot_capacity, run->tree.count) ||
        !WS_RESERVE(walk->scratch.bundles, walk->scratch.bundle_capacity, run->tree.count))
        return ws_fail_memory(error);
    for (size_t i = 0; i < run->process_count && !delivery->failed; i++) {
        const ws_process *process = run->processes[i];
        progress *state = &walk->processes[process->index];
        bool wanted = !walk->options.only || walk->options.only == process;
        if (wanted && ws_process_in(process, walk->options.rank) && !state->final)
            delivery->failed = !walk_process(walk, process, state);
    }
    return !delivery->failed;
}

ws_span_stream *ws_span_stream_open(const ws_run *run, ws_stream_options options,
                                    wattspan_error *error) {
    if (!run->files->scan.index_spans) {
        ws_error_set(error, WATTSPAN_BAD_ARGUMENT, "the outline of a run has no spans");
        return NULL;
    }
    ws_span_stream *walk = calloc(1, sizeof *walk);
    if (!walk) {
        (void)ws_fail_memory(error);
        return NULL;
    }
    walk->run = run;
    walk->options = options;
    return walk;
}

void ws_span_stream_close(ws_span_stream *walk) {
    if (!walk)
        return;
    for (size_t i = 0; i < walk->process_capacity; i++)
        free_sweep(walk->processes[i].sweep);
    free(walk->processes);
    free(walk->scratch.state);
    free(walk->scratch.slots);
    free(walk->scratch.bundles);
    free(walk->scratch.usage);
    free(walk);
}

bool ws_stream_spans(const ws_run *run, ws_stream_options options, const ws_span_visitor *visitors,
                     size_t count, wattspan_error *error) {
    ws_span_stream *walk = ws_span_stream_open(run, options, error);
    bool walked = walk && ws_span_stream_advance(walk, visitors, count, error);
    ws_span_stream_close(walk);
    return walked;
}
