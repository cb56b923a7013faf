#include "replay/single_track_fast.h"

#include "support/cpu.h"

#include <assert.h>

static inline void change_step(ws_spans_position *position, bool swap, uint64_t change) {
    int64_t from = swap ? position->other_step : position->step;
    position->other_step = swap ? position->step : position->other_step;
    position->step = (int64_t)((uint64_t)from + (uint64_t)ws_unzigzag(change));
}

/* Out of line, so that the loop below keeps its values in registers. */
__attribute__((noinline)) static void put_call(ws_span_sink *sink, const ws_track_stack *stack,
                                               const ws_stacked_span *span, ws_slope slope,
                                               int64_t end, int64_t tail, int64_t step) {
    ws_put_call(sink, stack, span, &slope, end, tail, step);
}

WS_INLINE void replay(ws_track_stack *stack, ws_attribution *attribution, ws_span_sink *sink,
                      int64_t limit) {
    const ws_file *file = stack->track.process->file;
    const uint8_t *const end = stack->reader.bytes.end;
    const ws_stacked_span *const ceiling =
        stack->spans + WS_MIN(stack->capacity - 1, WS_MAX_OPEN_SPANS);
    ws_process_summary *const summary = sink->summary;
    ws_sole_track sole = ws_sole_begin(attribution);
    ws_stacked_span *top = stack->spans + stack->depth;
    const uint8_t *at = stack->reader.bytes.at;
    int64_t step = stack->reader.at.step;
    int64_t last_operation = stack->last_operation;
    stack->spans[0].self.time = 0;

    /* Nothing changes before an operation is known to be whole and plain. */
    for (const uint8_t *next = at; at < end; at = next) {
        ws_spans_position stepped = {.step = step, .other_step = stack->reader.at.other_step};
        uint64_t word = ws_varint_get(&next);
        if (WS_UNLIKELY((word & 3) == WS_CODE_OTHER)) {
            if (word >> 2 > WS_OTHER_SWAP_STEP)
                break;
            change_step(&stepped, word >> 2 == WS_OTHER_SWAP_STEP, ws_varint_get(&next));
            word = ws_varint_get(&next);
            if ((word & 3) == WS_CODE_OTHER)
                break;
        }
        int64_t elapsed = (int64_t)(word >> 2);
        int64_t time = sole.now + elapsed;
        if (WS_UNLIKELY(time > limit))
            break;
        if ((word & 3) == WS_CODE_START) {
            uint64_t place = WS_LIKELY(*next & 1) ? (uint64_t)*next++ >> 1 : ws_varint_get(&next);
            uint32_t node =
                WS_LIKELY(place < file->node_capacity) ? file->nodes[place] : WS_LOST_NODE;
            if (WS_UNLIKELY(next > end) || WS_UNLIKELY(node == WS_LOST_NODE) ||
                WS_UNLIKELY(top == ceiling) || WS_UNLIKELY(ws_sole_open_spans(&sole, node)))
                break;
            top->self.time += elapsed;
            top->self.joules += ws_sole_advance(&sole, time);
            top[1] = (ws_stacked_span){.node = node,
                                       .start = time,
                                       .gap = time - last_operation,
                                       .id = ws_span_id(stack, stack->next_serial++),
                                       .parent_id = top->id,
                                       .start_joules = ws_sole_open(&sole, node)};
            top++;
            step = stepped.step;
        } else {
            /* The entry at 0 is at the root, which has no spans. */
            if (WS_UNLIKELY(next > end) || WS_UNLIKELY(ws_sole_open_spans(&sole, top->node) != 1))
                break;
            ws_self self = {top->self.time + elapsed,
                            top->self.joules + ws_sole_advance(&sole, time)};
            ws_sole_close(&sole, top->node, self);
            step = (int64_t)((uint64_t)stepped.step + ((word & 3) == WS_CODE_STOP_NEXT_STEP));
            ws_call call = {
                .start = top->start,
                .duration = time - top->start,
                .self = self.time,
                .gap = top->gap,
                .tail = time - last_operation,
                .step = step,
                .joules = ws_slope_joules_since(&sole.slope, top->start, top->start_joules, time),
                .track_class = ws_class_of(stack->track.kind)};
            if (!summary || WS_UNLIKELY(top->metadata) ||
                WS_UNLIKELY(!ws_summary_add_plain(summary, top->node, &call))) {
                top->self = self;
                put_call(sink, stack, top, sole.slope, time, call.tail, step);
            }
            top--;
        }
        stack->reader.at.other_step = stepped.other_step;
        last_operation = time;
    }
    stack->reader.bytes.at = at;
    stack->reader.at.time = sole.now;
    stack->reader.at.step = step;
    stack->last_operation = last_operation;
    stack->depth = (size_t)(top - stack->spans);
    ws_sole_end(&sole, attribution, &stack->share, stack->spans[0].self.time);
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
