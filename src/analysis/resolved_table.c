#include "analysis/resolved_table.h"

#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

/* Of a rank's time that has readings. */
#define FULL_COVERAGE 0.995
#define LEAST_COVERAGE 0.9
#define GPU_PERIOD 0.1 /* seconds */

/* One rank's calls of a timer. */
typedef struct rank_sum {
    bool used;
    double calls;
    double seconds;
    double busy;
    double joules;
    double period; /* of its slowest sensor */
    bool on_gpu;
} rank_sum;

typedef struct ws_resolved_node {
    rank_sum sum;
    bool shown; /* `first` is set, by the lowest rank that has the timer */
    ws_resolved first;
    size_t examined; /* ranks */
    size_t answered;
    /* Of the ranks that were answered. */
    double joules;
    double shared_joules;
    double highest_floor; /* of their intervals of joules over shared joules */
    double lowest_ceiling;
} ws_resolved_node;

bool ws_resolved_table_init(ws_resolved_table *table, const ws_run *run) {
    *table = (ws_resolved_table){run, calloc(run->tree.count, sizeof *table->nodes), .rank = -1};
    return table->nodes != NULL;
}

static ws_resolved refused(ws_refusal refusal) { return (ws_resolved){refusal, NAN, NAN, NAN}; }

static ws_resolved extend_to_run(const ws_resolved_table *table, const ws_resolved_timer *timer,
                                 const rank_sum *sum) {
    double correction = (timer->watts * timer->seconds - timer->shared_joules) / timer->calls;
    double joules = table->resolution.result.has_folds ? timer->watts * sum->busy * table->coverage
                                                       : sum->joules + correction * sum->calls;
    /* The excerpts' calls stand for the others only as far as they are as long. */
    double unlike = fabs(sum->seconds / sum->calls / (timer->seconds / timer->calls) - 1);
    double doubt = fmin(unlike, 1) * fabs(correction) * sum->calls / sum->busy;
    ws_resolved resolved = {.watts = joules / sum->busy,
                            .margin = hypot(timer->margin, doubt),
                            .joules = table->coverage >= LEAST_COVERAGE ? joules : NAN};
    if (table->coverage < FULL_COVERAGE)
        resolved.watts = timer->watts;
    bool narrow =
        ws_is_narrow(resolved.watts, resolved.margin, table->resolution.result.mean_watts);
    return narrow && joules > 0 ? resolved : refused(WS_REFUSED_UNCERTAIN);
}

/* A log's rows may come much faster than its sensor updates. */
static double period_of(const ws_resolved_table *table, const rank_sum *sum) {
    double found = table->resolution.result.period;
    return fmax(sum->period, !(found > 0) && table->resolution.plan.has_gpu ? GPU_PERIOD : found);
}

/* Calls that are too long to be fitted need no correction. A reading at each edge may be another
 * timer's. */
static ws_resolved measure_directly(const ws_resolved_table *table, const rank_sum *sum) {
    double watts = sum->joules / sum->busy;
    double mean = table->resolution.result.mean_watts;
    double edges = fmax(watts, mean) * period_of(table, sum) * fmax(sum->calls, 1) / sum->busy;
    return (ws_resolved){
        .watts = watts, .margin = hypot(WS_MARGIN_FLOOR * mean, edges), .joules = sum->joules};
}

static const ws_resolved_timer *find_timer(const ws_resolution *resolution, uint32_t node) {
    for (size_t i = 0; i < resolution->count; i++)
        if (resolution->timers[i].node == node)
            return &resolution->timers[i];
    return NULL;
}

static ws_refusal why_left_out(const ws_resolved_table *table, uint32_t node, const rank_sum *sum) {
    if (table->resolution.plan.has_gpu && !sum->on_gpu &&
        !(table->run->tree.nodes[node].flags & WS_TIMER_SYNC))
        return WS_REFUSED_UNSYNCHRONISED;
    if (sum->seconds * 1e3 < WS_SHORTEST_MEAN_CALL * sum->calls)
        return WS_REFUSED_SHORT_CALLS;
    return sum->calls < WS_FEWEST_FITTED ? WS_REFUSED_FEW_CALLS : WS_REFUSED_MINOR;
}

static ws_refusal refusal_of(const ws_resolved_table *table, uint32_t node, const rank_sum *sum,
                             const ws_resolved_timer *timer) {
    ws_refusal of_all = table->resolution.result.refusal;
    if (!table->resolution.made)
        return table->has_rank ? WS_REFUSED_OTHER_RANK : WS_REFUSED_MINOR;
    if (timer && timer->refusal == WS_REFUSED_UNSYNCHRONISED)
        return timer->refusal;
    return of_all ? of_all : timer ? timer->refusal : why_left_out(table, node, sum);
}

static ws_resolved resolve_node(const ws_resolved_table *table, uint32_t node, bool any_answered) {
    const rank_sum *sum = &table->nodes[node].sum;
    if (!(sum->joules > 0 && sum->busy > 0))
        return refused(WS_REFUSED_NO_READINGS);
    const ws_resolved_timer *timer = find_timer(&table->resolution.result, node);
    ws_refusal refusal = refusal_of(table, node, sum, timer);
    double mean = sum->calls > 0 ? sum->seconds / sum->calls : sum->busy;
    if (mean < WS_COARSE_PERIODS * period_of(table, sum))
        return refusal ? refused(refusal) : extend_to_run(table, timer, sum);
    if (!any_answered)
        return refused(WS_REFUSED_LONG_CALLS);
    if (!refusal)
        return extend_to_run(table, timer, sum);
    /* The joules of a GPU-timed call are of its GPU alone, and those of a gap are missing. */
    return sum->on_gpu || table->coverage < FULL_COVERAGE ? refused(WS_REFUSED_LONG_CALLS)
                                                          : measure_directly(table, sum);
}

static void add_answer(ws_resolved_node *node, ws_resolved resolved) {
    double ratio = resolved.joules / node->sum.joules;
    double spread = ratio * resolved.margin / resolved.watts;
    node->highest_floor = fmax(node->highest_floor, ratio - spread);
    node->lowest_ceiling = fmin(node->answered ? node->lowest_ceiling : INFINITY, ratio + spread);
    node->answered++;
    node->joules += resolved.joules;
    node->shared_joules += node->sum.joules;
}

/* Long timers get figures only beside short ones: alone, they need none. */
static bool answers_a_short_timer(const ws_resolved_table *table) {
    const ws_resolution *resolution = &table->resolution.result;
    for (size_t i = 0; i < resolution->count; i++)
        if (!resolve_node(table, resolution->timers[i].node, false).refusal)
            return true;
    return false;
}

void ws_resolved_table_finish(ws_resolved_table *table) {
    bool any_answered = answers_a_short_timer(table);
    for (uint32_t number = 0; number < table->run->tree.count; number++) {
        ws_resolved_node *node = &table->nodes[number];
        if (!node->sum.used)
            continue;
        ws_resolved resolved = resolve_node(table, number, any_answered);
        node->first = node->shown ? node->first : resolved;
        node->shown = true;
        node->examined += table->resolution.made;
        if (!isnan(resolved.joules))
            add_answer(node, resolved);
        node->sum = (rank_sum){0};
    }
    table->resolution.made = false;
    table->resolution.result.count = 0;
}

void ws_resolved_table_add(ws_resolved_table *table, const ws_process_summary *summary) {
    const ws_process *process = summary->process;
    if (table->rank != WS_MAX(process->rank, 0)) {
        ws_resolved_table_finish(table);
        table->rank = WS_MAX(process->rank, 0);
        table->coverage = 1;
        table->has_rank = false;
    }
    table->has_rank |= process->is_rank;
    if (summary->resolution)
        table->resolution = *summary->resolution;
    if (summary->timer_count)
        table->coverage = fmin(table->coverage, process->coverage);
    for (size_t i = 0; i < summary->timer_count; i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        rank_sum *sum = &table->nodes[timer->node].sum;
        sum->used = true;
        sum->calls += (double)timer->calls;
        sum->seconds += (double)timer->total / 1e9;
        sum->busy += timer->usage.busy;
        sum->joules += timer->usage.joules;
        sum->period = fmax(sum->period, ws_seconds(process->resolution));
        sum->on_gpu |= timer->usage.on_gpu;
    }
}

ws_resolved ws_resolved_table_get(const ws_resolved_table *table, uint32_t number, double joules) {
    const ws_resolved_node *node = &table->nodes[number];
    if (!node->shown || node->first.refusal)
        return node->shown ? node->first : refused(WS_REFUSED_FEW_CALLS);
    ws_resolved resolved = node->first;
    resolved.scaled = joules > node->shared_joules * (1 + 1e-9);
    bool alike =
        2 * node->answered >= node->examined && node->highest_floor <= node->lowest_ceiling;
    resolved.joules = !node->answered    ? NAN
                      : !resolved.scaled ? node->joules
                      : alike            ? node->joules / node->shared_joules * joules
                                         : NAN;
    return resolved;
}

void ws_resolved_table_free(ws_resolved_table *table) { free(table->nodes); }
