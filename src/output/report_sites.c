#include "output/report_sites.h"

#include "analysis/sites.h"
#include "support/units.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_SITES_SHOWN = 5, MOST_TIMERS_SHOWN = 4 };
#define LEAST_SITE_SHARE 0.005
#define LEAST_TIMER_SHARE 0.05

/* To a whole percent, as the samples tell no more. */
static void put_site(ws_buffer *text, const ws_site *site, double share) {
    const char *slash = strrchr(site->file, '/');
    ws_buffer_printf(text, "%s%s %s", text->size ? ", " : "", site->function,
                     slash ? slash + 1 : site->file);
    if (site->line)
        ws_buffer_printf(text, ":%" PRIu64, site->line);
    ws_buffer_printf(text, " %s%.0f%%", share < LEAST_SITE_SHARE ? "<" : "",
                     WS_MAX(share * 100, 1));
}

/* `row` is NULL for the untimed time. True if it printed anything. */
static bool print_group(ws_terminal *terminal, const ws_report *report, const ws_timer_row *row,
                        bool is_first) {
    double seconds = report->run->seconds;
    ws_sites sites;
    ws_buffer text = {0};
    ws_buffer label = {0};
    bool ok = ws_sites_in(report, row ? row->node : WS_ROOT_NODE, &sites);
    for (size_t i = 0; i < sites.count; i++) {
        double share = sites.items[i].seconds / seconds;
        if (i == MOST_SITES_SHOWN || (i > 0 && share < LEAST_SITE_SHARE)) {
            ws_buffer_text(&text, ", ...");
            break;
        }
        put_site(&text, &sites.items[i], share);
    }
    double sampled = 0;
    for (size_t i = 0; i < sites.count; i++)
        sampled += sites.items[i].seconds;
    double measured = row ? row->self : WS_MAX(report->untimed_seconds, sampled);
    ws_buffer_printf(
        &label, "%s%s %.0f%%: ", row ? report->run->tree.nodes[row->node].name : "(untimed)",
        row && ws_row_encloses(report, row) ? " itself" : "", 100 * measured / seconds);
    if (sites.count && is_first)
        ws_terminal_line(terminal);
    if (sites.count)
        ws_terminal_paragraph(terminal, WS_BOLD, ws_string_for(terminal->out, &label),
                              ws_string_for(terminal->out, &text));
    terminal->out->failed |= !ok;
    ws_buffer_free(&text);
    ws_buffer_free(&label);
    free(sites.items);
    return sites.count > 0;
}

/* Under `wattspan run`, nothing samples a launcher, nor a program that is not Python. */
static double seconds_outside(const ws_report *report) {
    const ws_run *run = report->run;
    double inside = 0;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        int64_t rank = report->rank == WS_ALL_RANKS ? (int64_t)run->header.rank : report->rank;
        if (process->is_rank && process->rank == rank)
            inside += (double)process->end / 1e9;
        for (size_t at = 0; process->rank < 0 && at < process->file->sites.keys.count; at++)
            inside += (double)process->file->sites.records[at]->site.total / 1e9;
    }
    return run->seconds - inside;
}

void ws_print_sites(ws_terminal *terminal, const ws_report *report) {
    double seconds = report->run->seconds;
    if (!(seconds > 0))
        return;
    size_t shown = print_group(terminal, report, NULL, true);
    const ws_timer_row *startup = ws_startup_row(report);
    for (size_t i = 0; i < report->timer_count && shown <= MOST_TIMERS_SHOWN; i++) {
        const ws_timer_row *row = &report->timers[i];
        if ((row == startup || ws_row_encloses(report, row)) &&
            row->self >= LEAST_TIMER_SHARE * seconds)
            shown += print_group(terminal, report, row, !shown);
    }
    if (!shown)
        return;
    ws_buffer note = {0};
    ws_buffer_text(&note, "These lines are sampled, so their shares are approximate.");
    if (seconds_outside(report) >= LEAST_TIMER_SHARE * seconds)
        ws_buffer_printf(&note,
                         " Of the untimed time, %s was outside the script, as in a launcher.",
                         ws_show_seconds(seconds_outside(report)).text);
    ws_terminal_paragraph(terminal, WS_DIM, "", ws_string_for(terminal->out, &note));
    ws_buffer_free(&note);
}

void ws_json_sites(ws_json *json, const char *key, const ws_report *report) {
    if (!ws_run_is_automatic(report->run))
        return;
    ws_sites sites;
    json->out->failed |= !ws_untimed_sites(report, &sites);
    ws_json_list(json, key);
    for (const ws_site *site = sites.items; site != WS_END(sites.items, sites.count); site++) {
        ws_json_object(json, NULL);
        ws_json_string(json, "function", site->function);
        ws_json_string(json, "file", site->file);
        ws_json_integer(json, "line", (int64_t)site->line);
        ws_json_number(json, "seconds", site->seconds);
        ws_json_object_end(json);
    }
    ws_json_list_end(json);
    free(sites.items);
}
