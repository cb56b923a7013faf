#include "analysis/scalars.h"

#include "analysis/file.h"
#include "analysis/walk.h"
#include "support/clock.h"

#include <math.h>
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
} later_steps;

/* What a file's ids, or the tree's nodes, come to: one of the enum, or FIRST_KEY plus a key. */
typedef struct key_map {
    uint32_t *keys;
    size_t capacity;
} key_map;

/* How far one process has been read. Zeroed is at its start. */
typedef struct progress {
    uint64_t offset;
    ws_sample_record *samples; /* each channel's last; its `channel` is 0 until there is one */
    size_t sample_capacity;
    ws_walk *spans;
} progress;

typedef struct ws_scalar_walk {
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
    bool surveying; /* the later attempts, before anything is delivered */
    const ws_process *process;
    key_map maps[4]; /* by the bit of the point's kind */
    ws_buffer name;
    progress *processes; /* by index */
    size_t process_capacity;
} scalar_walk;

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

static bool is_replaced(const scalar_walk *walk, const later_steps *later, int64_t step) {
    for (step_range sought = {step, step, walk->process->attempt + 1};
         later->count && sought.attempt < walk->run->attempt_count; sought.attempt++) {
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

static void name_key(scalar_walk *walk, ws_point_kind kind, const char *name) {
    const ws_process_record *header = walk->process->header;
    ws_buffer_truncate(&walk->name, 0);
    if (kind == WS_POINT_POWER)
        ws_buffer_printf(&walk->name, "%s/power/", header->system_prefix);
    else if (kind != WS_POINT_LOGGED)
        ws_buffer_printf(&walk->name, "%s/", header->timing_prefix);
    ws_buffer_text(&walk->name, name);
}

/* `id` stands for `name` throughout the process, and `point.wall` is still on its clock. */
static bool offer(scalar_walk *walk, size_t id, const char *name, ws_point point) {
    key_map *map = &walk->maps[__builtin_ctz(point.kind)];
    if (!WS_RESERVE(map->keys, map->capacity, id + 1))
        return ws_fail_memory(walk->error);
    if (map->keys[id] == UNSEEN) {
        name_key(walk, point.kind, name);
        const char *key = ws_buffer_string(&walk->name);
        bool wanted = !walk->wanted || strcmp(key, walk->wanted) == 0;
        uint32_t number = wanted ? ws_names_add(&walk->keys, key) : 0;
        if (number == WS_NO_NAME || walk->name.failed ||
            !WS_RESERVE(walk->later, walk->later_capacity, walk->keys.count))
            return ws_fail_memory(walk->error);
        map->keys[id] = wanted ? FIRST_KEY + number : UNWANTED;
    }
    if (map->keys[id] == UNWANTED)
        return true;
    point.key_id = map->keys[id] - FIRST_KEY;
    later_steps *later = &walk->later[point.key_id];
    if (walk->surveying)
        return !walk->process->is_rank ||
               note_step(later, (step_range){point.step, point.step, walk->process->attempt}) ||
               ws_fail_memory(walk->error);
    if (walk->process->is_rank && is_replaced(walk, later, point.step))
        return true;
    point.key = walk->keys.texts[point.key_id];
    point.wall = ws_wall_time(walk->process, WS_MIN(point.wall, WS_LONGEST_RUN));
    return walk->visit(walk->context, &point, walk->error);
}

static ws_named named(const ws_named *names, size_t capacity, uint64_t id) {
    return id < capacity && names[id].name ? names[id] : (ws_named){WS_LOST_NAME, 0};
}

static bool logs_timer(const scalar_walk *walk, uint64_t flags) {
    return walk->process->rank == 0 || flags & WS_TIMER_ALL_RANKS;
}

static bool offer_power(scalar_walk *walk, const ws_sample_record *sample,
                        ws_sample_record *before) {
    const ws_channel_record *channel = ws_file_channel(walk->process->file, sample->channel);
    ws_sample_record last = *before;
    *before = *sample;
    before->channel = 1;
    int64_t missed = sample->missed > last.missed ? (int64_t)(sample->missed - last.missed) : 0;
    int64_t known = (int64_t)sample->time - (int64_t)last.time - missed;
    if (!channel || !last.channel || known <= 0 || sample->microjoules < last.microjoules)
        return true;
    double watts = (double)(sample->microjoules - last.microjoules) * 1e3 / (double)known;
    return offer(walk, sample->channel, channel->name,
                 (ws_point){.kind = WS_POINT_POWER,
                            .step = sample->step,
                            .wall = (int64_t)sample->time,
                            .value = watts,
                            .joules = NAN});
}

static bool offer_record(scalar_walk *walk, const ws_record *record, ws_sample_record *samples) {
    const ws_file *file = walk->process->file;
    if (record->kind == WS_RECORD_SCALAR && walk->kinds & WS_POINT_LOGGED) {
        const ws_scalar_record *scalar = &record->scalar;
        return offer(walk, scalar->key, named(file->keys, file->key_capacity, scalar->key).name,
                     (ws_point){.kind = WS_POINT_LOGGED,
                                .step = scalar->step,
                                .wall = (int64_t)scalar->time,
                                .value = scalar->value,
                                .joules = NAN});
    }
    if (record->kind == WS_RECORD_SUM && walk->kinds & WS_POINT_SUM) {
        const ws_sum_record *sum = &record->sum;
        ws_named timer = named(file->timers, file->timer_capacity, sum->timer);
        return !logs_timer(walk, timer.flags) ||
               offer(walk, sum->timer, timer.name,
                     (ws_point){.kind = WS_POINT_SUM,
                                .step = sum->step,
                                .wall = (int64_t)sum->time,
                                .value = ws_seconds((int64_t)sum->total),
                                .calls = sum->calls,
                                .joules = NAN});
    }
    return record->kind != WS_RECORD_SAMPLE || record->sample.channel >= file->channel_capacity ||
           offer_power(walk, &record->sample, &samples[record->sample.channel]);
}

static bool is_under(const char *key, const char *prefix) {
    size_t length = strlen(prefix);
    return !key || (strncmp(key, prefix, length) == 0 && key[length] == '/');
}

static bool offer_records(scalar_walk *walk, progress *read) {
    const ws_file *file = walk->process->file;
    bool power = walk->kinds & WS_POINT_POWER &&
                 is_under(walk->wanted, walk->process->header->system_prefix);
    unsigned wanted = WS_FRAME_BIT(WS_FRAME_POINTS) | (power ? WS_FRAME_BIT(WS_FRAME_ENERGY) : 0);
    ws_frame_file frames;
    if (!ws_file_open_frames(file, &frames, walk->error))
        return false;
    frames.read_ahead = WS_SKIMMING_READ;
    frames.offset = read->offset;
    read->offset = frames.size;
    bool going = WS_RESERVE(read->samples, read->sample_capacity, file->channel_capacity) ||
                 ws_fail_memory(walk->error);
    ws_frame frame;
    ws_record record;
    while (going && ws_frame_file_next(&frames, wanted, &frame))
        while (going && ws_record_next(&frame.payload, &record) == WS_DECODED)
            going = offer_record(walk, &record, read->samples);
    return ws_file_close_frames(file, &frames, going ? walk->error : NULL) && going;
}

static bool has_points_in_spans(const scalar_walk *walk, const ws_named *timer) {
    return timer->name && !(timer->flags & WS_TIMER_ACCUMULATE) && logs_timer(walk, timer->flags);
}

/* By the process's own flags, which another attempt may have set otherwise. */
static void rule_out_nodes(const scalar_walk *walk, key_map *map) {
    const ws_file *file = walk->process->file;
    map->keys[WS_LOST_NODE] = UNWANTED;
    for (uint32_t place = 0; place < file->place_capacity; place++) {
        uint32_t timer = file->places[place].timer;
        if (timer >= file->timer_capacity || !has_points_in_spans(walk, &file->timers[timer]))
            map->keys[ws_file_node(file, place)] = UNWANTED;
    }
}

static bool offer_calls(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    scalar_walk *walk = context;
    key_map *map = &walk->maps[__builtin_ctz(WS_POINT_CALL)];
    if (!WS_RESERVE(map->keys, map->capacity, walk->run->tree.count))
        return ws_fail_memory(error);
    if (map->keys[WS_LOST_NODE] == UNSEEN)
        rule_out_nodes(walk, map);
    for (const ws_span *span = spans; span < spans + count; span++) {
        if (span->kind == WS_SPAN_CALL && map->keys[span->node] != UNWANTED &&
            !offer(walk, span->node, walk->run->tree.nodes[span->node].name,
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

static bool needs_spans(scalar_walk *walk) {
    const ws_file *file = walk->process->file;
    for (size_t i = 0; walk->kinds & WS_POINT_CALL && i < file->timer_capacity; i++) {
        if (!has_points_in_spans(walk, &file->timers[i]))
            continue;
        name_key(walk, WS_POINT_CALL, file->timers[i].name);
        if (!walk->wanted || strcmp(ws_buffer_string(&walk->name), walk->wanted) == 0)
            return true;
    }
    return false;
}

static void forget(progress *read) {
    free(read->samples);
    ws_walk_close(read->spans);
    *read = (progress){0};
}

static bool offer_process(scalar_walk *walk, const ws_process *process) {
    walk->process = process;
    for (key_map *map = walk->maps; map < walk->maps + WS_COUNT(walk->maps); map++)
        if (map->keys)
            memset(map->keys, 0, map->capacity * sizeof *map->keys);
    progress *read = &walk->processes[process->index];
    ws_walk_options options = {.rank = process->rank, .only = process, .follow = walk->follow};
    ws_subscriber calls = {.context = walk, .spans = offer_calls};
    bool going = offer_records(walk, read);
    if (going && needs_spans(walk))
        going = (read->spans || (read->spans = ws_walk_open(walk->run, options, walk->error))) &&
                ws_walk_advance(read->spans, &calls, 1, walk->error);
    if (walk->surveying || !walk->follow)
        forget(read);
    return going;
}

static bool offer_attempts(scalar_walk *walk, uint32_t first) {
    for (size_t i = 0; i < walk->run->process_count; i++) {
        const ws_process *process = walk->run->processes[i];
        if (process->rank == walk->rank && process->attempt >= first &&
            !offer_process(walk, process))
            return false;
    }
    return true;
}

ws_scalar_walk *ws_scalar_walk_open(const ws_run *run, int64_t rank, const char *key,
                                    unsigned kinds, bool follow, wattspan_error *error) {
    scalar_walk *walk = malloc(sizeof *walk);
    if (walk)
        *walk = (scalar_walk){run, rank, key, kinds, follow, .surveying = true};
    else
        (void)ws_fail_memory(error);
    return walk;
}

bool ws_scalar_walk_advance(ws_scalar_walk *walk, ws_point_visitor *visit, void *context,
                            wattspan_error *error) {
    walk->visit = visit;
    walk->context = context;
    walk->error = error;
    if (!WS_RESERVE(walk->processes, walk->process_capacity, walk->run->process_count))
        return ws_fail_memory(error);
    if (walk->surveying) {
        if (!offer_attempts(walk, 1))
            return false;
        for (size_t i = 0; i < walk->later_capacity; i++)
            put_in_order(&walk->later[i]);
        walk->surveying = false;
    }
    return offer_attempts(walk, 0);
}

void ws_scalar_walk_close(ws_scalar_walk *walk) {
    if (!walk)
        return;
    for (size_t i = 0; i < walk->process_capacity; i++)
        forget(&walk->processes[i]);
    for (size_t i = 0; i < walk->later_capacity; i++)
        free(walk->later[i].ranges);
    for (size_t i = 0; i < WS_COUNT(walk->maps); i++)
        free(walk->maps[i].keys);
    free(walk->processes);
    free(walk->later);
    ws_names_free(&walk->keys);
    ws_buffer_free(&walk->name);
    free(walk);
}

bool ws_walk_scalars(const ws_run *run, int64_t rank, const char *key, unsigned kinds,
                     ws_point_visitor *visit, void *context, wattspan_error *error) {
    ws_scalar_walk *walk = ws_scalar_walk_open(run, rank, key, kinds, false, error);
    bool walked = walk && ws_scalar_walk_advance(walk, visit, context, error);
    ws_scalar_walk_close(walk);
    return walked;
}
