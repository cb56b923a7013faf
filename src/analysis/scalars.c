#include "analysis/scalars.h"

#include "analysis/system_points.h"
#include "format/limits.h"
#include "reader/file_index.h"
#include "reader/resumed_steps.h"
#include "replay/span_stream.h"
#include "support/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { UNSEEN = 0, UNWANTED = 1, FIRST_KEY = 2 };

/* Steps at which a later attempt has points. */
typedef struct step_range {
    int64_t first;
    int64_t last;
    uint32_t attempt;
} step_range;

typedef struct later_steps {
    step_range *ranges;
    size_t count;
    size_t capacity;
    uint32_t inheriting; /* an attempt whose points so far all have its inherited step; or 0 */
    step_range given;    /* around the points that were given of attempts before the last */
    bool any_given;
} later_steps;

/* What a file's ids, or the tree's nodes, come to: one of the enum, or FIRST_KEY plus a key. */
typedef struct key_map {
    uint32_t *keys;
    size_t capacity;
} key_map;

/* How far one process has been read. Zeroed is at its start. */
typedef struct progress {
    uint64_t offset;
    ws_system_progress system;
    ws_span_stream *spans;
} progress;

typedef struct ws_scalar_stream {
    const ws_run *run;
    int64_t rank;
    const char *wanted;
    unsigned kinds;
    bool follow;
    ws_point_visitor *visit;
    void *context;
    wattspan_error *error;

    ws_names keys;
    later_steps *later; /* by key */
    size_t later_capacity;
    bool scanning_ahead; /* the later attempts, before anything is delivered */
    bool first_round_over;
    bool outdated;
    const ws_process *process;
    ws_rewind rewind;
    key_map maps[5]; /* by the bit of the point's kind */
    ws_buffer name;
    progress *processes; /* by index */
    size_t process_capacity;
} scalar_stream;

static int by_attempt_and_step(const void *left, const void *right) {
    const step_range *a = left;
    const step_range *b = right;
    if (a->attempt != b->attempt)
        return a->attempt < b->attempt ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static bool extend(step_range *range, step_range more) {
    if (range->attempt != more.attempt || more.first < range->first ||
        (more.first > range->last && more.first - 1 != range->last))
        return false;
    range->last = WS_MAX(range->last, more.last);
    return true;
}

static bool note_step(later_steps *later, step_range step) {
    if (later->count && extend(&later->ranges[later->count - 1], step))
        return true;
    if (!WS_RESERVE(later->ranges, later->capacity, later->count + 1))
        return false;
    later->ranges[later->count++] = step;
    return true;
}

static void put_in_order(later_steps *later) {
    if (later->count < 2)
        return;
    qsort(later->ranges, later->count, sizeof *later->ranges, by_attempt_and_step);
    size_t kept = 0;
    for (size_t i = 1; i < later->count; i++)
        if (!extend(&later->ranges[kept], later->ranges[i]))
            later->ranges[++kept] = later->ranges[i];
    later->count = kept + 1;
}

static bool is_replaced(const scalar_stream *stream, const later_steps *later, int64_t step) {
    for (step_range sought = {step, step, stream->process->attempt + 1};
         later->count && sought.attempt < stream->run->attempt_count; sought.attempt++) {
        size_t low = 0;
        for (size_t high = later->count; high - low > 1;) {
            size_t middle = (low + high) / 2;
            if (by_attempt_and_step(&later->ranges[middle], &sought) <= 0)
                low = middle;
            else
                high = middle;
        }
        const step_range *range = &later->ranges[low];
        if (range->attempt == sought.attempt && range->first <= step && step <= range->last)
            return true;
    }
    return false;
}

/* A point that only carries the step at which the last attempt ended does nothing over again. */
static bool has_own_step(const scalar_stream *stream, const ws_point *point) {
    return point->kind == WS_POINT_LOGGED || stream->rewind.went_back ||
           point->step != stream->process->inherited_step;
}

static bool note_later_point(const scalar_stream *stream, later_steps *later,
                             const ws_point *point) {
    const ws_process *process = stream->process;
    if (!has_own_step(stream, point)) {
        later->inheriting = process->attempt;
        return true;
    }
    /* With no scalar to move the counter, steps that differ were all given by the user. */
    bool was_own = later->inheriting == process->attempt && !ws_logs_scalars(process);
    later->inheriting = 0;
    int64_t inherited = process->inherited_step;
    return (!was_own || note_step(later, (step_range){inherited, inherited, process->attempt})) &&
           note_step(later, (step_range){point->step, point->step, process->attempt});
}

/* Finds out when a live attempt comes to the steps of points that were given in an earlier round.
 */
static void note_given_point(scalar_stream *stream, later_steps *later, const ws_point *point) {
    step_range *given = &later->given;
    if (stream->process->attempt + 1 < stream->run->attempt_count) {
        given->first = later->any_given ? WS_MIN(given->first, point->step) : point->step;
        given->last = later->any_given ? WS_MAX(given->last, point->step) : point->step;
        later->any_given = true;
    } else if (stream->first_round_over && later->any_given && has_own_step(stream, point)) {
        stream->outdated |= given->first <= point->step && point->step <= given->last;
    }
}

static void name_key(scalar_stream *stream, ws_point_kind kind, const char *name) {
    const ws_process_record *header = stream->process->header;
    ws_buffer_truncate(&stream->name, 0);
    if (kind == WS_POINT_POWER)
        ws_buffer_printf(&stream->name, "%s/power/", header->system_prefix);
    else if (kind == WS_POINT_GAUGE)
        ws_buffer_printf(&stream->name, "%s/", header->system_prefix);
    else if (kind != WS_POINT_LOGGED)
        ws_buffer_printf(&stream->name, "%s/", header->timing_prefix);
    ws_buffer_text(&stream->name, name);
}

/* `id` stands for `name` throughout the process, and `point.wall` is still on its clock. */
static bool offer(scalar_stream *stream, size_t id, const char *name, ws_point point) {
    key_map *map = &stream->maps[__builtin_ctz(point.kind)];
    if (!WS_RESERVE(map->keys, map->capacity, id + 1))
        return ws_fail_memory(stream->error);
    if (map->keys[id] == UNSEEN) {
        name_key(stream, point.kind, name);
        const char *key = ws_buffer_string(&stream->name);
        bool wanted = !stream->wanted || strcmp(key, stream->wanted) == 0;
        uint32_t number = wanted ? ws_names_add(&stream->keys, key) : 0;
        if (number == WS_NO_NAME || stream->name.failed ||
            !WS_RESERVE(stream->later, stream->later_capacity, stream->keys.count))
            return ws_fail_memory(stream->error);
        map->keys[id] = wanted ? FIRST_KEY + number : UNWANTED;
    }
    if (map->keys[id] == UNWANTED)
        return true;
    point.key_id = map->keys[id] - FIRST_KEY;
    later_steps *later = &stream->later[point.key_id];
    point.step = ws_true_step(&stream->rewind, point.step, point.wall);
    if (stream->scanning_ahead)
        return !stream->process->is_rank || note_later_point(stream, later, &point) ||
               ws_fail_memory(stream->error);
    if (stream->process->is_rank && is_replaced(stream, later, point.step))
        return true;
    note_given_point(stream, later, &point);
    point.key = stream->keys.texts[point.key_id];
    point.wall = ws_wall_time(stream->process, WS_MIN(point.wall, WS_LONGEST_RUN));
    return stream->visit(stream->context, &point, stream->error);
}

static ws_named named(const ws_named *names, size_t capacity, uint64_t id) {
    return id < capacity && names[id].name ? names[id] : (ws_named){WS_LOST_NAME, 0};
}

static bool logs_timer(const scalar_stream *stream, uint64_t flags) {
    return stream->process->rank == 0 || flags & WS_TIMER_ALL_RANKS;
}

static bool offer_system_point(void *context, const ws_system_point *system) {
    scalar_stream *stream = context;
    ws_point point = {.kind = system->gauge ? WS_POINT_GAUGE : WS_POINT_POWER,
                      .step = system->step,
                      .wall = system->time,
                      .value = system->value,
                      .joules = NAN};
    if (!(stream->kinds & point.kind))
        return true;
    if (!system->gauge)
        return offer(stream, system->id, system->source, point);
    char name[WS_MAX_NAME_BYTES];
    snprintf(name, sizeof name, "%s/%s", system->source, system->gauge);
    return offer(stream, system->id, name, point);
}

static bool offer_record(scalar_stream *stream, const ws_record *record) {
    const ws_file *file = stream->process->file;
    if (record->kind == WS_RECORD_SCALAR && stream->kinds & WS_POINT_LOGGED) {
        const ws_scalar_record *scalar = &record->scalar;
        return offer(stream, scalar->key, named(file->keys, file->key_capacity, scalar->key).name,
                     (ws_point){.kind = WS_POINT_LOGGED,
                                .step = scalar->step,
                                .wall = (int64_t)scalar->time,
                                .value = scalar->value,
                                .joules = NAN});
    }
    if (record->kind == WS_RECORD_SUM && stream->kinds & WS_POINT_SUM) {
        const ws_sum_record *sum = &record->sum;
        ws_named timer = named(file->timers, file->timer_capacity, sum->timer);
        return !logs_timer(stream, timer.flags) ||
               offer(stream, sum->timer, timer.name,
                     (ws_point){.kind = WS_POINT_SUM,
                                .step = sum->step,
                                .wall = (int64_t)sum->time,
                                .value = ws_seconds((int64_t)sum->total),
                                .calls = sum->calls,
                                .joules = NAN});
    }
    return true;
}

static bool is_under(const char *key, const char *prefix) {
    size_t length = strlen(prefix);
    return !key || (strncmp(key, prefix, length) == 0 && key[length] == '/');
}

static bool offer_records(scalar_stream *stream, progress *read) {
    const ws_file *file = stream->process->file;
    ws_frame_file frames;
    if (!ws_file_open_frames(file, &frames, stream->error))
        return false;
    frames.read_ahead = WS_SKIMMING_READ;
    frames.offset = read->offset;
    read->offset = frames.size;
    bool going = true;
    ws_frame frame;
    ws_record record;
    while (going && ws_frame_file_next(&frames, WS_FRAME_BIT(WS_FRAME_POINTS), &frame))
        while (going && ws_record_next(&frame.payload, &record) == WS_DECODED)
            going = offer_record(stream, &record);
    return ws_file_close_frames(file, &frames, going ? stream->error : NULL) && going;
}

static bool has_points_in_spans(const scalar_stream *stream, const ws_named *timer) {
    return timer->name && !(timer->flags & WS_TIMER_ACCUMULATE) && logs_timer(stream, timer->flags);
}

/* By the process's own flags, which another attempt may have set otherwise. */
static void rule_out_nodes(const scalar_stream *stream, key_map *map) {
    const ws_file *file = stream->process->file;
    map->keys[WS_LOST_NODE] = UNWANTED;
    for (uint32_t place = 0; place < file->place_capacity; place++) {
        uint32_t timer = file->places[place].timer;
        if (timer >= file->timer_capacity || !has_points_in_spans(stream, &file->timers[timer]))
            map->keys[ws_file_node(file, place)] = UNWANTED;
    }
}

static bool offer_calls(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    scalar_stream *stream = context;
    key_map *map = &stream->maps[__builtin_ctz(WS_POINT_CALL)];
    if (!WS_RESERVE(map->keys, map->capacity, stream->run->tree.count))
        return ws_fail_memory(error);
    if (map->keys[WS_LOST_NODE] == UNSEEN)
        rule_out_nodes(stream, map);
    for (const ws_span *span = spans; span < spans + count; span++) {
        if (span->kind == WS_SPAN_CALL && map->keys[span->node] != UNWANTED &&
            !offer(stream, span->node, stream->run->tree.nodes[span->node].name,
                   (ws_point){.kind = WS_POINT_CALL,
                              .step = span->step,
                              .wall = span->start,
                              .value = ws_seconds(span->duration),
                              .calls = 1,
                              .joules = span->joules}))
            return false;
    }
    return true;
}

static bool needs_spans(scalar_stream *stream) {
    const ws_file *file = stream->process->file;
    for (size_t i = 0; stream->kinds & WS_POINT_CALL && i < file->timer_capacity; i++) {
        if (!has_points_in_spans(stream, &file->timers[i]))
            continue;
        name_key(stream, WS_POINT_CALL, file->timers[i].name);
        if (!stream->wanted || strcmp(ws_buffer_string(&stream->name), stream->wanted) == 0)
            return true;
    }
    return false;
}

static void forget(progress *read) {
    ws_system_progress_free(&read->system);
    ws_span_stream_close(read->spans);
    *read = (progress){0};
}

static bool offer_process(scalar_stream *stream, const ws_process *process) {
    stream->process = process;
    for (key_map *map = stream->maps; map < stream->maps + WS_COUNT(stream->maps); map++)
        if (map->keys)
            memset(map->keys, 0, map->capacity * sizeof *map->keys);
    progress *read = &stream->processes[process->index];
    ws_stream_options options = {.rank = process->rank, .only = process, .follow = stream->follow};
    ws_span_visitor calls = {.context = stream, .spans = offer_calls};
    bool going =
        ws_find_rewind(process, &stream->rewind, stream->error) && offer_records(stream, read);
    if (going && stream->kinds & (WS_POINT_POWER | WS_POINT_GAUGE) &&
        is_under(stream->wanted, process->header->system_prefix))
        going = ws_visit_system_points(&read->system, process, offer_system_point, stream,
                                       stream->error);
    if (going && needs_spans(stream))
        going = (read->spans ||
                 (read->spans = ws_span_stream_open(stream->run, options, stream->error))) &&
                ws_span_stream_advance(read->spans, &calls, 1, stream->error);
    if (stream->scanning_ahead || !stream->follow)
        forget(read);
    return going;
}

static bool offer_attempts(scalar_stream *stream, uint32_t first) {
    for (size_t i = 0; i < stream->run->process_count; i++) {
        const ws_process *process = stream->run->processes[i];
        if (process->rank == stream->rank && process->attempt >= first &&
            !offer_process(stream, process))
            return false;
    }
    return true;
}

ws_scalar_stream *ws_scalar_stream_open(const ws_run *run, int64_t rank, const char *key,
                                        unsigned kinds, bool follow, wattspan_error *error) {
    scalar_stream *stream = malloc(sizeof *stream);
    if (stream)
        *stream = (scalar_stream){run, rank, key, kinds, follow, .scanning_ahead = true};
    else
        (void)ws_fail_memory(error);
    return stream;
}

bool ws_scalar_stream_advance(ws_scalar_stream *stream, ws_point_visitor *visit, void *context,
                              wattspan_error *error) {
    stream->visit = visit;
    stream->context = context;
    stream->error = error;
    if (!WS_RESERVE(stream->processes, stream->process_capacity, stream->run->process_count))
        return ws_fail_memory(error);
    if (stream->scanning_ahead) {
        if (!offer_attempts(stream, 1))
            return false;
        for (size_t i = 0; i < stream->later_capacity; i++)
            put_in_order(&stream->later[i]);
        stream->scanning_ahead = false;
    }
    bool ok = offer_attempts(stream, 0);
    stream->first_round_over = true;
    return ok;
}

bool ws_scalar_stream_outdated(const ws_scalar_stream *stream) { return stream->outdated; }

void ws_scalar_stream_close(ws_scalar_stream *stream) {
    if (!stream)
        return;
    for (size_t i = 0; i < stream->process_capacity; i++)
        forget(&stream->processes[i]);
    for (size_t i = 0; i < stream->later_capacity; i++)
        free(stream->later[i].ranges);
    for (size_t i = 0; i < WS_COUNT(stream->maps); i++)
        free(stream->maps[i].keys);
    free(stream->processes);
    free(stream->later);
    ws_names_free(&stream->keys);
    ws_buffer_free(&stream->name);
    free(stream);
}

bool ws_visit_scalars(const ws_run *run, int64_t rank, const char *key, unsigned kinds,
                      ws_point_visitor *visit, void *context, wattspan_error *error) {
    ws_scalar_stream *stream = ws_scalar_stream_open(run, rank, key, kinds, false, error);
    bool walked = stream && ws_scalar_stream_advance(stream, visit, context, error);
    ws_scalar_stream_close(stream);
    return walked;
}
