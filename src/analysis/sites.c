#include "analysis/sites.h"

#include "reader/file_index.h"

#include <stdlib.h>

bool ws_run_is_automatic(const ws_run *run) {
    for (size_t i = 0; i < run->process_count; i++)
        if (ws_file_fact(run->processes[i]->file, WS_FACT_AUTO))
            return true;
    return false;
}

bool ws_row_encloses(const ws_report *report, const ws_timer_row *row) {
    /* A row's first child comes right after it. */
    return row + 1 < report->timers + report->timer_count &&
           report->run->tree.nodes[row[1].node].parent == row->node;
}

const ws_timer_row *ws_startup_row(const ws_report *report) {
    for (size_t i = 0; i < report->timer_count; i++) {
        const ws_node *node = &report->run->tree.nodes[report->timers[i].node];
        if (node->parent == WS_ROOT_NODE && strcmp(node->name, WS_STARTUP_TIMER) == 0)
            return &report->timers[i];
    }
    return NULL;
}

/* The rank whose times the report shows, and the wrapper, which has other scripts' sites. */
static bool is_shown(const ws_report *report, const ws_process *process) {
    int64_t rank = report->rank == WS_ALL_RANKS ? (int64_t)report->run->header.rank : report->rank;
    return process->rank < 0 || (process->is_rank && process->rank == rank);
}

static uint32_t node_of(const ws_process *process, const ws_site_record *site,
                        const ws_timer_row *startup) {
    if (site->early && startup && process->rank >= 0)
        return startup->node;
    return site->place ? ws_file_node(process->file, (uint32_t)site->place) : WS_ROOT_NODE;
}

/* For one node: the seconds that the timers measured there, 0 to leave it out, and those sampled.
 */
typedef struct node_seconds {
    double measured;
    double sampled;
} node_seconds;

/* With `sites` NULL, this only sums what was sampled. */
static bool visit(const ws_report *report, node_seconds *nodes, ws_sites *sites) {
    const ws_timer_row *startup = ws_startup_row(report);
    for (size_t i = 0; i < report->run->process_count; i++) {
        const ws_process *process = report->run->processes[i];
        const ws_site_table *table = &process->file->sites;
        for (size_t at = 0; at < table->keys.count && is_shown(report, process); at++) {
            const ws_site_record *site = &table->records[at]->site;
            node_seconds *node = &nodes[node_of(process, site, startup)];
            double seconds = (double)site->total / 1e9;
            if (!sites) {
                node->sampled += seconds;
            } else if (node->measured > 0 && seconds > 0) {
                if (!WS_RESERVE(sites->items, sites->capacity, sites->count + 1))
                    return false;
                seconds *= WS_MIN(node->measured / node->sampled, 1);
                sites->items[sites->count++] =
                    (ws_site){site->function, site->file, site->line, seconds};
            }
        }
    }
    return true;
}

static int by_position(const void *left, const void *right) {
    const ws_site *a = left;
    const ws_site *b = right;
    int order = strcmp(a->file, b->file);
    order = order ? order : (a->line > b->line) - (a->line < b->line);
    return order ? order : strcmp(a->function, b->function);
}

static int largest_first(const void *left, const void *right) {
    const ws_site *a = left;
    const ws_site *b = right;
    return a->seconds != b->seconds ? (a->seconds < b->seconds ? 1 : -1) : by_position(a, b);
}

static void merge_and_sort(ws_sites *sites) {
    if (!sites->count)
        return;
    qsort(sites->items, sites->count, sizeof *sites->items, by_position);
    ws_site *kept = sites->items;
    for (const ws_site *next = kept + 1; next < sites->items + sites->count; next++) {
        if (by_position(kept, next) == 0)
            kept->seconds += next->seconds;
        else
            *++kept = *next;
    }
    sites->count = (size_t)(kept + 1 - sites->items);
    qsort(sites->items, sites->count, sizeof *sites->items, largest_first);
}

/* The report counts the spans of DataLoader workers as timed, whatever the main thread did. */
static double most_seconds_in_no_span(const ws_report *report) {
    double seconds = report->untimed_seconds;
    for (size_t i = 0; i < report->timer_count; i++)
        if (strncmp(report->run->tree.nodes[report->timers[i].node].name, "worker/", 7) == 0)
            seconds += report->timers[i].self;
    return seconds;
}

static bool gather(const ws_report *report, uint32_t node, bool with_enclosing, ws_sites *sites) {
    *sites = (ws_sites){0};
    node_seconds *nodes = calloc(report->run->tree.count, sizeof *nodes);
    if (!nodes)
        return false;
    nodes[WS_ROOT_NODE].measured = node == WS_ROOT_NODE ? most_seconds_in_no_span(report) : 0;
    for (const ws_timer_row *row = report->timers;
         row != WS_END(report->timers, report->timer_count); row++)
        if (row->node == node || (with_enclosing && ws_row_encloses(report, row)))
            nodes[row->node].measured = row->self;
    bool ok = visit(report, nodes, NULL) && visit(report, nodes, sites);
    free(nodes);
    merge_and_sort(sites);
    return ok;
}

bool ws_sites_in(const ws_report *report, uint32_t node, ws_sites *sites) {
    return gather(report, node, false, sites);
}

bool ws_untimed_sites(const ws_report *report, ws_sites *sites) {
    return gather(report, WS_ROOT_NODE, true, sites);
}
