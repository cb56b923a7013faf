#include "analysis/scalars.h"

#include "analysis/answer_cache.h"
#include "analysis/later_steps.h"
#include "analysis/system_points.h"
#include "analysis/work_points.h"
#include "reader/file_index.h"
#include "reader/resumed_steps.h"
#include "replay/span_stream.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

enum { UNSEEN = 0, UNWANTED = 1, FIRST_KEY = 2 };

/* What is known of one key's steps in other attempts. */
typedef struct key_steps {
    ws_later_steps later;
    uint32_t inheriting; /* an attempt whose points so far all have its inherited step; or 0 */
    ws_step_range given; /* around the points that were given of attempts before the last */
    bool any_given;
} key_steps;

/* What a file's ids, or the tree's nodes, come to: one of the enum, or FIRST_KEY plus a key. */
typedef struct key_map {
    uint32_t *keys;
    size_t capacity;
} key_map;

/* How far one process has been read. Zeroed is at its start. */
typedef struct read_position {
    uint64_t offset;
    ws_system_progress system;
    ws_span_stream *spans;
} read_position;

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
    key_steps *steps; /* by key */
    size_t step_capacity;
    bool scanning_ahead; /* the later attempts, before anything is delivered */
    bool first_round_over;
    bool outdated;
    const ws_process *process;
    ws_rewind rewind;
    key_map maps[5]; /* by the bit of the point's kind */
    ws_buffer name;
    read_position *processes; /* by index */
    size_t process_capacity;
} scalar_stream;

/* A point that only carries the step at which the last attempt ended does nothing over again. */
static bool has_own_step(const scalar_stream *stream, const ws_point *point) {
    return point->kind == WS_POINT_LOGGED || stream->rewind.went_back ||
           point->step != stream->process->inherited_step;
}

static bool note_later_point(const scalar_stream *stream, key_steps *steps, const ws_point *point) {
    const ws_process *process = stream->process;
    if (!has_own_step(stream, point)) {
        steps->inheriting = process->attempt;
        return true;
    }
    /* With no scalar to move the counter, steps that differ were all given by the user. */
    bool was_own = steps->inheriting == process->attempt && !ws_logs_scalars(process);
    steps->inheriting = 0;
    int64_t inherited = process->inherited_step;
    return (!was_own || ws_later_steps_add(&steps->later, inherited, process->attempt)) &&
           ws_later_steps_add(&steps->later, point->step, process->attempt);
}

/* Finds out when a live attempt comes to the steps of points that were given in an earlier round.
 */
static void note_given_point(scalar_stream *stream, key_steps *steps, const ws_point *point) {
    ws_step_range *given = &steps->given;
    if (stream->process->attempt + 1 < stream->run->attempt_count) {
        given->first = steps->any_given ? WS_MIN(given->first, point->step) : point->step;
        given->last = steps->any_given ? WS_MAX(given->last, point->step) : point->step;
        steps->any_given = true;
    } else if (stream->first_round_over && steps->any_given && has_own_step(stream, point)) {
        stream->outdated |= given->first <= point->step && point->step <= given->last;
    }
}

void ws_put_scalar_key(ws_buffer *key, const ws_process *process, ws_point_kind kind,
                       const char *name, const char *gauge) {
    bool of_system = kind == WS_POINT_POWER || kind == WS_POINT_GAUGE;
    key->size = 0;
    if (kind != WS_POINT_LOGGED)
        ws_buffer_printf(key, "%s/%s",
                         of_system ? process->header->system_prefix
                                   : process->header->timing_prefix,
                         kind == WS_POINT_POWER ? "power/" : "");
    ws_buffer_printf(key, "%s%s%s", name, gauge ? "/" : "", gauge ? gauge : "");
}

/* `id` stands for `name` throughout the process, and `point.wall` is still on its clock. */
static bool offer(scalar_stream *stream, size_t id, const char *name, const char *gauge,
                  ws_point point) {
    key_map *map = &stream->maps[__builtin_ctz(point.kind)];
    if (!WS_RESERVE(map->keys, map->capacity, id + 1))
        return ws_fail_memory(stream->error);
    if (map->keys[id] == UNSEEN) {
        ws_put_scalar_key(&stream->name, stream->process, point.kind, name, gauge);
        const char *key = ws_buffer_string(&stream->name);
        bool wanted = !stream->wanted || strcmp(key, stream->wanted) == 0;
        uint32_t number = wanted ? ws_names_add(&stream->keys, key) : 0;
        if (number == WS_NO_NAME || stream->name.failed ||
            !WS_RESERVE(stream->steps, stream->step_capacity, stream->keys.count))
            return ws_fail_memory(stream->error);
        map->keys[id] = wanted ? FIRST_KEY + number : UNWANTED;
    }
    if (map->keys[id] == UNWANTED)
        return true;
    point.key_id = map->keys[id] - FIRST_KEY;
    key_steps *steps = &stream->steps[point.key_id];
    point.step = ws_true_step(&stream->rewind, point.step, point.wall);
    if (stream->scanning_ahead)
        return !stream->process->is_rank || note_later_point(stream, steps, &point) ||
               ws_fail_memory(stream->error);
    if (stream->process->is_rank &&
        ws_later_steps_attempt(&steps->later, point.step) > stream->process->attempt)
        return true;
    note_given_point(stream, steps, &point);
    point.key = stream->keys.texts[point.key_id];
    point.wall = ws_wall_time(stream->process, WS_MIN(point.wall, WS_LONGEST_RUN));
    return stream->visit(stream->context, &point, stream->error);
}

static ws_named named(const ws_named *names, size_t capacity, uint64_t id) {
    return id < capacity && names[id].name ? names[id] : (ws_named){WS_LOST_NAME};
}

bool ws_logs_timer(const ws_process *process, uint64_t flags) {
    return process->rank == 0 || flags & WS_TIMER_ALL_RANKS;
}

bool ws_calls_are_points(const ws_process *process, size_t timer_id) {
    const ws_file *file = process->file;
    const ws_named *timer = timer_id < file->timer_capacity ? &file->timers[timer_id] : NULL;
    return timer && timer->name && !(timer->flags & WS_TIMER_ACCUMULATE) &&
           ws_logs_timer(process, timer->flags);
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
    return offer(stream, system->id, system->source, system->gauge, point);
}

static bool offer_record(scalar_stream *stream, const ws_record *record) {
    const ws_file *file = stream->process->file;
    if (record->kind == WS_RECORD_SCALAR && stream->kinds & WS_POINT_LOGGED) {
        const ws_scalar_record *scalar = &record->scalar;
        return offer(stream, scalar->key, named(file->keys, file->key_capacity, scalar->key).name,
                     NULL,
                     (ws_point){.kind = WS_POINT_LOGGED,
                                .step = scalar->step,
                                .wall = (int64_t)scalar->time,
                                .value = scalar->value,
                                .joules = NAN});
    }
    if (record->kind == WS_RECORD_SUM && stream->kinds & WS_POINT_SUM) {
        const ws_sum_record *sum = &record->sum;
        ws_named timer = named(file->timers, file->timer_capacity, sum->timer);
        return !ws_logs_timer(stream->process, timer.flags) ||
               offer(stream, sum->timer, timer.name, NULL,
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

static bool offer_records(scalar_stream *stream, read_position *read) {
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

/* By the process's own flags, which another attempt may have set otherwise. */
static void rule_out_nodes(const scalar_stream *stream, key_map *map) {
    const ws_file *file = stream->process->file;
    map->keys[WS_LOST_NODE] = UNWANTED;
    for (uint32_t place = 0; place < file->place_capacity; place++)
        if (!ws_calls_are_points(stream->process, file->places[place].timer))
            map->keys[ws_file_node(file, place)] = UNWANTED;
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
            !offer(stream, span->node, stream->run->tree.nodes[span->node].name, NULL,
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
        if (!ws_calls_are_points(stream->process, i))
            continue;
        ws_put_scalar_key(&stream->name, stream->process, WS_POINT_CALL, file->timers[i].name,
                          NULL);
        if (!stream->wanted || strcmp(ws_buffer_string(&stream->name), stream->wanted) == 0 ||
            stream->name.failed)
            return true;
    }
    return false;
}

static void forget(read_position *read) {
    ws_system_progress_free(&read->system);
    ws_span_stream_close(read->spans);
    *read = (read_position){0};
}

static bool offer_process(scalar_stream *stream, const ws_process *process) {
    stream->process = process;
    for (key_map *map = stream->maps; map < stream->maps + WS_COUNT(stream->maps); map++)
        if (map->keys)
            memset(map->keys, 0, map->capacity * sizeof *map->keys);
    read_position *read = &stream->processes[process->index];
    ws_stream_options options = {.rank = process->rank, .only = process, .follow = stream->follow};
    ws_span_visitor calls = {.context = stream, .spans = offer_calls};
    stream->rewind = ws_rewind_of(process);
    bool going = offer_records(stream, read);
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
        for (size_t i = 0; i < stream->step_capacity; i++)
            if (!ws_later_steps_settle(&stream->steps[i].later))
                return ws_fail_memory(error);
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
    for (size_t i = 0; i < stream->step_capacity; i++)
        free(stream->steps[i].later.ranges);
    for (size_t i = 0; i < WS_COUNT(stream->maps); i++)
        free(stream->maps[i].keys);
    free(stream->processes);
    free(stream->steps);
    ws_names_free(&stream->keys);
    ws_buffer_free(&stream->name);
    free(stream);
}

bool ws_visit_scalars(const ws_run *run, int64_t rank, const char *key, unsigned kinds,
                      ws_point_visitor *visit, void *context, wattspan_error *error) {
    ws_scalar_stream *stream = ws_scalar_stream_open(run, rank, key, kinds, false, error);
    bool ok = stream && ws_scalar_stream_advance(stream, visit, context, error);
    ws_scalar_stream_close(stream);
    return ok && (!(kinds & WS_POINT_WORK) ||
                  ws_visit_work_points(run, rank, key, visit, context, error));
}

static bool keep_last(void *context, const ws_point *point, wattspan_error *error) {
    (void)error;
    *(ws_last_scalar *)context = (ws_last_scalar){true, point->value};
    return true;
}

bool ws_find_last_scalar(const ws_run *run, int64_t rank, const char *key, unsigned kinds,
                         ws_last_scalar *last, wattspan_error *error) {
    ws_question question = WS_QUESTION(ws_last_scalar, NULL, key, rank, kinds);
    *last = (ws_last_scalar){.value = NAN};
    if (ws_answer_load(run, question, last))
        return true;
    if (!ws_visit_scalars(run, rank, key, kinds, keep_last, last, error))
        return false;
    ws_answer_save(run, question, last);
    return true;
}
