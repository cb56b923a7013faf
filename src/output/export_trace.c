#include "analysis/work_points.h"
#include "energy/power_series.h"
#include "output/decimal.h"
#include "output/export.h"
#include "output/json.h"
#include "output/report_work.h"
#include "output/span_rows.h"
#include "output/trace_lanes.h"
#include "replay/span_stream.h"
#include "support/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Other tracks share slots by their ids, so that a million short tasks need no more memory. A track
 * that loses its slot goes on in new lanes. */
enum { MAIN_SLOT, FOLD_SLOT, SHARED_SLOTS = 4096, SLOTS = SHARED_SLOTS + 2 };

typedef struct slot {
    uint64_t track_id;
    ws_trace_lanes lanes;
} slot;

typedef struct trace {
    const ws_run *run;
    ws_staged_file *file;
    ws_buffer *out;
    int64_t origin;  /* the Unix time of the trace's 0 */
    ws_names labels; /* of the trace's processes; a process's id is its number + 1 */
    int64_t last_thread_id;
    ws_buffer text;
    ws_buffer event;
    ws_work work;           /* of the ranks in the trace */
    ws_unit_totals amounts; /* of the span in hand */

    /* Of the process being walked. */
    int64_t process_id;
    int64_t offset;
    double drift; /* of the wall clock, per nanosecond of the process's */
    slot slots[SLOTS];
} trace;

static void begin_event(ws_buffer *out, const char *phase, const char *name, int64_t process_id) {
    bool opens_the_list = out->size && out->data[out->size - 1] == '[';
    ws_buffer_text(out, opens_the_list ? "\n{\"ph\":\"" : ",\n{\"ph\":\"");
    ws_buffer_text(out, phase);
    ws_buffer_text(out, "\",\"name\":");
    ws_json_string(&(ws_json){.out = out}, NULL, name);
    ws_buffer_text(out, ",\"pid\":");
    ws_put_integer(out, process_id);
}

static void put_field(ws_buffer *out, const char *key, int64_t value, unsigned decimals) {
    ws_buffer_text(out, key);
    ws_put_decimal(out, value, decimals);
}

static void put_name_event(trace *t, const char *kind, int64_t thread_id, const char *name) {
    begin_event(t->out, "M", kind, t->process_id);
    put_field(t->out, ",\"tid\":", thread_id, 0);
    ws_buffer_text(t->out, ",\"args\":{");
    ws_json_string(&(ws_json){.out = t->out}, "name", name);
    ws_buffer_text(t->out, "}}");
}

/* Processes and threads */

/* A rank is one process of the trace over all its attempts. 0 if out of memory. */
static int64_t process_id_of(trace *t, const ws_process *process) {
    ws_buffer *label = &t->text;
    label->size = 0;
    if (process->rank < 0)
        ws_buffer_text(label, "wattspan run");
    else
        ws_buffer_printf(label, "rank %" PRId64, process->rank);
    if (*process->header->job)
        ws_buffer_printf(label, " of %s", process->header->job);
    uint32_t number = ws_names_add(&t->labels, ws_buffer_string(label));
    return number == WS_NO_NAME ? 0 : (int64_t)number + 1;
}

/* One straight line from the process's clock to the trace's keeps spans nested. It follows the slow
 * drift that would part the ranks of a long run, but not a wall clock that was set. */
static void align_clock(trace *t, const ws_process *process) {
    int64_t start = ws_wall_time(process, 0);
    double drift = (double)(ws_wall_time(process, process->end) - start - process->end);
    bool slow = fabs(drift) > (double)WS_MILLISECOND && fabs(drift) < 2e-4 * (double)process->end;
    t->offset = start - t->origin;
    t->drift = slow ? drift / (double)process->end : 0;
}

static int64_t trace_time(const trace *t, int64_t time) {
    return t->offset + time + (int64_t)(t->drift * (double)time);
}

static bool begin_process(void *context, const ws_process *process, wattspan_error *error) {
    trace *t = context;
    size_t known = t->labels.count;
    t->process_id = process_id_of(t, process);
    if (!t->process_id)
        return ws_fail_memory(error);
    if (t->labels.count > known)
        put_name_event(t, "process_name", t->process_id, t->labels.texts[known]);
    align_clock(t, process);
    return true;
}

static void finish_slots(trace *t) {
    for (size_t i = 0; i < SLOTS; i++)
        ws_trace_lanes_finish(&t->slots[i].lanes, t->out);
}

static bool end_process(void *context, const ws_process *process, wattspan_error *error) {
    (void)process;
    trace *t = context;
    finish_slots(t);
    return ws_staged_write(t->file, error);
}

static bool is_folded(const ws_span *span) {
    return span->kind == WS_SPAN_FOLD || span->kind == WS_SPAN_TALLY;
}

static void name_lane(trace *t, const ws_span *span, ws_trace_lane *lane, size_t number) {
    static const char *const kinds[] = {"main thread", "thread", "task", "GPU stream"};
    const ws_track *track = span->track;
    ws_buffer *name = &t->text;
    name->size = 0;
    ws_buffer_text(name, is_folded(span) ? "folded calls" : kinds[track->kind]);
    if (!is_folded(span) && track->kind != WS_TRACK_MAIN)
        ws_buffer_printf(name, " #%" PRIu64, track->id);
    if (!is_folded(span) && number > 0)
        ws_buffer_text(name, ", overlapping");
    if (t->run->attempt_count > 1)
        ws_buffer_printf(name, " (attempt %" PRIu32 ")", track->process->attempt);
    lane->thread_id = ++t->last_thread_id;
    put_name_event(t, "thread_name", lane->thread_id, ws_buffer_string(name));
}

static ws_trace_lanes *lanes_for(trace *t, const ws_span *span) {
    if (is_folded(span))
        return &t->slots[FOLD_SLOT].lanes;
    uint64_t id = span->track->id;
    bool is_main = span->track->kind == WS_TRACK_MAIN;
    slot *place = &t->slots[is_main ? MAIN_SLOT : SLOTS - 1 - id % SHARED_SLOTS];
    if (place->track_id != id)
        ws_trace_lanes_finish(&place->lanes, t->out);
    place->track_id = id;
    return &place->lanes;
}

/* Spans */

static const char *slice_name(trace *t, const ws_span *span) {
    const char *name = t->run->tree.nodes[span->node].name;
    if (span->kind != WS_SPAN_OPEN)
        return name;
    t->text.size = 0;
    ws_buffer_printf(&t->text, "%s (open)", name);
    return ws_buffer_string(&t->text);
}

static void put_arguments(trace *t, ws_buffer *out, const ws_span *span) {
    put_field(out, ",\"args\":{\"step\":", span->step, 0);
    if (is_folded(span))
        put_field(out, ",\"calls\":", (int64_t)span->calls, 0);
    if (isfinite(span->joules)) {
        ws_buffer_text(out, ",\"joules\":");
        ws_put_rounded(out, span->joules);
    }
    if (ws_span_metadata(span)) /* as text, since nothing has checked that it is JSON */
        ws_json_string(&(ws_json){.out = out, .after_value = true}, "metadata", span->metadata);
    bool counted = span->work && span->work->capacity > 0; /* metadata alone leaves it empty */
    if (counted || (span->kind == WS_SPAN_TALLY && t->work.count)) {
        out->failed |= !ws_span_work(span, &t->work, &t->amounts);
        ws_json_unit_totals(&(ws_json){.out = out, .after_value = true}, "work", &t->work,
                            &t->amounts);
    }
    ws_buffer_text(out, "}}");
}

static bool put_span(trace *t, const ws_span *span) {
    ws_slice slice = {trace_time(t, span->start), trace_time(t, span->start + span->duration),
                      is_folded(span) ? 0 : span->parent_id, is_folded(span)};
    ws_trace_lanes *lanes = lanes_for(t, span);
    ws_trace_lane *lane = ws_trace_lanes_choose(lanes, slice);
    if (!lane)
        return false;
    if (!lane->thread_id)
        name_lane(t, span, lane, (size_t)(lane - lanes->items));

    /* Open spans come last, outermost first, and end together: they nest as they are. */
    ws_buffer *event = span->kind == WS_SPAN_OPEN ? t->out : &t->event;
    t->event.size = 0;
    begin_event(event, "X", slice_name(t, span), t->process_id);
    put_field(event, ",\"tid\":", lane->thread_id, 0);
    put_field(event, ",\"ts\":", slice.start, 3);
    put_field(event, ",\"dur\":", slice.end - slice.start, 3);
    put_arguments(t, event, span);
    if (span->kind != WS_SPAN_OPEN)
        ws_trace_lane_add(lane, slice, event, t->out);
    return !t->text.failed;
}

static bool put_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    trace *t = context;
    for (size_t i = 0; i < count; i++) {
        if (is_folded(&spans[i]) && spans[i].calls == 0)
            continue;
        if (!put_span(t, &spans[i]))
            return ws_fail_memory(error);
        if (!ws_staged_write(t->file, error))
            return false;
    }
    return true;
}

/* Power */

typedef struct counter {
    trace *trace;
    const char *name;
    int64_t end; /* of the last reading; -1 before the first */
    double watts;
} counter;

static void put_level(const counter *c, int64_t time) {
    ws_buffer *out = c->trace->out;
    begin_event(out, "C", c->name, c->trace->process_id);
    put_field(out, ",\"ts\":", time, 3);
    ws_buffer_text(out, ",\"args\":{\"watts\":");
    ws_put_rounded(out, c->watts);
    ws_buffer_text(out, "}}");
}

/* A counter cannot say "unknown", and 0 W would be false. It keeps its level, under a mark. */
static void put_gap(const counter *c) {
    ws_buffer *out = c->trace->out;
    put_level(c, c->end);
    begin_event(out, "i", "no power readings", c->trace->process_id);
    put_field(out, ",\"s\":\"p\",\"ts\":", c->end, 3);
    ws_buffer_text(out, ",\"args\":{");
    ws_json_string(&(ws_json){.out = out}, "channel", c->name);
    ws_buffer_text(out, "}}");
}

static bool put_reading(void *context, const ws_power_interval *reading, wattspan_error *error) {
    counter *c = context;
    const trace *t = c->trace;
    int64_t start = WS_MAX(reading->start_wall - t->origin, 0);
    int64_t end = WS_MIN(reading->start_wall + reading->duration, t->run->end_wall) - t->origin;
    if (end <= start || !isfinite(reading->watts))
        return true;
    if (c->end >= 0 && start > c->end + WS_MILLISECOND)
        put_gap(c);
    c->end = end;
    c->watts = reading->watts;
    put_level(c, start);
    return ws_staged_write(t->file, error);
}

/* A channel is shown with the lowest rank of its host. NULL if the host has none of those wanted.
 */
static const ws_process *process_for(const ws_run *run, const ws_channel *channel, int64_t rank) {
    const ws_process *found = NULL;
    for (size_t i = 0; i < run->process_count && !(found && found->is_rank); i++) {
        const ws_process *process = run->processes[i];
        if (ws_process_in(process, rank) && (!found || process->is_rank) &&
            (!*channel->host || strcmp(channel->host, process->header->host) == 0))
            found = process;
    }
    return found;
}

/* A viewer takes counters of one name for one. */
static void put_channel_name(ws_buffer *out, const ws_run *run, const ws_channel *channel) {
    size_t namesakes = 0;
    for (const ws_channel *other = run->channels; other < channel; other++)
        namesakes += strcmp(other->record->name, channel->record->name) == 0 &&
                     strcmp(other->host, channel->host) == 0;
    ws_buffer_text(out, channel->record->name);
    if (namesakes)
        ws_buffer_printf(out, " #%zu", namesakes + 1);
    if (channel->source == WS_ESTIMATED)
        ws_buffer_text(out, " (estimated)");
    if (!channel->counted)
        ws_buffer_text(out, " (not counted)");
}

static bool put_channel(trace *t, size_t index, int64_t rank, wattspan_error *error) {
    const ws_run *run = t->run;
    const ws_process *process = process_for(run, &run->channels[index], rank);
    if (!process)
        return true;
    if (!begin_process(t, process, error))
        return false;
    t->text.size = 0;
    put_channel_name(&t->text, run, &run->channels[index]);
    counter c = {.trace = t, .name = ws_buffer_string(&t->text), .end = -1};
    if (!ws_visit_power(run, index, t->origin, run->end_wall, put_reading, &c, error))
        return false;
    if (c.end >= 0)
        put_level(&c, c.end);
    return !t->text.failed || ws_fail_memory(error);
}

/* Work */

static bool put_total(void *context, const ws_point *point, wattspan_error *error) {
    trace *t = context;
    begin_event(t->out, "C", point->key + strlen(t->run->header.system_prefix) + 1, t->process_id);
    put_field(t->out, ",\"ts\":", WS_MAX(point->wall - t->origin, 0), 3);
    ws_buffer_text(t->out, ",\"args\":{");
    ws_json_amount(&(ws_json){.out = t->out}, "total", point->value);
    ws_buffer_text(t->out, "}}");
    return ws_staged_write(t->file, error);
}

static bool put_totals(trace *t, int64_t rank, wattspan_error *error) {
    int64_t done = -1;
    for (size_t i = 0; t->work.count && i < t->run->process_count; i++) {
        const ws_process *process = t->run->processes[i];
        if (process->rank <= done || !ws_process_in(process, rank))
            continue;
        done = process->rank;
        if (!begin_process(t, process, error) ||
            !ws_visit_work_points(t->run, done, NULL, put_total, t, error))
            return false;
    }
    return true;
}

/* The file */

static void put_head(const trace *t) {
    ws_json json = {.out = t->out};
    ws_json_object(&json, NULL);
    ws_json_string(&json, "displayTimeUnit", "ms");
    ws_json_object(&json, "otherData");
    ws_json_string(&json, "run_id", t->run->header.run_id);
    ws_json_number(&json, "start", ws_seconds(t->origin));
    ws_json_object_end(&json);
    ws_json_list(&json, "traceEvents");
}

static bool put_events(trace *t, int64_t rank, wattspan_error *error) {
    ws_span_visitor visitor = {t, begin_process, put_spans, end_process};
    if (!ws_work_make(t->run, rank, &t->work))
        return ws_fail_memory(error);
    if (!ws_stream_spans(t->run, (ws_stream_options){.rank = rank}, &visitor, 1, error))
        return false;
    for (size_t i = 0; i < t->run->channel_count; i++)
        if (!put_channel(t, i, rank, error))
            return false;
    return put_totals(t, rank, error);
}

bool ws_export_trace(const ws_run *run, int64_t rank, ws_staged_file *file, wattspan_error *error) {
    trace *t = calloc(1, sizeof *t);
    if (!t)
        return ws_fail_memory(error);
    t->run = run;
    t->file = file;
    t->out = &file->pending;
    t->origin = run->start_wall;
    for (size_t i = 0; i < run->process_count; i++)
        t->origin = WS_MIN(t->origin, ws_wall_time(run->processes[i], 0));
    t->last_thread_id = (int64_t)run->process_count; /* viewers number both from one range */

    put_head(t);
    bool done = put_events(t, rank, error);
    ws_buffer_text(t->out, "\n]}\n");

    finish_slots(t);
    ws_work_free(&t->work);
    ws_unit_totals_transfer(WS_FREEING, &t->amounts);
    ws_names_free(&t->labels);
    ws_buffer_free(&t->text);
    ws_buffer_free(&t->event);
    free(t);
    return done;
}
