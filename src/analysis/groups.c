#include "analysis/groups.h"

#include "analysis/answer_cache.h"
#include "replay/span_stream.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_NAMED_KEYS = 20 };

typedef struct group_sums {
    ws_group row;
    uint64_t total; /* nanoseconds */
    ws_durations durations;
} group_sums;

/* A timer's calls that are in no group of their own. Their other figures are what the groups leave
 * of the timer's, which also has the work and joules of spans that were given up. */
typedef struct timer_rest {
    ws_durations durations;
    bool has_key;
} timer_rest;

typedef struct grouping {
    const ws_report *report;
    ws_groups *groups;
    ws_names *keys;
    ws_names labels;
    group_sums *sums; /* numbered as the labels are */
    size_t sum_capacity;
    timer_rest *rests; /* by node */
    ws_buffer text;
    ws_buffer parsed_text; /* spans in a row often have the same metadata */
    ws_config parsed;
} grouping;

/* False if out of memory. */
static bool parse(grouping *g, const char *metadata) {
    if (strcmp(metadata, ws_buffer_string(&g->parsed_text)) == 0)
        return true;
    g->parsed_text.size = 0;
    ws_buffer_text(&g->parsed_text, metadata);
    ws_config_free(&g->parsed);
    return ws_config_parse(&g->parsed, metadata) && !g->parsed_text.failed;
}

/* A label is the node, the value's kind, a space and its text. 8.0 is the same value as 8. */
static const char *label_of(grouping *g, uint32_t node, ws_value value) {
    size_t length = strlen(value.text);
    if (value.kind == WS_VALUE_NUMBER && length > 2 && strcmp(value.text + length - 2, ".0") == 0)
        length -= 2;
    g->text.size = 0;
    ws_buffer_printf(&g->text, "%" PRIu32 ",%d %.*s", node, (int)value.kind, (int)length,
                     value.text);
    return ws_buffer_string(&g->text);
}

/* Sets `*sums` to NULL for a span that belongs to its timer's rest. False if out of memory. */
static bool find_group(grouping *g, const ws_span *span, group_sums **sums) {
    ws_names *labels = &g->labels;
    *sums = NULL;
    if (!ws_span_metadata(span))
        return true;
    if (!parse(g, span->metadata))
        return false;
    ws_value value = ws_config_get(&g->parsed, g->groups->key);
    g->rests[span->node].has_key |= value.kind != WS_VALUE_ABSENT;
    if (value.kind == WS_VALUE_ABSENT ||
        (value.kind == WS_VALUE_OTHER && strcmp(value.text, "null") == 0))
        return true;
    const char *label = label_of(g, span->node, value);
    uint32_t number = ws_names_find(labels, label);
    if (number == WS_NO_NAME && labels->count == WS_MOST_GROUPS) {
        g->groups->over_limit++;
        return true;
    }
    if (number == WS_NO_NAME) {
        if (g->text.failed || !WS_RESERVE(g->sums, g->sum_capacity, labels->count + 1) ||
            (number = ws_names_add(labels, label)) == WS_NO_NAME)
            return false;
        value.text = strchr(labels->texts[number], ' ') + 1;
        g->sums[number].row = (ws_group){span->node, value};
    }
    *sums = &g->sums[number];
    return true;
}

static bool add_span(grouping *g, const ws_span *span) {
    const ws_merged_timer *timer = &g->report->table.merged[span->node];
    const ws_process *process = span->track->process;
    bool is_timed = WS_MAX(process->rank, 0) == timer->rank;
    group_sums *sums;
    if (!find_group(g, span, &sums))
        return false;
    ws_durations *durations = sums ? &sums->durations : &g->rests[span->node].durations;
    if (sums) {
        sums->row.calls += is_timed ? span->calls : 0;
        sums->total += is_timed && span->calls ? (uint64_t)span->duration : 0;
        /* The host's side of a GPU-timed span that is still open has no joules of its own. */
        if (span->calls || !timer->usage.on_gpu)
            sums->row.joules += fmax(span->own_joules, 0);
        if (!ws_work_add(&g->report->work, &sums->row.work, process, span->work))
            return false;
    }
    if (is_timed && span->kind == WS_SPAN_CALL)
        return ws_durations_add(durations, span->duration);
    return !is_timed || span->kind != WS_SPAN_FOLD ||
           ws_durations_add_histogram(durations, span->fold->durations);
}

static bool add_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    grouping *g = context;
    for (size_t i = 0; i < count; i++)
        if (!add_span(g, &spans[i]) || g->text.failed)
            return ws_fail_memory(error);
    return true;
}

static int by_value(const void *left, const void *right) {
    return ws_value_compare(((const group_sums *)left)->row.value,
                            ((const group_sums *)right)->row.value);
}

/* The groups take over the row's work. False if out of memory. */
static bool add_row(grouping *g, group_sums *sums, const ws_timer_row *timer) {
    ws_group *row = &g->groups->rows[g->groups->count++];
    *row = sums->row;
    sums->row.work = (ws_unit_totals){0};
    row->total = (double)sums->total / 1e9;
    row->mean = row->calls ? row->total / (double)row->calls : NAN;
    row->p50 = ws_durations_quantile(&sums->durations, 0.5) / 1e9;
    row->p95 = ws_durations_quantile(&sums->durations, 0.95) / 1e9;
    row->p99 = ws_durations_quantile(&sums->durations, 0.99) / 1e9;
    bool unmetered = row->joules == 0 && g->report->table.merged[timer->node].has_gaps;
    row->joules = isnan(timer->joules) || unmetered ? NAN : row->joules;
    return !row->value.text || (row->value.text = strdup(row->value.text));
}

/* What is left of `whole`, but for the rounding of sums that were added in another order. */
static double left_of(double whole, double parts) {
    return whole - parts > whole * 1e-9 ? whole - parts : 0;
}

static double left_of_work(double whole, double parts) {
    bool exact = whole == floor(whole) && parts == floor(parts) && whole < 0x1p53;
    return exact ? fmax(whole - parts, 0) : left_of(whole, parts);
}

static bool add_timer(grouping *g, const ws_timer_row *timer) {
    ws_groups *groups = g->groups;
    size_t first = groups->count;
    double joules = 0;
    bool ok = true;
    group_sums rest = {.row = {.node = timer->node, .calls = timer->calls},
                       .total = g->report->table.merged[timer->node].total,
                       .durations = g->rests[timer->node].durations};
    for (size_t i = 0; i < g->labels.count; i++) {
        group_sums *sums = &g->sums[i];
        if (sums->row.node != timer->node)
            continue;
        rest.row.calls -= WS_MIN(sums->row.calls, rest.row.calls);
        rest.total -= WS_MIN(sums->total, rest.total);
        joules += sums->row.joules;
        ok &= add_row(g, sums, timer);
    }
    rest.row.joules = left_of(timer->joules, joules);
    for (size_t unit = 0; unit < g->report->work.count; unit++) {
        double parts = 0;
        for (size_t i = first; i < groups->count; i++)
            parts += ws_unit_total(&groups->rows[i].work, unit);
        double left = left_of_work(ws_unit_total(&g->report->timer_work[timer->node], unit), parts);
        ok &= left == 0 || ws_unit_totals_add(&rest.row.work, unit, left);
    }
    if (rest.row.calls || rest.row.joules > 0 || rest.row.work.capacity)
        ok &= add_row(g, &rest, timer);
    return ok;
}

static bool add_rows(grouping *g) {
    size_t count = g->labels.count;
    if (count > 1)
        qsort(g->sums, count, sizeof *g->sums, by_value);
    g->groups->rows = calloc(count + g->report->timer_count + 1, sizeof *g->groups->rows);
    bool ok = g->groups->rows != NULL;
    for (size_t i = 0; ok && i < g->report->timer_count; i++)
        ok = !g->rests[g->report->timers[i].node].has_key || add_timer(g, &g->report->timers[i]);
    return ok;
}

static bool stream(grouping *g, ws_span_visitor visitor, wattspan_error *error) {
    const ws_report *report = g->report;
    visitor.context = g;
    bool ok =
        !report->has_metadata ||
        ws_stream_spans(report->run, (ws_stream_options){.rank = report->rank}, &visitor, 1, error);
    ws_buffer_free(&g->text);
    ws_buffer_free(&g->parsed_text);
    ws_config_free(&g->parsed);
    return ok;
}

static bool add_keys(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    grouping *g = context;
    for (size_t i = 0; i < count; i++) {
        if (!ws_span_metadata(&spans[i]))
            continue;
        if (!parse(g, spans[i].metadata))
            return ws_fail_memory(error);
        const ws_names *keys = &g->parsed.keys;
        for (size_t at = 0; at < keys->count && g->keys->count < WS_MOST_METADATA_KEYS; at++)
            if (ws_names_add(g->keys, keys->texts[at]) == WS_NO_NAME)
                return ws_fail_memory(error);
    }
    return true;
}

bool ws_metadata_keys(const ws_report *report, ws_names *keys, wattspan_error *error) {
    ws_question question = WS_QUESTION(ws_names, ws_transfer_names, NULL, report->rank);
    if (!report->has_metadata || ws_answer_load(report->run, question, keys))
        return true;
    if (!stream(&(grouping){report, .keys = keys}, (ws_span_visitor){.spans = add_keys}, error))
        return false;
    ws_answer_save(report->run, question, keys);
    return true;
}

static bool refuse_key(const ws_report *report, const char *key, wattspan_error *error) {
    ws_names keys = {0};
    ws_buffer list = {0};
    if (ws_metadata_keys(report, &keys, error)) {
        for (size_t i = 0; i < WS_MIN(keys.count, MOST_NAMED_KEYS); i++)
            ws_buffer_printf(&list, "%s'%s'", i ? ", " : "the keys are ", keys.texts[i]);
        ws_buffer_text(&list, keys.count > MOST_NAMED_KEYS ? " and more" : "");
        ws_error_set(error, WATTSPAN_BAD_ARGUMENT, "cannot group by '%s': %s", key,
                     keys.count ? ws_buffer_string(&list)
                                : "no span has any metadata. Give it with run.timer(name, "
                                  "metadata={...}) or timer.annotate(...)");
    }
    ws_buffer_free(&list);
    ws_names_free(&keys);
    return false;
}

static bool find_groups(const ws_report *report, ws_groups *groups, wattspan_error *error) {
    size_t node_count = report->table.node_count;
    grouping g = {report, groups, .rests = calloc(node_count, sizeof *g.rests)};
    if (!g.rests)
        return ws_fail_memory(error);
    bool ok = stream(&g, (ws_span_visitor){.spans = add_spans, .divides_joules = true}, error) &&
              (add_rows(&g) || ws_fail_memory(error));
    for (size_t i = 0; i < g.sum_capacity; i++) {
        ws_durations_free(&g.sums[i].durations);
        ws_unit_totals_transfer(WS_FREEING, &g.sums[i].row.work);
    }
    for (size_t node = 0; node < node_count; node++)
        ws_durations_free(&g.rests[node].durations);
    free(g.sums);
    free(g.rests);
    ws_names_free(&g.labels);
    return ok;
}

static void transfer_row(ws_transfer *transfer, void *item) {
    ws_group *row = item;
    ws_transfer_text(transfer, &row->value.text);
    ws_unit_totals_transfer(transfer, &row->work);
}

static void transfer_groups(ws_transfer *transfer, void *groups) {
    ws_groups *own = groups;
    WS_TRANSFER_ARRAY(transfer, own->rows, own->count, own->count, transfer_row);
}

bool ws_groups_make(const ws_report *report, const char *key, ws_groups *groups,
                    wattspan_error *error) {
    ws_question question = WS_QUESTION(ws_groups, transfer_groups, key, report->rank);
    *groups = (ws_groups){0};
    bool loaded = ws_answer_load(report->run, question, groups);
    groups->key = key;
    if (!loaded && !find_groups(report, groups, error))
        return false;
    if (!loaded)
        ws_answer_save(report->run, question, groups);
    return groups->count || refuse_key(report, key, error);
}

void ws_groups_free(ws_groups *groups) {
    transfer_groups(WS_FREEING, groups);
    *groups = (ws_groups){0};
}
