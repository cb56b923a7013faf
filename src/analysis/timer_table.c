#include "analysis/timer_table.h"

#include "energy/energy_curve.h"

#include <math.h>
#include <stdlib.h>

bool ws_timer_table_init(ws_timer_table *table, const ws_run *run, int64_t rank) {
    *table = (ws_timer_table){.run = run,
                              .rank = rank,
                              .merged = calloc(run->tree.count, sizeof *table->merged),
                              .timed = calloc(run->process_count, sizeof *table->timed)};
    table->node_count = table->merged ? run->tree.count : 0;
    return table->merged && table->timed && ws_resolved_table_init(&table->resolved, run);
}

static bool add_open(ws_timer_table *table, const ws_process *process, const ws_open_call *call) {
    table->merged[call->node].open = true;
    bool listed = process->is_rank || process->status == WS_STATUS_RUNNING;
    if (!listed || process->attempt + 1 < table->run->attempt_count)
        return true;
    if (!WS_RESERVE(table->open, table->open_capacity, table->open_count + 1))
        return false;
    table->open[table->open_count++] = (ws_open_row){.process = process,
                                                     .node = call->node,
                                                     .track = call->track,
                                                     .track_kind = call->track_kind,
                                                     .start = call->start,
                                                     .seconds = call->seconds,
                                                     .joules = call->joules};
    return true;
}

static void add_sensors(ws_merged_timer *merged, const ws_process *process) {
    merged->resolution = WS_MAX(merged->resolution, process->resolution);
    merged->has_gaps |= !ws_is_metered_throughout(process);
}

static void free_unshown(ws_timer_stats *timer) {
    ws_durations_free(&timer->durations);
    ws_call_history_transfer(WS_FREEING, &timer->history);
}

static bool add_extent(ws_merged_timer *merged, const ws_process_summary *summary,
                       const ws_timer_stats *timer) {
    if (!summary->process->is_rank || !timer->self.calls || !ws_sets_pace(summary, timer))
        return true;
    if (!WS_RESERVE(merged->extents, merged->extent_capacity, merged->extent_count + 1))
        return false;
    merged->extents[merged->extent_count++] =
        (ws_timer_extent){summary->process, timer->first_end - timer->first_duration,
                          timer->first_end, timer->last_end, timer->total};
    return true;
}

static bool add_timer(ws_merged_timer *merged, const ws_process_summary *summary,
                      ws_timer_stats *timer) {
    const ws_process *process = summary->process;
    int64_t rank = WS_MAX(process->rank, 0);
    merged->rank = merged->seen ? merged->rank : rank;
    merged->seen = true;
    merged->usage.joules += timer->usage.joules;
    merged->usage.self_joules += timer->usage.self_joules;
    merged->usage.on_gpu |= timer->usage.on_gpu;
    if (timer->usage.busy > 0 || timer->usage.self > 0)
        add_sensors(merged, process);
    if (merged->rank != rank) {
        free_unshown(timer);
        return true;
    }
    merged->calls += timer->calls;
    merged->total += timer->total;
    merged->usage.self += timer->usage.self;
    merged->usage.busy += timer->usage.busy;
    return ws_durations_merge(&merged->durations, &timer->durations) &&
           ws_call_history_copy(&merged->history, &timer->history) &&
           add_extent(merged, summary, timer);
}

bool ws_timer_table_add(ws_timer_table *table, ws_process_summary *summary) {
    const ws_process *process = summary->process;
    bool reported = ws_process_in(process, table->rank);
    table->timed[process->index] = summary->timed;
    table->damaged += summary->damaged;
    for (size_t i = 0; i < summary->timer_count; i++) {
        ws_timer_stats *timer = &summary->timers[i];
        if (!reported)
            free_unshown(timer);
        else if (!add_timer(&table->merged[timer->node], summary, timer))
            return false;
    }
    if (!reported)
        return true;
    table->dropped += summary->dropped;
    ws_resolved_table_add(&table->resolved, summary);
    for (ws_merged_timer *merged = table->merged;
         merged != WS_END(table->merged, table->node_count); merged++)
        if (merged->seen && merged->rank == WS_MAX(process->rank, 0))
            add_sensors(merged, process);
    for (size_t i = 0; i < summary->open_count; i++)
        if (!add_open(table, process, &summary->open[i]))
            return false;
    return true;
}

static ws_timer_row row_of(const ws_timer_table *table, uint32_t node, double all_joules) {
    ws_merged_timer *merged = &table->merged[node];
    const ws_usage *usage = &merged->usage;
    double seconds = table->run->seconds;
    ws_timer_row row = {.node = node,
                        .rank = merged->rank,
                        .on_gpu = usage->on_gpu,
                        .calls = merged->calls,
                        .mean = merged->calls ? (double)merged->total / (double)merged->calls / 1e9
                                              : NAN,
                        .p95 = ws_durations_quantile(&merged->durations, 0.95) / 1e9,
                        .total = (double)merged->total / 1e9,
                        .self = usage->self,
                        .share = seconds > 0 ? fmin(usage->busy / seconds, 1) : 0,
                        .joules = usage->joules,
                        .self_joules = isnan(all_joules) ? NAN : fmax(usage->self_joules, 0),
                        .history = &merged->history};
    if (!(row.joules > all_joules * 1e-14))
        row.joules = !merged->has_gaps && usage->busy > 0 && !isnan(all_joules) ? 0 : NAN;
    row.coarse =
        !isnan(row.joules) && row.mean < WS_COARSE_PERIODS * (double)merged->resolution / 1e9;
    row.resolved = ws_resolved_table_get(&table->resolved, node, row.joules);
    return row;
}

typedef struct sibling {
    uint32_t parent;
    ws_timer_row row;
} sibling;

static int by_parent_and_share(const void *left, const void *right) {
    const sibling *a = left;
    const sibling *b = right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    if (a->row.share != b->row.share)
        return a->row.share > b->row.share ? -1 : 1;
    return a->row.node < b->row.node ? -1 : 1;
}

/* `first_child` has, by node, the position of its first child from 1, or 0. */
static void add_children(ws_timer_table *table, const sibling *rows, size_t count,
                         const uint32_t *first_child, uint32_t parent) {
    for (size_t i = first_child[parent]; i && i <= count && rows[i - 1].parent == parent; i++) {
        table->rows[table->row_count++] = rows[i - 1].row;
        add_children(table, rows, count, first_child, rows[i - 1].row.node);
    }
}

static bool add_rows(ws_timer_table *table, double joules) {
    const ws_tree *tree = &table->run->tree;
    sibling *rows = calloc(tree->count, sizeof *rows);
    uint32_t *first_child = calloc(tree->count, sizeof *first_child);
    table->rows = calloc(tree->count, sizeof *table->rows);
    bool ok = rows && first_child && table->rows;
    uint32_t count = 0;
    for (uint32_t i = (uint32_t)tree->count - 1; ok && i > WS_ROOT_NODE; i--) {
        const ws_merged_timer *node = &table->merged[i];
        bool used = node->usage.self > 0;
        if (node->calls || node->open || used || first_child[i]) {
            rows[count++] = (sibling){tree->nodes[i].parent, row_of(table, i, joules)};
            first_child[tree->nodes[i].parent] = 1;
        }
    }
    if (ok) {
        qsort(rows, count, sizeof *rows, by_parent_and_share);
        for (uint32_t i = count; i > 0; i--)
            first_child[rows[i - 1].parent] = i;
        add_children(table, rows, count, first_child, WS_ROOT_NODE);
    }
    free(rows);
    free(first_child);
    return ok;
}

/* A helper's spans count as timed only so far as the helper ran while no rank did. */
static double timed_seconds(const ws_timer_table *table) {
    const ws_run *run = table->run;
    int64_t rank = table->rank;
    for (size_t i = 0; rank == WS_ALL_RANKS && i < run->process_count; i++)
        rank = run->processes[i]->is_rank ? run->processes[i]->rank : rank;
    double timed = 0;
    double helpers_timed = 0;
    double helpers_alive = 0;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->rank != rank)
            continue;
        *(process->is_rank ? &timed : &helpers_timed) += table->timed[process->index];
        helpers_alive += process->is_rank ? 0 : (double)process->end / 1e9;
    }
    if (helpers_alive > 0)
        timed += helpers_timed * fmin((run->seconds - run->rank_seconds) / helpers_alive, 1);
    return timed;
}

bool ws_timer_table_finish(ws_timer_table *table, double joules) {
    ws_resolved_table_finish(&table->resolved);
    if (!add_rows(table, joules))
        return false;
    table->untimed_joules = joules;
    for (size_t i = 0; i < table->row_count; i++)
        table->untimed_joules -= table->rows[i].self_joules;
    if (table->untimed_joules < joules * 1e-12)
        table->untimed_joules = 0;
    table->untimed_seconds = table->run->seconds - timed_seconds(table);
    if (table->untimed_seconds < 1e-10)
        table->untimed_seconds = 0;
    return true;
}

void ws_timer_table_free(ws_timer_table *table) {
    for (size_t i = 0; i < table->node_count; i++) {
        ws_durations_free(&table->merged[i].durations);
        ws_call_history_transfer(WS_FREEING, &table->merged[i].history);
        free(table->merged[i].extents);
    }
    ws_resolved_table_free(&table->resolved);
    free(table->merged);
    free(table->timed);
    free(table->open);
    free(table->rows);
    *table = (ws_timer_table){0};
}
