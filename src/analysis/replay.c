#include "analysis/sweep.h"
#include "format/limits.h"

#include <stdlib.h>

static uint64_t id_of(const ws_replay *replay, uint64_t serial) {
    return serial ? replay->id_base | (serial & (WS_FOLD_SERIAL - 1)) : 0;
}

static void occupy(ws_sweep *sweep, ws_replay *replay) {
    if (replay->occupied != (replay->depth > 0))
        ws_ledger_occupy(sweep, replay, replay->depth > 0, replay->depth > 0);
}

static void push(ws_sweep *sweep, ws_replay *replay, ws_stacked span) {
    if (!WS_RESERVE(replay->stack, replay->stack_capacity, replay->depth + 2)) {
        free(span.metadata);
        ws_sweep_fail_memory(sweep);
        return;
    }
    span.start_joules = ws_meter_joules(replay->lane->meter, span.start);
    replay->stack[++replay->depth] = span;
    ws_ledger_book(replay->lane, span.node, sweep->now);
    replay->lane->accounts[span.node].open++;
}

static void start(ws_sweep *sweep, ws_replay *replay, uint32_t place) {
    int64_t time = replay->reader.at.time;
    uint64_t serial = replay->linked ? replay->link_serial : replay->next_serial;
    push(sweep, replay,
         (ws_stacked){.node = ws_file_node(sweep->process->file, place),
                      .start = time,
                      .gap = WS_MAX(time - replay->last_operation, 0),
                      .id = id_of(replay, serial),
                      .parent_id = replay->linked ? id_of(replay, replay->link_parent)
                                                  : replay->stack[replay->depth].id,
                      .metadata = replay->metadata});
    replay->next_serial++;
    replay->metadata = NULL;
    replay->linked = false;
}

/* Time in a span that is no call here goes to the span around it. */
static void pass_down(ws_stacked *span, ws_stacked *below, int64_t time) {
    double joules = time < span->self ? span->self_joules * (double)time / (double)span->self
                                      : span->self_joules;
    span->self -= time;
    span->self_joules -= joules;
    below->self = WS_MIN(below->self + time, WS_LONGEST_RUN);
    below->self_joules += joules;
}

static void give_up(ws_sweep *sweep, ws_replay *replay, ws_stacked *span, ws_stacked *below,
                    ws_ending ending) {
    if (ending == WS_ABANDONED && below == replay->stack && replay->track.kind == WS_TRACK_MAIN)
        sweep->timed -= (double)span->self;
    pass_down(span, below, span->self);
    free(span->metadata);
    ws_account *account = &replay->lane->accounts[span->node];
    if (--account->open == 0) {
        account->since = sweep->now;
        account->since_joules = ws_meter_joules(replay->lane->meter, sweep->now);
    }
}

static inline ws_span call_of(const ws_sweep *sweep, const ws_replay *replay,
                              const ws_stacked *span, int64_t end, double end_joules, int64_t step,
                              int64_t tail) {
    return (ws_span){.node = span->node,
                     .kind = WS_SPAN_CALL,
                     .start = span->start,
                     .duration = end - span->start,
                     .self = span->self,
                     .gap = span->gap,
                     .tail = tail,
                     .step = step,
                     .calls = 1,
                     .joules = ws_known_joules(sweep, end_joules - span->start_joules),
                     .id = span->id,
                     .parent_id = span->parent_id,
                     .track = &replay->track,
                     .metadata = span->metadata};
}

static void finish_call(ws_sweep *sweep, ws_replay *replay, ws_stacked *span, int64_t early) {
    ws_lane *lane = replay->lane;
    ws_delivery *delivery = sweep->delivery;
    int64_t end = WS_MAX(replay->reader.at.time - early, span->start);
    if (early && span == replay->stack + replay->depth) {
        early = WS_MIN(early, span->self);
        sweep->timed -= replay->depth == 1 && sweep->occupied == 1 ? (double)early : 0;
        pass_down(span, span - 1, early);
    }
    ws_ledger_book(lane, span->node, end);
    lane->accounts[span->node].open--;
    lane->accounts[span->node].self += (uint64_t)span->self;
    lane->accounts[span->node].self_joules += span->self_joules;
    ws_span *call = ws_next_span(delivery);
    *call = call_of(sweep, replay, span, end, ws_meter_joules(lane->meter, end),
                    replay->reader.at.step, WS_MAX(end - replay->last_operation, 0));
    if (span->metadata)
        delivery->owned[delivery->owned_count++] = span->metadata;
}

static void stop(ws_sweep *sweep, ws_replay *replay, const ws_operation *operation) {
    size_t above = operation->stop.above;
    ws_stacked *span = &replay->stack[replay->depth - above];
    if (operation->stop.ending == WS_ENDED)
        finish_call(sweep, replay, span, operation->stop.early);
    else
        give_up(sweep, replay, span, span - 1, operation->stop.ending);
    memmove(span, span + 1, above * sizeof *span);
    replay->depth--;
}

/* Those that go on are the first of the state. The others ended in a fold, or in a lost frame. */
static void keep_stated(ws_sweep *sweep, ws_replay *replay, const ws_open_span *state,
                        size_t count) {
    size_t kept = 0;
    for (size_t i = 1; i <= replay->depth; i++) {
        ws_stacked *span = &replay->stack[i];
        if (kept < count && span->id == id_of(replay, state[kept].serial) &&
            span->start == state[kept].start) {
            replay->stack[++kept] = *span;
            if (replay->folding) {
                ws_ledger_book(replay->lane, span->node, sweep->now);
                replay->lane->accounts[span->node].open++;
            }
        } else if (replay->folding) {
            ws_fold_absorb(sweep, replay, span);
        } else {
            give_up(sweep, replay, span, &replay->stack[kept], WS_ABANDONED);
        }
    }
    replay->depth = kept;
}

void ws_replay_restate(ws_sweep *sweep, ws_replay *replay) {
    ws_delivery *delivery = sweep->delivery;
    ws_track_state state = ws_spans_get_state(&replay->reader);
    size_t count = 0;
    if (!WS_RESERVE(delivery->state, delivery->state_capacity, state.open_count))
        state.open_count = ws_sweep_fail_memory(sweep);
    while (count < state.open_count && !replay->reader.bytes.failed)
        delivery->state[count++] = ws_spans_get_open(&replay->reader);
    count = replay->reader.bytes.failed ? 0 : count;
    keep_stated(sweep, replay, delivery->state, count);
    for (size_t i = replay->depth; i < count; i++) {
        const ws_open_span *span = &delivery->state[i];
        push(sweep, replay,
             (ws_stacked){.node = ws_file_node(sweep->process->file, span->place),
                          .start = span->start,
                          .id = id_of(replay, span->serial),
                          .parent_id = id_of(replay, span->parent_serial)});
    }
    replay->next_serial = state.next_serial;
    ws_ledger_occupy(sweep, replay, replay->depth > 0, replay->depth > 0);
}

/* Field by field: gcc clears a whole struct with a string instruction that costs more than the rest
 * of the span. */
static inline void begin_span(ws_stacked *span, uint32_t node, int64_t time, int64_t gap,
                              uint64_t id, double joules) {
    span->node = node;
    span->start = time;
    span->gap = gap;
    span->id = id;
    span->parent_id = span[-1].id;
    span->start_joules = joules;
    span->self = 0;
    span->self_joules = 0;
    span->metadata = NULL;
}

static inline void change_step(ws_spans_position *position, bool swap, uint64_t change) {
    int64_t from = swap ? position->other_step : position->step;
    position->other_step = swap ? position->step : position->other_step;
    position->step = (int64_t)((uint64_t)from + (uint64_t)ws_unzigzag(change));
}

/* Nearly all of a report's time is here: plain starts and stops on a track that has the process's
 * energy to itself, along one straight piece of it. Anything else is left to the caller. */
__attribute__((noinline)) static void run_alone(ws_sweep *sweep, ws_replay *replay, int64_t limit) {
    const ws_slope slope = ws_meter_slope(sweep->host.meter, sweep->now);
    const uint32_t *nodes = sweep->process->file->nodes;
    const size_t places = sweep->process->file->node_capacity;
    ws_account *const accounts = sweep->host.accounts;
    ws_delivery *const delivery = sweep->delivery;
    ws_stacked *const bottom = replay->stack;
    ws_stacked *const ceiling = bottom + WS_MIN(replay->stack_capacity - 1, WS_MAX_OPEN_SPANS);
    ws_stacked *top = bottom + replay->depth;
    ws_span *out = delivery->batch + delivery->count;
    ws_spans_position position = replay->reader.at;
    const uint8_t *at = replay->reader.bytes.at;
    const uint8_t *const end = replay->reader.bytes.end;
    uint64_t id = id_of(replay, replay->next_serial);
    const uint64_t first_id = id;
    const int64_t idle = bottom->self;
    double joules = sweep->host.joules;
    limit = WS_MIN(limit, WS_MIN(slope.to - 1, replay->reader.end));

    for (const uint8_t *next = at; at < end; at = next) {
        uint64_t word = ws_varint_get(&next);
        unsigned code = word & 3;
        int64_t elapsed = (int64_t)(word >> 2);
        if (code == WS_CODE_OTHER) {
            uint64_t change = ws_varint_get(&next);
            if (elapsed > WS_OTHER_SWAP_STEP || next > end)
                break;
            change_step(&position, elapsed == WS_OTHER_SWAP_STEP, change);
            continue;
        }
        int64_t time = position.time + elapsed;
        double now_joules = ws_slope_joules(&slope, time);
        if (code == WS_CODE_START) {
            uint64_t place = WS_LIKELY(*next & 1) ? *next++ >> 1U : ws_varint_get(&next);
            if (WS_UNLIKELY(time > limit || next > end || place >= places || !place ||
                            top == ceiling))
                break;
            top->self += elapsed;
            top->self_joules += now_joules - joules;
            top++;
            begin_span(top, nodes[place], time, elapsed, id++, now_joules);
            ws_account *account = &accounts[top->node];
            if (WS_LIKELY(account->open++ == 0)) {
                account->since = time;
                account->since_joules = now_joules;
            }
        } else {
            if (WS_UNLIKELY(time > limit || next > end || top == bottom || top->metadata))
                break;
            if (WS_UNLIKELY(out == delivery->batch + WS_BATCH)) {
                delivery->count = WS_BATCH;
                ws_deliver(delivery);
                out = delivery->batch;
            }
            position.step = (int64_t)((uint64_t)position.step + (code == WS_CODE_STOP_NEXT_STEP));
            top->self += elapsed;
            ws_account *account = &accounts[top->node];
            account->open--;
            account->busy += time - account->since;
            account->joules += now_joules - account->since_joules;
            account->since = time;
            account->since_joules = now_joules;
            account->self += (uint64_t)top->self;
            account->self_joules += top->self_joules + (now_joules - joules);
            *out++ = call_of(sweep, replay, top--, time, now_joules, position.step, elapsed);
        }
        position.time = time;
        joules = now_joules;
    }

    delivery->count = (size_t)(out - delivery->batch);
    sweep->timed += (double)(position.time - sweep->now - (bottom->self - idle));
    sweep->now = replay->time = replay->last_operation = position.time;
    sweep->host.joules = joules;
    replay->reader.at = position;
    replay->reader.bytes.at = at;
    replay->next_serial += id - first_id;
    replay->depth = (size_t)(top - bottom);
    occupy(sweep, replay);
}

static bool is_alone(const ws_sweep *sweep, const ws_replay *replay) {
    return replay->lane == &sweep->host && sweep->occupied == replay->occupied &&
           replay->reader.at.time == sweep->now && !replay->metadata && !replay->linked;
}

static void apply_timed(ws_sweep *sweep, ws_replay *replay, ws_operation_kind kind,
                        const ws_operation *operation) {
    bool starts = kind == WS_OP_START;
    if (starts ? replay->depth >= WS_MAX_OPEN_SPANS : operation->stop.above >= replay->depth) {
        replay->reader.bytes.failed = true;
        return;
    }
    ws_ledger_catch_up(sweep, replay, replay->reader.at.time);
    if (starts)
        start(sweep, replay, operation->place);
    else
        stop(sweep, replay, operation);
    replay->last_operation = replay->reader.at.time;
    occupy(sweep, replay);
}

static void drop_frame(ws_sweep *sweep, ws_replay *replay) {
    ws_queued *frame = replay->first;
    replay->first = frame->next;
    replay->reading = false;
    sweep->queued_bytes -= frame->size;
    free(frame);
}

/* False if the next operation is after `limit`. */
static bool apply_next(ws_sweep *sweep, ws_replay *replay, int64_t limit) {
    ws_spans_reader before = replay->reader;
    ws_operation operation;
    ws_operation_kind kind = ws_spans_get_operation(&replay->reader, &operation);
    if (kind == WS_OP_START || kind == WS_OP_STOP) {
        replay->next_time = replay->reader.at.time;
        if (replay->next_time > limit) {
            replay->reader = before;
            return false;
        }
        apply_timed(sweep, replay, kind, &operation);
        if (!replay->reader.bytes.failed && !sweep->delivery->failed && is_alone(sweep, replay))
            run_alone(sweep, replay, limit);
    } else if (kind == WS_OP_METADATA) {
        free(replay->metadata);
        if (!(replay->metadata = strdup(operation.metadata)))
            ws_sweep_fail_memory(sweep);
    } else if (kind == WS_OP_LINK) {
        replay->linked = true;
        replay->link_serial = operation.link.serial;
        replay->link_parent = operation.link.parent_serial;
    } else if (kind == WS_OP_FOLD) {
        ws_fold_begin(sweep, replay, &operation);
    } else if (kind == WS_OP_NEWER) {
        sweep->delivery->failed =
            !ws_file_refuse_newer(sweep->process->file, sweep->delivery->error);
    } else {
        sweep->damaged += replay->reader.bytes.failed ? ws_cursor_left(&before.bytes) + 1 : 0;
        drop_frame(sweep, replay);
    }
    return true;
}

static bool begin_frame(ws_sweep *sweep, ws_replay *replay, int64_t limit) {
    const ws_queued *frame = replay->first;
    ws_spans_head head;
    ws_spans_get_head((ws_cursor){frame->payload, frame->payload + frame->size}, &replay->reader,
                      &head);
    replay->next_time = head.start;
    if (head.start > limit)
        return false;
    replay->reading = true;
    replay->last_offset = frame->offset;
    ws_ledger_catch_up(sweep, replay, head.start);
    ws_replay_restate(sweep, replay);
    return true;
}

static bool end_fold(ws_sweep *sweep, ws_replay *replay, int64_t limit) {
    replay->next_time = replay->reader.at.time;
    if (replay->next_time <= limit)
        ws_fold_end(sweep, replay);
    return !replay->folding;
}

void ws_replay_run(ws_sweep *sweep, ws_replay *replay, int64_t limit) {
    while (replay->first && !sweep->delivery->failed) {
        bool went_on = replay->folding   ? end_fold(sweep, replay, limit)
                       : replay->reading ? apply_next(sweep, replay, limit)
                                         : begin_frame(sweep, replay, limit);
        if (!went_on)
            return;
    }
    replay->next_time = INT64_MAX;
}

void ws_replay_free(ws_replay *replay) {
    if (!replay)
        return;
    for (ws_queued *frame = replay->first, *next; frame; frame = next) {
        next = frame->next;
        free(frame);
    }
    for (size_t i = 1; i <= replay->depth; i++)
        free(replay->stack[i].metadata);
    free(replay->stack);
    free(replay->metadata);
    free(replay->folded);
    free(replay);
}
