#include "replay/single_track_fast.h"

#include "format/plain_records.h"
#include "support/cpu.h"

#include <assert.h>

/* The rare cases are out of line, so that the loop below keeps its values in registers. */
#define OUT_OF_LINE __attribute__((noinline)) static

/* Applies the operation at `at` and returns its end, if it is a change of step. Else NULL. */
OUT_OF_LINE const uint8_t *change_step(ws_spans_position *position, const uint8_t *at) {
    uint64_t code = ws_varint_get(&at) >> 2;
    if (code > WS_OTHER_SWAP_STEP)
        return NULL;
    int64_t from = code == WS_OTHER_SWAP_STEP ? position->other_step : position->step;
    position->other_step = code == WS_OTHER_SWAP_STEP ? position->step : position->other_step;
    position->step = (int64_t)((uint64_t)from + (uint64_t)ws_unzigzag(ws_varint_get(&at)));
    return at;
}

OUT_OF_LINE void put_call(ws_span_sink *sink, const ws_track_stack *stack,
                          const ws_stacked_span *span, const ws_slope *slope, int64_t end,
                          int64_t tail) {
    ws_put_call(sink, stack, span, slope, end, tail, stack->reader.at.step);
}

static inline bool is_plain_stop(uint64_t word) { return (word & 3) - WS_CODE_STOP <= 1; }

static inline void step_on(ws_track_stack *stack, uint64_t stop) {
    stack->reader.at.step =
        (int64_t)((uint64_t)stack->reader.at.step + ((stop & 3) == WS_CODE_STOP_NEXT_STEP));
}

/* What changes in the loop. */
typedef struct fast_state {
    ws_sole_track sole;
    ws_stacked_span *top;
    int64_t last_operation;
} fast_state;

WS_INLINE void push(fast_state *state, ws_track_stack *stack, uint32_t node, int64_t start,
                    double start_joules) {
    ws_stacked_span *span = state->top + 1;
    *span = (ws_stacked_span){.node = node,
                              .start = start,
                              .gap = start - state->last_operation,
                              .id = ws_span_id(stack, stack->next_serial),
                              .parent_id = state->top->id,
                              .start_joules = start_joules};
}

/* Most calls have no children, and need not go on the stack. It starts now. */
WS_INLINE void add_leaf(fast_state *state, ws_track_stack *stack, ws_span_sink *sink, uint32_t node,
                        int64_t duration) {
    ws_sole_track *sole = &state->sole;
    int64_t start = sole->now;
    double start_joules = ws_slope_joules(sole->slope, start);
    ws_self self = {duration, ws_sole_advance(sole, start + duration)};
    ws_sole_add_leaf(sole, node, self);
    ws_call call = {.start = start,
                    .duration = duration,
                    .self = duration,
                    .gap = start - state->last_operation,
                    .tail = duration,
                    .step = stack->reader.at.step,
                    .joules = self.joules,
                    .track_class = ws_class_of(stack->track.kind)};
    if (WS_UNLIKELY(!sink->summary || !ws_summary_add_plain(sink->summary, node, &call))) {
        push(state, stack, node, start, start_joules);
        state->top[1].self = self;
        put_call(sink, stack, state->top + 1, sole->slope, sole->now, duration);
    }
}

WS_INLINE void pop(fast_state *state, ws_track_stack *stack, ws_span_sink *sink, int64_t time) {
    ws_sole_track *sole = &state->sole;
    ws_stacked_span *span = state->top--;
    span->self.time += time - sole->now;
    span->self.joules += ws_sole_advance(sole, time);
    ws_sole_close(sole, span->node, span->self);
    ws_call call = {.start = span->start,
                    .duration = time - span->start,
                    .self = span->self.time,
                    .gap = span->gap,
                    .tail = time - state->last_operation,
                    .step = stack->reader.at.step,
                    .joules =
                        ws_slope_joules_since(sole->slope, span->start, span->start_joules, time),
                    .track_class = ws_class_of(stack->track.kind)};
    if (WS_UNLIKELY(!sink->summary || !ws_summary_add_plain(sink->summary, span->node, &call)))
        put_call(sink, stack, span, sole->slope, time, call.tail);
}

WS_INLINE void replay(ws_track_stack *stack, ws_attribution *attribution, ws_span_sink *sink,
                      int64_t limit) {
    const uint32_t *const nodes = stack->track.process->file->nodes;
    const size_t place_limit = stack->track.process->file->node_capacity;
    const uint8_t *const end = stack->reader.bytes.end;
    const ws_stacked_span *const ceiling =
        stack->spans + WS_MIN(stack->capacity - 1, WS_MAX_OPEN_SPANS);
    fast_state state = {ws_sole_begin(attribution), stack->spans + stack->depth,
                        stack->last_operation};
    ws_sole_track *sole = &state.sole;
    const uint8_t *at = stack->reader.bytes.at;
    const uint8_t *stepped_at = NULL;
    ws_spans_position before_step = stack->reader.at;
    stack->spans[0].self.time = 0;

    /* Nothing but the step changes before an operation is known to be whole and plain. */
    for (const uint8_t *next = at; at < end; at = next, state.last_operation = sole->now) {
        uint64_t word = ws_varint_get(&next);
        if (WS_UNLIKELY((word & 3) == WS_CODE_OTHER)) {
            before_step = stack->reader.at;
            stepped_at = at;
            if (!(next = change_step(&stack->reader.at, at)) ||
                ((word = ws_varint_get(&next)) & 3) == WS_CODE_OTHER)
                break;
        }
        int64_t time = sole->now + (int64_t)(word >> 2);
        if (WS_UNLIKELY(time > limit))
            break;
        if (is_plain_stop(word)) {
            /* The entry at 0 is at the root, which has no spans. */
            if (WS_UNLIKELY(next > end || ws_sole_open_spans(sole, state.top->node) != 1))
                break;
            step_on(stack, word);
            pop(&state, stack, sink, time);
            continue;
        }
        uint64_t place = ws_small_varint_get(&next);
        if (WS_UNLIKELY(next > end || place >= place_limit || nodes[place] == WS_LOST_NODE ||
                        state.top == ceiling || ws_sole_open_spans(sole, nodes[place])))
            break;
        uint32_t node = nodes[place];
        state.top->self.time += time - sole->now;
        state.top->self.joules += ws_sole_advance(sole, time);
        const uint8_t *after = next;
        uint64_t stop = ws_varint_get(&after);
        if (is_plain_stop(stop) &&
            WS_LIKELY(after <= end && time + (int64_t)(stop >> 2) <= limit)) {
            step_on(stack, stop);
            add_leaf(&state, stack, sink, node, (int64_t)(stop >> 2));
            next = after;
        } else {
            push(&state, stack, node, time, ws_sole_open(sole, node));
            state.top++;
        }
        stack->next_serial++;
    }
    if (stepped_at == at)
        stack->reader.at = before_step;
    stack->reader.bytes.at = at;
    stack->reader.at.time = sole->now;
    stack->last_operation = state.last_operation;
    stack->depth = (size_t)(state.top - stack->spans);
    ws_sole_end(sole, attribution, &stack->share, stack->spans[0].self.time);
}

static void replay_portably(ws_track_stack *stack, ws_attribution *attribution, ws_span_sink *sink,
                            int64_t limit) {
    replay(stack, attribution, sink, limit);
}

WS_BIT_INSTRUCTIONS static void replay_with_bit_instructions(ws_track_stack *stack,
                                                             ws_attribution *attribution,
                                                             ws_span_sink *sink, int64_t limit) {
    replay(stack, attribution, sink, limit);
}

void ws_replay_single_track(ws_track_stack *stack, ws_attribution *attribution, ws_span_sink *sink,
                            int64_t limit) {
    int64_t now = attribution->now;
    if (!ws_is_sole_track(attribution, &stack->share) || stack->reader.at.time != now ||
        stack->last_operation > now || stack->reader.bytes.failed)
        return;
    assert(stack->share.time == now);
    limit = WS_MIN(limit, stack->reader.end);
    if (ws_cpu_has_bit_instructions())
        replay_with_bit_instructions(stack, attribution, sink, limit);
    else
        replay_portably(stack, attribution, sink, limit);
}
