#include "format/limits.h"
#include "replay/sweep.h"

#include <stdlib.h>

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
    span.start_joules = ws_energy_curve_joules(replay->domain->curve, span.start);
    replay->stack[++replay->depth] = span;
    ws_ledger_book(replay->domain, span.node, sweep->now);
    replay->domain->accounts[span.node].open++;
}

static void start(ws_sweep *sweep, ws_replay *replay, uint32_t place) {
    int64_t time = replay->reader.at.time;
    uint64_t serial = replay->linked ? replay->link_serial : replay->next_serial;
    push(sweep, replay,
         (ws_stacked){.node = ws_file_node(sweep->process->file, place),
                      .start = time,
                      .gap = WS_MAX(time - replay->last_operation, 0),
                      .id = ws_span_id(replay, serial),
                      .parent_id = replay->linked ? ws_span_id(replay, replay->link_parent)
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
    ws_account *account = &replay->domain->accounts[span->node];
    if (--account->open == 0) {
        account->since = sweep->now;
        account->since_joules = ws_energy_curve_joules(replay->domain->curve, sweep->now);
    }
}

static void finish_call(ws_sweep *sweep, ws_replay *replay, ws_stacked *span, int64_t early) {
    ws_energy_domain *domain = replay->domain;
    ws_delivery *delivery = sweep->delivery;
    int64_t end = WS_MAX(replay->reader.at.time - early, span->start);
    if (early && span == replay->stack + replay->depth) {
        early = WS_MIN(early, span->self);
        sweep->timed -= replay->depth == 1 && sweep->occupied == 1 ? (double)early : 0;
        pass_down(span, span - 1, early);
    }
    ws_ledger_book(domain, span->node, end);
    domain->accounts[span->node].open--;
    domain->accounts[span->node].self += (uint64_t)span->self;
    domain->accounts[span->node].self_joules += span->self_joules;
    double joules = ws_energy_curve_joules(domain->curve, end) - span->start_joules;
    *ws_next_span(delivery) =
        ws_call_of(replay, span, end, ws_known_joules(sweep, joules), replay->reader.at.step,
                   WS_MAX(end - replay->last_operation, 0));
    if (span->metadata)
        ws_delivery_own(delivery, span->metadata);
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
        if (kept < count && span->id == ws_span_id(replay, state[kept].serial) &&
            span->start == state[kept].start) {
            replay->stack[++kept] = *span;
            if (replay->folding) {
                ws_ledger_book(replay->domain, span->node, sweep->now);
                replay->domain->accounts[span->node].open++;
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
    ws_scratch *scratch = sweep->scratch;
    ws_track_state state = ws_spans_get_state(&replay->reader);
    size_t count = 0;
    if (!WS_RESERVE(scratch->state, scratch->state_capacity, state.open_count))
        state.open_count = ws_sweep_fail_memory(sweep);
    while (count < state.open_count && !replay->reader.bytes.failed)
        scratch->state[count++] = ws_spans_get_open(&replay->reader);
    count = replay->reader.bytes.failed ? 0 : count;
    keep_stated(sweep, replay, scratch->state, count);
    for (size_t i = replay->depth; i < count; i++) {
        const ws_open_span *span = &scratch->state[i];
        push(sweep, replay,
             (ws_stacked){.node = ws_file_node(sweep->process->file, span->place),
                          .start = span->start,
                          .id = ws_span_id(replay, span->serial),
                          .parent_id = ws_span_id(replay, span->parent_serial)});
    }
    replay->next_serial = state.next_serial;
    ws_ledger_occupy(sweep, replay, replay->depth > 0, replay->depth > 0);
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
        ws_replay_alone(sweep, replay, limit);
        occupy(sweep, replay);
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
    } else if (kind == WS_OP_END) {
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
