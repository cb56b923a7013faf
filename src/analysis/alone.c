/* Most of a report's time is here: plain starts and stops on a track that has the process's energy
 * to itself, while the power is constant. Joules are then a multiple of time, and the ledger need
 * hear only of the spans that are left open. */
#include "analysis/sweep.h"
#include "format/limits.h"

/* Field by field: gcc clears a whole struct with a string instruction that costs more than the rest
 * of the span. */
static inline void begin(ws_stacked *span, uint32_t node, int64_t time, int64_t gap, uint64_t id) {
    span->node = node;
    span->start = time;
    span->gap = gap;
    span->id = id;
    span->parent_id = span[-1].id;
    span->self = 0;
}

static inline void change_step(ws_spans_position *position, bool swap, uint64_t change) {
    int64_t from = swap ? position->other_step : position->step;
    position->other_step = swap ? position->step : position->other_step;
    position->step = (int64_t)((uint64_t)from + (uint64_t)ws_unzigzag(change));
}

/* Runs until the span that is innermost now would end. Returns the new innermost. */
__attribute__((noinline)) static ws_stacked *run(ws_sweep *sweep, ws_replay *replay, int64_t limit,
                                                 double per_nanosecond,
                                                 double shown_per_nanosecond) {
    const uint32_t *const nodes = sweep->process->file->nodes;
    const uint64_t last_place = sweep->process->file->node_capacity - 1;
    ws_account *const accounts = sweep->host.accounts;
    ws_delivery *const delivery = sweep->delivery;
    ws_stacked *const floor = replay->stack + replay->depth;
    ws_stacked *const ceiling =
        replay->stack + WS_MIN(replay->stack_capacity - 1, WS_MAX_OPEN_SPANS);
    const uint8_t *const end = replay->reader.bytes.end;
    const uint8_t *at = replay->reader.bytes.at;
    ws_spans_position position = replay->reader.at;
    ws_stacked *top = floor;
    ws_span *out = delivery->next;
    const uint64_t first_id = ws_span_id(replay, replay->next_serial);
    uint64_t id = first_id;

    /* The zeros after a frame read as an operation that overruns it. */
    for (const uint8_t *next = at;; at = next) {
        uint64_t word = ws_varint_get(&next);
        int64_t elapsed = (int64_t)(word >> 2);
        int64_t time = position.time + elapsed;
        if ((word & 3) == WS_CODE_START) {
            uint64_t place = WS_LIKELY(*next & 1) ? *next++ >> 1U : ws_varint_get(&next);
            if (WS_UNLIKELY(time > limit) || WS_UNLIKELY(next > end) ||
                WS_UNLIKELY(place - 1 >= last_place) || WS_UNLIKELY(top == ceiling))
                break;
            /* A node that is open twice at once needs the ledger. */
            uint32_t node = nodes[place];
            if (WS_UNLIKELY(node <= top->node) || WS_UNLIKELY(accounts[node].open))
                break;
            top->self += elapsed;
            begin(++top, node, time, elapsed, id++);
        } else if (WS_LIKELY((word & 3) != WS_CODE_OTHER)) {
            if (WS_UNLIKELY(time > limit) || WS_UNLIKELY(next > end) || WS_UNLIKELY(top == floor))
                break;
            if (WS_UNLIKELY(out == delivery->end)) {
                delivery->next = out;
                ws_deliver_full(delivery);
                out = delivery->next;
            }
            position.step = (int64_t)((uint64_t)position.step + (word >> 1 & 1));
            ws_stacked span = *top--;
            span.self += elapsed;
            span.metadata = NULL;
            double duration = (double)(time - span.start);
            ws_account *account = &accounts[span.node];
            *out++ = ws_call_of(replay, &span, time, shown_per_nanosecond * duration, position.step,
                                elapsed);
            account->busy += (uint64_t)(time - span.start);
            account->self += (uint64_t)span.self;
            account->joules += per_nanosecond * duration;
            account->self_joules += per_nanosecond * (double)span.self;
        } else {
            uint64_t change = ws_varint_get(&next);
            if (elapsed > WS_OTHER_SWAP_STEP || next > end)
                break;
            change_step(&position, elapsed == WS_OTHER_SWAP_STEP, change);
            continue;
        }
        position.time = time;
    }
    delivery->next = out;
    replay->reader.at = position;
    replay->reader.bytes.at = at;
    replay->next_serial += id - first_id;
    return top;
}

static bool is_alone(const ws_sweep *sweep, const ws_replay *replay) {
    return replay->lane == &sweep->host && sweep->occupied == replay->occupied &&
           replay->reader.at.time == sweep->now && !replay->metadata && !replay->linked &&
           !replay->reader.bytes.failed && sweep->process->file->node_capacity > 0;
}

void ws_replay_alone(ws_sweep *sweep, ws_replay *replay, int64_t limit) {
    if (!is_alone(sweep, replay))
        return;
    ws_slope slope = ws_meter_slope(sweep->host.meter, sweep->now);
    ws_stacked *floor = replay->stack + replay->depth;
    int64_t self_before = floor->self;
    limit = WS_MIN(limit, WS_MIN(slope.to - 1, replay->reader.end));
    ws_stacked *top = run(sweep, replay, limit, slope.per_nanosecond,
                          slope.per_nanosecond > 0 ? slope.per_nanosecond : sweep->no_joules);

    int64_t now = replay->reader.at.time;
    int64_t floor_self = floor->self - self_before;
    floor->self_joules += slope.per_nanosecond * (double)floor_self;
    for (ws_stacked *span = floor + 1; span <= top; span++) {
        span->start_joules = ws_slope_joules(&slope, span->start);
        span->self_joules = slope.per_nanosecond * (double)span->self;
        span->metadata = NULL;
        ws_ledger_book(&sweep->host, span->node, span->start);
        sweep->host.accounts[span->node].open++;
    }
    sweep->timed += (double)(now - sweep->now - (replay->depth ? 0 : floor_self));
    sweep->now = replay->time = replay->last_operation = now;
    sweep->host.joules = ws_slope_joules(&slope, now);
    replay->depth = (size_t)(top - replay->stack);
}
