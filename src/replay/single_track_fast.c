/* Most of a report's time is here: plain starts and stops on a track that has the process's energy
 * to itself, while the power is constant. Joules are then a multiple of time, and the ledger need
 * hear only of the spans that are left open. */
#include "format/limits.h"
#include "replay/sweep.h"
#include "support/cpu.h"

enum { MOST_BUNDLED = 1 << 30, MOST_PATIENCE = 512 };

/* One stretch of constant power. */
typedef struct stretch {
    ws_sweep *sweep;
    ws_replay *replay;
    int64_t limit;
    double per_nanosecond;
    double shown_per_nanosecond;
    ws_stacked *floor; /* the innermost span at its start, which it does not end */
    ws_stacked *top;
} stretch;

static inline void change_step(ws_spans_position *position, bool swap, uint64_t change) {
    int64_t from = swap ? position->other_step : position->step;
    position->other_step = swap ? position->step : position->other_step;
    position->step = (int64_t)((uint64_t)from + (uint64_t)ws_unzigzag(change));
}

/* False if the call is not within the bundle's terms. */
WS_INLINE bool add_to_bundle(ws_bundle *bundle, int64_t end, int64_t duration, int64_t self) {
    if (WS_UNLIKELY(!bundle->terms.calls) || WS_UNLIKELY(duration > bundle->terms.duration) ||
        WS_UNLIKELY(self > bundle->terms.self))
        return false;
    if (bundle->terms.durations &&
        WS_UNLIKELY(!ws_histogram_add_in_place(bundle->terms.durations, (uint64_t)duration)))
        return false;
    bundle->terms.calls--;
    bundle->total += (uint64_t)duration;
    bundle->self += (uint64_t)self;
    bundle->last_end = end;
    return true;
}

WS_INLINE void book(const stretch *within, uint32_t node, uint64_t busy, uint64_t self) {
    ws_account *account = &within->sweep->host.accounts[node];
    account->busy += busy;
    account->self += self;
    account->joules += within->per_nanosecond * (double)(int64_t)busy;
    account->self_joules += within->per_nanosecond * (double)(int64_t)self;
}

WS_INLINE ws_span call_of(const stretch *within, const ws_stacked *top, ws_spans_position end,
                          int64_t tail) {
    ws_stacked span = *top;
    span.parent_id = top[-1].id;
    span.self += tail;
    span.metadata = NULL;
    double joules = within->shown_per_nanosecond * (double)(end.time - span.start);
    book(within, span.node, (uint64_t)(end.time - span.start), (uint64_t)span.self);
    return ws_call_of(within->replay, &span, end.time, joules, end.step, tail);
}

/* A node that is open twice at once needs the ledger. */
WS_INLINE bool is_open_outside(const stretch *within, uint32_t node) {
    return within->sweep->host.accounts[node].open;
}

/* Takes calls into their bundles, or else up to `singles` of them into the batch. Returns the node
 * of the call that did not fit, or WS_NO_NODE at the end of the stretch. */
WS_INLINE uint32_t take_calls(stretch *within, bool bundling, size_t singles) {
    ws_replay *const replay = within->replay;
    const int64_t limit = within->limit;
    const uint32_t *const nodes = within->sweep->process->file->nodes;
    const uint64_t last_place = within->sweep->process->file->node_capacity - 1;
    ws_bundle *const bundles = within->sweep->scratch->bundles;
    ws_stacked *const floor = within->floor;
    ws_stacked *const ceiling =
        replay->stack + WS_MIN(replay->stack_capacity - 1, WS_MAX_OPEN_SPANS);
    const uint8_t *at = replay->reader.bytes.at;
    ws_spans_position position = replay->reader.at;
    ws_stacked *top = within->top;
    ws_span *out = within->sweep->delivery->next;
    const ws_span *const full = out + singles;
    const uint64_t first_id = ws_span_id(replay, replay->next_serial);
    uint64_t id = first_id;
    bool unfit = false;

    /* The zeros after a frame read as the start of no place. */
    for (const uint8_t *next = at;; at = next) {
        uint64_t word = ws_varint_get(&next);
        int64_t elapsed = (int64_t)(word >> 2);
        int64_t time = position.time + elapsed;
        if ((word & 3) == WS_CODE_START) {
            uint64_t place = WS_LIKELY(*next & 1) ? (uint64_t)*next++ >> 1 : ws_varint_get(&next);
            if (WS_UNLIKELY(time > limit) || WS_UNLIKELY(place - 1 >= last_place) ||
                WS_UNLIKELY(top == ceiling) || WS_UNLIKELY(nodes[place] <= top->node))
                break;
            top->self += elapsed;
            /* Most calls have no children, and need not go on the stack. */
            const uint8_t *after = next;
            uint64_t stop = ws_varint_get(&after);
            int64_t duration = (int64_t)(stop >> 2);
            if (bundling && (stop & 3) - WS_CODE_STOP <= 1 && WS_LIKELY(time + duration <= limit) &&
                add_to_bundle(&bundles[nodes[place]], time + duration, duration, duration)) {
                position.time = time + duration;
                position.step = (int64_t)((uint64_t)position.step + (stop >> 1 & 1));
                next = after;
                id++;
                continue;
            }
            /* Field by field: clearing the whole costs more than the rest of the span. */
            (++top)->node = nodes[place];
            top->start = time;
            top->self = 0;
            top->gap = elapsed;
            top->id = id++;
        } else if (WS_LIKELY((word & 3) != WS_CODE_OTHER)) {
            if (WS_UNLIKELY(time > limit) || WS_UNLIKELY(top == floor) ||
                (!bundling && WS_UNLIKELY(is_open_outside(within, top->node))))
                break;
            if (WS_UNLIKELY(bundling ? !add_to_bundle(&bundles[top->node], time, time - top->start,
                                                      top->self + elapsed)
                                     : out == full)) {
                unfit = true;
                break;
            }
            if ((word & 3) == WS_CODE_STOP_NEXT_STEP)
                position.step = (int64_t)((uint64_t)position.step + 1);
            if (!bundling)
                *out++ = call_of(within, top, (ws_spans_position){time, position.step}, elapsed);
            top--;
        } else {
            uint64_t change = ws_varint_get(&next);
            if (elapsed > WS_OTHER_SWAP_STEP)
                break;
            change_step(&position, elapsed == WS_OTHER_SWAP_STEP, change);
            continue;
        }
        position.time = time;
    }
    within->sweep->delivery->next = out;
    within->top = top;
    replay->reader.at = position;
    ws_cursor_take(&replay->reader.bytes, (uint64_t)(at - replay->reader.bytes.at));
    replay->next_serial += id - first_id;
    return unfit ? top->node : WS_NO_NODE;
}

static uint32_t fill_batch(stretch *within, size_t singles) {
    return take_calls(within, false, singles);
}

static uint32_t fill_bundles(stretch *within) { return take_calls(within, true, 0); }

WS_BIT_INSTRUCTIONS static uint32_t fill_bundles_faster(stretch *within) {
    return take_calls(within, true, 0);
}

/* Returns the number of its calls. */
static uint64_t close_bundle(const stretch *within, uint32_t node) {
    ws_bundle *bundle = &within->sweep->scratch->bundles[node];
    uint64_t calls = bundle->most_calls - bundle->terms.calls;
    if (calls) {
        ws_stacked sum = {.node = node, .start = bundle->last_end, .self = (int64_t)bundle->self};
        ws_span *span = ws_next_span(within->sweep->delivery);
        *span = ws_call_of(within->replay, &sum, sum.start + (int64_t)bundle->total, NAN, 0, 0);
        span->kind = WS_SPAN_BUNDLE;
        span->calls = calls;
        book(within, node, bundle->total, bundle->self);
    }
    *bundle = (ws_bundle){0};
    return calls;
}

/* These two return false at the end of the stretch. */

static bool take_bundles(stretch *within) {
    ws_sweep *sweep = within->sweep;
    ws_bundle *bundles = sweep->scratch->bundles;
    uint32_t (*fill)(stretch *) =
        ws_cpu_has_bit_instructions() ? fill_bundles_faster : fill_bundles;
    uint32_t latest = WS_NO_NODE;
    uint32_t node;
    ws_deliver(sweep->delivery);
    while ((node = fill(within)) != WS_NO_NODE && !bundles[node].most_calls) {
        ws_terms terms = ws_delivery_terms(sweep->delivery, node);
        terms.calls = WS_MIN(terms.calls, MOST_BUNDLED);
        if (!terms.calls || is_open_outside(within, node))
            break;
        bundles[node] =
            (ws_bundle){terms, .most_calls = (uint32_t)terms.calls, .opened_before = latest};
        latest = node;
    }
    int64_t gain = 0; /* a bundle costs about as much as two single calls */
    for (uint32_t before; latest != WS_NO_NODE; latest = before) {
        before = bundles[latest].opened_before;
        gain += (int64_t)close_bundle(within, latest) - 2;
    }
    if (gain > 0)
        sweep->patience = 0;
    else if (gain < 0 || node != WS_NO_NODE)
        sweep->patience = WS_MIN(2 * sweep->patience + 1, MOST_PATIENCE);
    sweep->singles = sweep->patience + (node != WS_NO_NODE);
    return node != WS_NO_NODE;
}

static bool take_singles(stretch *within, bool until_bundles) {
    ws_sweep *sweep = within->sweep;
    ws_delivery *delivery = sweep->delivery;
    if (delivery->next == delivery->batch + WS_BATCH)
        ws_deliver(delivery);
    const ws_span *first = delivery->next;
    size_t room = (size_t)(delivery->batch + WS_BATCH - first);
    uint32_t node = fill_batch(within, until_bundles ? WS_MIN(room, sweep->singles) : room);
    sweep->singles -= until_bundles ? (size_t)(delivery->next - first) : 0;
    return node != WS_NO_NODE;
}

static bool is_alone(const ws_sweep *sweep, const ws_replay *replay) {
    return replay->domain == &sweep->host && sweep->occupied == replay->occupied &&
           replay->reader.at.time == sweep->now && !replay->metadata && !replay->linked &&
           !replay->reader.bytes.failed && sweep->process->file->node_capacity > 0;
}

void ws_replay_alone(ws_sweep *sweep, ws_replay *replay, int64_t limit) {
    if (!is_alone(sweep, replay))
        return;
    ws_slope slope = ws_energy_curve_slope(sweep->host.curve, sweep->now);
    ws_stacked *floor = replay->stack + replay->depth;
    int64_t self_before = floor->self;
    stretch within = {.sweep = sweep,
                      .replay = replay,
                      .limit = WS_MIN(limit, WS_MIN(slope.to - 1, replay->reader.end)),
                      .per_nanosecond = slope.per_nanosecond,
                      .shown_per_nanosecond =
                          slope.per_nanosecond > 0 ? slope.per_nanosecond : sweep->no_joules,
                      .floor = floor,
                      .top = floor};
    bool bundling = sweep->delivery->takes_bundles && sweep->delivery->to == INT64_MAX;
    while (bundling && !sweep->singles ? take_bundles(&within) : take_singles(&within, bundling))
        continue;

    ws_stacked *top = within.top;
    int64_t now = replay->reader.at.time;
    int64_t floor_self = floor->self - self_before;
    floor->self_joules += slope.per_nanosecond * (double)floor_self;
    for (ws_stacked *span = floor + 1; span <= top; span++) {
        span->start_joules = ws_slope_joules(&slope, span->start);
        span->self_joules = slope.per_nanosecond * (double)span->self;
        span->parent_id = span[-1].id;
        span->metadata = NULL;
        ws_ledger_book(&sweep->host, span->node, span->start);
        sweep->host.accounts[span->node].open++;
    }
    sweep->timed += (double)(now - sweep->now - (replay->depth ? 0 : floor_self));
    sweep->now = replay->time = replay->last_operation = now;
    sweep->host.joules = ws_slope_joules(&slope, now);
    replay->depth = (size_t)(top - replay->stack);
}
