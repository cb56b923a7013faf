#include "analysis/views/epochs.h"

#include "analysis/views/extent.h"

#include <math.h>

/* The GPU runs behind the host, so its calls can be told to a host's epoch only if that is long. */
enum { LEAST_CALLS_ACROSS_CLOCKS = 10 };

/* By how much of its time a rank must be slower than all others, to be named. */
#define LEAST_LEAD 0.05

/* The timer's calls in an epoch that has not ended. */
typedef struct open_epoch {
    uint64_t track;
    uint64_t calls;
    int64_t duration;
    double joules;
} open_epoch;

typedef struct ws_epoch_progress {
    uint64_t epochs;
    open_epoch *open;
    size_t open_count;
    size_t open_capacity;
} progress;

uint32_t ws_epoch_node(const ws_report *report, const ws_timer_row *row) {
    const ws_node *nodes = report->run->tree.nodes;
    uint32_t outermost = row->node;
    for (uint32_t at = nodes[row->node].parent; at != WS_ROOT_NODE; at = nodes[at].parent) {
        const ws_timer_row *around = ws_report_row(report, at);
        if (around && around->calls > report->run->attempt_count &&
            (around->on_gpu == row->on_gpu ||
             row->calls / around->calls >= LEAST_CALLS_ACROSS_CLOCKS))
            outermost = at;
    }
    return outermost;
}

ws_epochs ws_epochs_of(const ws_report *report, const ws_timer_row *row, uint32_t depth) {
    const ws_node *nodes = report->run->tree.nodes;
    uint32_t epoch_node = row->node;
    while (depth > 0 && nodes[epoch_node].depth > depth)
        epoch_node = nodes[epoch_node].parent;
    if (nodes[epoch_node].depth != depth)
        epoch_node = ws_epoch_node(report, row);
    return (ws_epochs){
        .run = report->run, .node = row->node, .epoch_node = epoch_node, .rank = row->rank};
}

bool ws_epochs_replaced(const ws_epochs *epochs, uint32_t attempt, int64_t step) {
    for (size_t i = attempt + (size_t)1; i < epochs->attempt_capacity; i++) {
        const ws_attempt_epochs *later = &epochs->attempts[i];
        if (later->has_steps && later->lowest_step <= step && step <= later->highest_step)
            return true;
    }
    return false;
}

bool ws_epoch_rank_stands_out(const ws_epoch_point *point) {
    return point->runner_up > 0 && point->most > (1 + LEAST_LEAD) * point->runner_up;
}

static double add_known(double a, double b) { return isnan(a) ? b : isnan(b) ? a : a + b; }

/* Ranks that never wait for each other drift apart, and no one window shows their epoch. */
static bool mostly_together(const ws_epoch_point *a, const ws_epoch_point *b) {
    int64_t shared = WS_MIN(a->end_wall, b->end_wall) - WS_MAX(a->start_wall, b->start_wall);
    return shared >= WS_MIN(a->end_wall - a->start_wall, b->end_wall - b->start_wall) / 2;
}

static void merge(ws_epoch_point *into, const ws_epoch_point *other, bool same_epoch) {
    if (into->epochs == 0 || other->epochs == 0) {
        *into = into->epochs ? *into : *other;
        return;
    }
    into->epochs += other->epochs;
    into->own_epochs += other->own_epochs;
    into->own_calls += other->own_calls;
    into->own_seconds += other->own_seconds;
    into->joules = add_known(into->joules, other->joules);
    into->least = WS_MIN(into->least, other->least);
    if (same_epoch && mostly_together(into, other)) {
        into->start_wall = WS_MIN(into->start_wall, other->start_wall);
        into->end_wall = WS_MAX(into->end_wall, other->end_wall);
    } else if (other->most > into->most) {
        into->start_wall = other->start_wall;
        into->end_wall = other->end_wall;
    }
    into->runner_up = fmax(into->runner_up, other->runner_up);
    if (other->slowest_rank != into->slowest_rank)
        into->runner_up = fmax(into->runner_up, fmin(into->most, other->most));
    if (other->most > into->most) {
        into->most = other->most;
        into->slowest_rank = other->slowest_rank;
    }
}

static void halve(ws_epochs *epochs) {
    epochs->shift++;
    epochs->point_count = 0;
    for (size_t a = 0; a < epochs->attempt_capacity; a++) {
        ws_attempt_epochs *attempt = &epochs->attempts[a];
        for (size_t i = 0; i < attempt->count; i++) {
            ws_epoch_point point = attempt->points[i];
            attempt->points[i] = (ws_epoch_point){0};
            merge(&attempt->points[i / 2], &point, false);
        }
        attempt->count = (attempt->count + 1) / 2;
        epochs->point_count += attempt->count;
    }
}

/* Where the epoch with this number goes. NULL if out of memory. */
static ws_epoch_point *point_for(ws_epochs *epochs, ws_attempt_epochs *attempt, uint64_t number) {
    /* Each attempt needs a point, so their count adds to the limit. */
    size_t limit = WS_EPOCH_POINTS + epochs->run->attempt_count;
    while (number >> epochs->shift >= attempt->count + (limit - epochs->point_count) &&
           epochs->shift < 63)
        halve(epochs);
    size_t index = number >> epochs->shift;
    if (!WS_RESERVE(attempt->points, attempt->capacity, index + 1))
        return NULL;
    if (index >= attempt->count) {
        epochs->point_count += index + 1 - attempt->count;
        attempt->count = index + 1;
    }
    return &attempt->points[index];
}

/* `span` is one epoch or a fold of several, which then count as alike. */
static bool add_epoch(ws_epochs *epochs, progress *process, const ws_span *span,
                      open_epoch inside) {
    const ws_process *owner = span->track->process;
    ws_attempt_epochs *attempt = &epochs->attempts[owner->attempt];
    ws_epoch_point *point = point_for(epochs, attempt, process->epochs);
    if (!point)
        return false;
    process->epochs += span->calls;
    attempt->lowest_step = attempt->epochs ? WS_MIN(attempt->lowest_step, span->step) : span->step;
    attempt->highest_step =
        attempt->epochs ? WS_MAX(attempt->highest_step, span->step) : span->step;
    attempt->has_steps |= span->step != owner->inherited_step;
    attempt->epochs = WS_MAX(attempt->epochs, process->epochs);

    ws_extent extent = ws_extent_of(span);
    double seconds = (double)inside.duration * 1e-9;
    double each = seconds / (double)span->calls;
    bool own = owner->rank == epochs->rank;
    ws_epoch_point one = {.epochs = span->calls,
                          .own_epochs = own ? span->calls : 0,
                          .own_calls = own ? inside.calls : 0,
                          .own_seconds = own ? seconds : 0,
                          .step = span->step,
                          .joules = inside.joules,
                          .least = each,
                          .most = each,
                          .slowest_rank = owner->rank,
                          .start_wall = ws_wall_time(owner, extent.start),
                          .end_wall = ws_wall_time(owner, extent.end)};
    merge(point, &one, epochs->shift == 0);
    if (!own || isnan(inside.joules))
        return true;
    ws_dot dot = {.number = (epochs->joules.count ? epochs->joules.last.number : 0) + span->calls,
                  .step = span->step,
                  .time = ws_seconds_into(epochs->run, one.start_wall),
                  .value = inside.joules / (double)span->calls,
                  .attempt = owner->attempt};
    return ws_curve_add(&epochs->joules, dot);
}

/* NULL if out of memory. A GPU's calls are taken to belong to the main thread's epoch. */
static open_epoch *open_epoch_for(progress *process, const ws_track *track) {
    bool apart = track->kind == WS_TRACK_THREAD || track->kind == WS_TRACK_TASK;
    uint64_t key = apart ? track->id + 1 : 0;
    for (size_t i = 0; i < process->open_count; i++)
        if (process->open[i].track == key)
            return &process->open[i];
    if (!WS_RESERVE(process->open, process->open_capacity, process->open_count + 1))
        return NULL;
    process->open[process->open_count] = (open_epoch){.track = key, .joules = NAN};
    return &process->open[process->open_count++];
}

static bool add_durations(ws_histogram *into, const ws_span *span) {
    if (span->kind == WS_SPAN_CALL)
        return ws_histogram_add(into, ws_histogram_bucket((uint64_t)span->duration), 1);
    const ws_histogram *from = span->fold->durations;
    for (unsigned at = ws_histogram_next(from, 0); at < WS_HISTOGRAM_BUCKETS;
         at = ws_histogram_next(from, at + 1))
        if (!ws_histogram_add(into, at, ws_histogram_count(from, at)))
            return false;
    return true;
}

static bool add_span(ws_epochs *epochs, const ws_span *span) {
    const ws_process *owner = span->track->process;
    progress *process = &epochs->processes[owner->index];
    open_epoch *inside = open_epoch_for(process, span->track);
    if (!inside)
        return false;
    if (span->node == epochs->node) {
        inside->calls += span->calls;
        inside->duration += span->duration;
        inside->joules = add_known(inside->joules, span->joules);
        if (owner->rank == epochs->rank && !add_durations(&epochs->durations, span))
            return false;
    }
    if (span->node != epochs->epoch_node || span->calls == 0)
        return true;
    open_epoch whole = *inside;
    *inside = process->open[--process->open_count];
    return add_epoch(epochs, process, span, whole);
}

static bool on_begin(void *context, const ws_process *process, wattspan_error *error) {
    ws_epochs *epochs = context;
    return (WS_RESERVE(epochs->processes, epochs->process_capacity, process->index + 1) &&
            WS_RESERVE(epochs->attempts, epochs->attempt_capacity, process->attempt + 1)) ||
           ws_fail_memory(error);
}

static bool on_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    ws_epochs *epochs = context;
    for (const ws_span *span = spans; span < spans + count; span++) {
        bool wanted = (span->node == epochs->node || span->node == epochs->epoch_node) &&
                      (span->kind == WS_SPAN_CALL || span->kind == WS_SPAN_FOLD);
        if (wanted && !add_span(epochs, span))
            return ws_fail_memory(error);
    }
    return true;
}

ws_span_visitor ws_epochs_visitor(ws_epochs *epochs) {
    return (ws_span_visitor){.context = epochs, .begin = on_begin, .spans = on_spans};
}

static void transfer_attempt(ws_transfer *transfer, void *item) {
    ws_attempt_epochs *attempt = item;
    WS_TRANSFER_ARRAY(transfer, attempt->points, attempt->count, attempt->capacity, NULL);
}

static void transfer_progress(ws_transfer *transfer, void *item) {
    progress *process = item;
    WS_TRANSFER_ARRAY(transfer, process->open, process->open_count, process->open_capacity, NULL);
}

void ws_epochs_transfer(ws_transfer *transfer, void *epochs) {
    ws_epochs *own = epochs;
    WS_TRANSFER_ARRAY(transfer, own->attempts, own->attempt_capacity, own->attempt_capacity,
                      transfer_attempt);
    WS_TRANSFER_ARRAY(transfer, own->processes, own->process_capacity, own->process_capacity,
                      transfer_progress);
    ws_transfer_histogram(transfer, &own->durations);
    ws_curve_transfer(transfer, &own->joules);
}

void ws_epochs_free(ws_epochs *epochs) {
    ws_epochs_transfer(WS_FREEING, epochs);
    *epochs = (ws_epochs){0};
}
