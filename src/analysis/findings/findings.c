#include "analysis/findings/findings.h"

#include "analysis/findings/kinds.h"

#include <stdlib.h>

/* Most urgent first. */
static const ws_kind *const kinds[] = {&ws_kind_stalled,  &ws_kind_missing_rank, &ws_kind_slow_rank,
                                       &ws_kind_slowdown, &ws_kind_spike,        &ws_kind_untimed};

enum {
    LAP_BYTES = 128 << 20, /* for all processes together */
    FEWEST_TIMERS_KEPT = 8,
    MOST_TIMERS_KEPT = 128,
    MOST_LEADS = 32 /* of one kind, from one process */
};

typedef struct dossier {
    ws_watch watch;
    ws_leads leads[WS_COUNT(kinds)];
} dossier;

struct ws_finder {
    const ws_run *run;
    dossier **dossiers; /* by the process's index */
    size_t capacity;
    dossier *current;
};

ws_finder *ws_finder_open(const ws_run *run) {
    ws_finder *finder = calloc(1, sizeof *finder);
    if (finder)
        finder->run = run;
    return finder;
}

static dossier *dossier_of(ws_finder *finder, const ws_process *process) {
    if (!WS_RESERVE(finder->dossiers, finder->capacity, process->index + 1))
        return NULL;
    dossier **slot = &finder->dossiers[process->index];
    if (!*slot && (*slot = calloc(1, sizeof **slot)))
        (*slot)->watch = (ws_watch){.process = process, .first_start = INT64_MAX};
    return *slot;
}

static bool begin_process(void *context, const ws_process *process, wattspan_error *error) {
    ws_finder *finder = context;
    bool has_peers = finder->run->rank_count > 1 || process->header->world_size > 1;
    finder->current = dossier_of(finder, process);
    if (!finder->current)
        return ws_fail_memory(error);
    ws_watch_begin(&finder->current->watch, process->is_rank && has_peers);
    return true;
}

static bool take_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    ws_finder *finder = context;
    return ws_watch_spans(&finder->current->watch, &finder->run->tree, spans, count) ||
           ws_fail_memory(error);
}

static void state_terms(void *context, uint32_t node, ws_terms *terms) {
    ws_watch_terms(&((ws_finder *)context)->current->watch, node, terms);
}

static int most_at_stake_first(const void *left, const void *right) {
    const ws_lead *a = left;
    const ws_lead *b = right;
    if (a->seconds != b->seconds)
        return a->seconds < b->seconds ? 1 : -1;
    int64_t ranks = a->watch->process->rank - b->watch->process->rank;
    return ranks ? (ranks > 0) - (ranks < 0) : (a->node > b->node) - (a->node < b->node);
}

static void sort_leads(ws_leads *leads) {
    if (leads->count > 1)
        qsort(leads->items, leads->count, sizeof *leads->items, most_at_stake_first);
}

static bool review(dossier *file, size_t kind, const ws_totals *totals) {
    ws_leads all = {0};
    kinds[kind]->review(&file->watch, totals, &all);
    sort_leads(&all);
    file->leads[kind].count = 0;
    for (size_t i = 0; i < WS_MIN(all.count, MOST_LEADS); i++)
        ws_leads_add(&file->leads[kind], &all.items[i]);
    free(all.items);
    return !all.failed && !file->leads[kind].failed;
}

static bool end_process(void *context, const ws_process *process, const ws_totals *totals,
                        wattspan_error *error) {
    ws_finder *finder = context;
    dossier *file = finder->dossiers[process->index];
    for (size_t kind = 0; kind < WS_COUNT(kinds); kind++)
        if (kinds[kind]->review && !review(file, kind, totals))
            return ws_fail_memory(error);
    size_t affordable = LAP_BYTES / (WS_MOST_LAPS * sizeof(ws_lap)) / finder->run->process_count;
    if (totals->final)
        ws_watch_retire(&file->watch,
                        WS_MIN(WS_MAX(affordable, FEWEST_TIMERS_KEPT), MOST_TIMERS_KEPT));
    return true;
}

ws_subscriber ws_finder_subscriber(ws_finder *finder) {
    return (ws_subscriber){finder, begin_process, take_spans, end_process, state_terms};
}

static bool conclude_kind(const ws_finder *finder, ws_inquiry *inquiry, size_t kind) {
    inquiry->kind = kinds[kind]->name;
    inquiry->leads.count = 0;
    for (size_t i = 0; i < finder->run->process_count; i++) {
        const ws_leads *own = &finder->dossiers[finder->run->processes[i]->index]->leads[kind];
        for (size_t lead = 0; lead < own->count; lead++)
            ws_leads_add(&inquiry->leads, &own->items[lead]);
    }
    sort_leads(&inquiry->leads);
    kinds[kind]->conclude(inquiry);
    return !inquiry->failed && !inquiry->leads.failed;
}

bool ws_finder_conclude(ws_finder *finder, ws_report *report, wattspan_error *error) {
    const ws_run *run = finder->run;
    const ws_watch **watches = calloc(run->process_count + 1, sizeof *watches);
    ws_lockstep lanes[WS_LANES] = {0};
    ws_inquiry inquiry = {.run = run, .report = report, .watches = watches, .lanes = lanes};
    bool ok = watches != NULL;
    for (size_t i = 0; ok && i < run->process_count; i++) {
        const dossier *file = dossier_of(finder, run->processes[i]);
        if ((ok = file != NULL))
            watches[i] = &file->watch;
    }
    for (ws_lane lane = 0; ok && lane < WS_LANES; lane++)
        ok = ws_lockstep_make(&lanes[lane], run, watches, lane);
    for (size_t kind = 0; ok && kind < WS_COUNT(kinds); kind++)
        ok = conclude_kind(finder, &inquiry, kind);
    for (ws_lane lane = 0; lane < WS_LANES; lane++)
        ws_lockstep_free(&lanes[lane]);
    free(inquiry.leads.items);
    free(watches);
    return ok || ws_fail_memory(error);
}

void ws_finder_close(ws_finder *finder) {
    if (!finder)
        return;
    for (size_t i = 0; i < finder->capacity; i++) {
        dossier *file = finder->dossiers[i];
        if (!file)
            continue;
        ws_watch_free(&file->watch);
        for (size_t kind = 0; kind < WS_COUNT(kinds); kind++)
            free(file->leads[kind].items);
        free(file);
    }
    free(finder->dossiers);
    free(finder);
}
