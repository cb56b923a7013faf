#include "output/report_text.h"

#include "output/report_groups.h"
#include "output/report_notes.h"
#include "output/report_sites.h"
#include "output/report_work.h"
#include "output/resolved_output.h"
#include "output/table.h"
#include "support/clock.h"
#include "support/text.h"
#include "support/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

enum { BAR_COLUMNS = 10, DEEPEST_INDENT = 16, MOST_OPEN_LINES = 12, MOST_CHANNELS = 24 };
enum {
    PIPED_PROSE = 80,
    WIDEST_PROSE = 120,
    FIGURES_COLUMNS = 36,
    RESOLVED_COLUMNS = 22,
    SHORTEST_NAME = 16
};

typedef struct page {
    ws_terminal *terminal;
    const ws_report *report;
    const ws_run *run;
    const char *about; /* before every figure that holds an estimate */
    ws_terminal prose; /* the same, with a width even in a pipe */
    ws_buffer text;
    bool has_resolved;
} page;

WS_PRINTF(2, 3) static const char *format(page *p, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    ws_buffer_truncate(&p->text, 0);
    ws_buffer_vprintf(&p->text, pattern, arguments);
    va_end(arguments);
    return ws_string_for(p->terminal->out, &p->text);
}

ws_style ws_status_style(ws_status status) {
    return status == WS_STATUS_FINISHED ? WS_GREEN : status == WS_STATUS_RUNNING ? WS_CYAN : WS_RED;
}

void ws_put_start_time(ws_buffer *out, const ws_run *run) {
    struct tm parts;
    char text[40];
    time_t local = run->start_wall / WS_SECOND + run->header.utc_offset;
    if (gmtime_r(&local, &parts) && strftime(text, sizeof text, "%Y-%m-%d %H:%M", &parts))
        ws_buffer_text(out, text);
}

static void print_title(page *p) {
    const ws_run *run = p->run;
    ws_terminal_put(p->terminal, WS_BOLD, run->header.project);
    if (*run->header.run_name)
        ws_terminal_printf(p->terminal, WS_BOLD, " / %s", run->header.run_name);
    ws_terminal_printf(p->terminal, ws_status_style(run->status), "  %s",
                       ws_status_name(run->status));
    format(p, "  %s", run->header.run_id);
    ws_terminal_put(p->terminal, WS_DIM, ws_string_for(p->terminal->out, &p->text));
    ws_terminal_line(p->terminal);
}

static void add_energy(page *p) {
    const ws_report *report = p->report;
    static const char *const sources[] = {[WS_MEASURED] = "measured",
                                          [WS_FROM_LOG] = "from a log",
                                          [WS_MEASURED | WS_FROM_LOG] = "measured and from a log",
                                          [WS_ESTIMATED] = "estimated"};
    ws_buffer_printf(&p->text, " · %s%s %s", p->about, ws_show_joules(report->joules).text,
                     report->sources <= WS_ESTIMATED ? sources[report->sources]
                                                     : "partly estimated");
    if (report->coverage >= 1)
        ws_buffer_printf(&p->text, " · %s%s", p->about,
                         ws_show_watts(report->joules / p->run->seconds).text);
    if (report->work.steps.count > 0 && ws_work_find(&report->work, WS_STEPS_UNIT) == WS_NO_UNIT)
        ws_buffer_printf(&p->text, " · %s%s per step", p->about,
                         ws_show_joules(report->joules / report->work.steps.count).text);
}

static void print_totals(page *p) {
    const ws_run *run = p->run;
    format(p, "%s", ws_show_seconds(run->seconds).text);
    if (p->report->sources)
        add_energy(p);
    if (p->report->rank != WS_ALL_RANKS)
        ws_buffer_printf(&p->text, " · rank %" PRId64 " of %zu", p->report->rank, run->rank_count);
    else if (run->rank_count > 1)
        ws_buffer_printf(&p->text, " · %s ranks", ws_show_count(run->rank_count).text);
    if (run->attempt_count > 1)
        ws_buffer_printf(&p->text, " · %" PRIu32 " attempts", run->attempt_count);
    ws_terminal_paragraph(&p->prose, WS_PLAIN, "", ws_string_for(p->prose.out, &p->text));
}

static void print_bill(page *p, const ws_tariff *tariff) {
    ws_bill bill = ws_bill_for(p->report->joules, tariff);
    if (isnan(bill.facility_joules) && isnan(bill.grams) && isnan(bill.cost))
        return;
    ws_buffer_truncate(&p->text, 0);
    ws_buffer_printf(&p->text, "%s%s", p->about, ws_show_watt_hours(bill.kwh * 3.6e6).text);
    if (!isnan(tariff->pue))
        ws_buffer_printf(&p->text, " at a PUE of %g", tariff->pue);
    if (!isnan(bill.grams))
        ws_buffer_printf(&p->text, " · %s%s CO2e", p->about, ws_show_grams(bill.grams).text);
    ws_shown cost = ws_show_cost(bill.cost);
    if (!isnan(bill.cost))
        ws_buffer_printf(&p->text, " · cost %s%s", isdigit((uint8_t)*cost.text) ? p->about : "",
                         cost.text);
    ws_terminal_paragraph(&p->prose, WS_PLAIN, "", ws_string_for(p->prose.out, &p->text));
}

static void print_findings(page *p) {
    if (p->report->finding_count)
        ws_terminal_line(p->terminal);
    for (size_t i = 0; i < p->report->finding_count; i++) {
        const ws_finding *finding = &p->report->findings[i];
        char label[32];
        (void)snprintf(label, sizeof label, "%s: ", finding->kind);
        ws_terminal_paragraph(&p->prose, WS_YELLOW, label,
                              format(p, "%s %s", finding->message, finding->advice));
    }
}

static size_t track_length(const ws_report *report, size_t first) {
    size_t last = first;
    while (last < report->open_count && report->open[last].process == report->open[first].process &&
           report->open[last].track == report->open[first].track)
        last++;
    return last - first;
}

static bool is_next_rank_alike(const ws_report *report, size_t before, size_t next) {
    size_t length = track_length(report, before);
    if (next == report->open_count || track_length(report, next) != length)
        return false;
    const ws_process *a = report->open[before].process;
    const ws_process *b = report->open[next].process;
    return b->rank == a->rank + 1 && a->status == b->status &&
           report->open[before + length - 1].node == report->open[next + length - 1].node;
}

/* A line for each track. With many ranks, neighbours in the same place share one. */
static void print_open(page *p) {
    const ws_report *report = p->report;
    ws_buffer label = {0};
    if (report->open_count)
        ws_terminal_line(p->terminal);
    for (size_t first = 0, lines = 0; first < report->open_count; lines++) {
        if (lines == MOST_OPEN_LINES) {
            ws_terminal_paragraph(&p->prose, WS_DIM, "...", " --rank or --json shows the others");
            break;
        }
        const ws_open_row *row = &report->open[first];
        size_t length = track_length(report, first);
        size_t last = first;
        while (p->run->rank_count > MOST_OPEN_LINES / 2 &&
               is_next_rank_alike(report, last, last + length))
            last += length;
        bool running = row->process->status == WS_STATUS_RUNNING;
        ws_buffer_truncate(&label, 0);
        if (last > first)
            ws_buffer_printf(&label, "ranks %" PRId64 "-%" PRId64 " %s in ", row->process->rank,
                             report->open[last].process->rank, running ? "are" : "were");
        else
            ws_buffer_printf(&label, "rank %" PRId64 " %s in ", row->process->rank,
                             running ? "is" : "was");
        ws_buffer_truncate(&p->text, 0);
        for (size_t i = 0; i < length; i++)
            ws_buffer_printf(&p->text, "%s%s (%s)", i ? " > " : "",
                             p->run->tree.nodes[row[i].node].name,
                             ws_show_seconds(row[i].seconds).text);
        ws_terminal_paragraph(&p->prose, running ? WS_CYAN : WS_RED,
                              ws_string_for(p->prose.out, &label),
                              ws_string_for(p->prose.out, &p->text));
        first = last + length;
    }
    ws_buffer_free(&label);
}

static void add_share(page *p, ws_table *table, ws_style style, double share) {
    ws_table_cell(table, style, ws_show_percent(share).text);
    ws_buffer_truncate(&p->text, 0);
    ws_put_bar(&p->text, share, BAR_COLUMNS);
    ws_table_cell(table, style == WS_PLAIN ? WS_CYAN : style,
                  ws_string_for(&table->cells, &p->text));
}

static void add_joules(page *p, ws_table *table, ws_style style, double joules, bool coarse,
                       bool any_coarse) {
    const char *mark = coarse ? "*" : any_coarse ? " " : "";
    format(p, "%s%s%s", isnan(joules) ? "" : p->about, ws_show_joules(joules).text, mark);
    ws_table_cell(table, style, p->report->sources ? ws_string_for(&table->cells, &p->text) : "");
}

/* On a terminal, the middle of a long name gives way to the figures. */
static void add_name(page *p, const char *name) {
    size_t width = p->terminal->width;
    size_t used = p->text.size + FIGURES_COLUMNS + (p->has_resolved ? RESOLVED_COLUMNS : 0);
    size_t room = WS_MAX(width, used + SHORTEST_NAME) - used;
    size_t length = strlen(name);
    if (!width || ws_terminal_columns(name) <= room || length <= room) {
        ws_buffer_text(&p->text, name);
        return;
    }
    ws_buffer_append(&p->text, name, ws_utf8_fit(name, room / 2 - 1));
    ws_buffer_printf(&p->text, "…%s", name + ws_utf8_fit(name, length - room / 2));
}

static void add_timer(page *p, ws_table *table, const ws_timer_row *row, int64_t usual_rank,
                      bool any_coarse) {
    const ws_node *node = &p->run->tree.nodes[row->node];
    format(p, "%*s", 2 * (int)WS_MIN(node->depth - 1, DEEPEST_INDENT), "");
    add_name(p, node->name);
    ws_buffer_text(&p->text, row->on_gpu ? " [gpu]" : "");
    if (row->rank != usual_rank && row->calls)
        ws_buffer_printf(&p->text, " [rank %" PRId64 "]", row->rank);
    ws_table_cell(table, node->depth == 1 ? WS_BOLD : WS_PLAIN,
                  ws_string_for(&table->cells, &p->text));
    ws_table_cell(table, WS_PLAIN, ws_show_count(row->calls).text);
    ws_table_cell(table, WS_PLAIN, ws_show_seconds(row->mean).text);
    ws_table_cell(table, WS_PLAIN, ws_show_seconds(row->p95).text);
    ws_table_cell(table, WS_PLAIN, ws_show_seconds(row->calls ? row->total : NAN).text);
    ws_table_cell(table, WS_PLAIN, ws_show_seconds(row->self).text);
    add_share(p, table, WS_PLAIN, row->share);
    const ws_resolved *resolved = &row->resolved;
    add_joules(p, table, isnan(resolved->joules) ? WS_PLAIN : WS_DIM, row->joules, row->coarse,
               any_coarse);
    const char *about = resolved->refusal ? "" : p->about;
    ws_table_cell(table, WS_PLAIN, format(p, "%s%s", about, ws_show_resolved_watts(resolved).text));
    ws_table_cell(table, WS_PLAIN,
                  isnan(resolved->joules)
                      ? ""
                      : format(p, "%s%s", about, ws_show_joules(resolved->joules).text));
}

static void print_tree(page *p) {
    const ws_report *report = p->report;
    bool any_coarse = false;
    for (size_t i = 0; i < report->timer_count; i++)
        any_coarse |= report->timers[i].coarse;
    const ws_column columns[] = {
        {"timer"},        {"calls", true, 1}, {"mean", true, 2},
        {"p95", true, 4}, {"total", true},    {"self", true, 5},
        {"share", true},  {"", false, 3},     {any_coarse ? "energy " : "energy", true},
        {"power", true},  {"resolved", true}};
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    int64_t rank = report->rank == WS_ALL_RANKS ? (int64_t)p->run->header.rank : report->rank;
    for (size_t i = 0; i < report->timer_count; i++)
        add_timer(p, &table, &report->timers[i], rank, any_coarse);
    const char *rest[] = {"(untimed)", "", "", "", "", ""};
    ws_shown seconds = ws_show_seconds(report->untimed_seconds);
    rest[4] = seconds.text;
    for (size_t i = 0; i < WS_COUNT(rest); i++)
        ws_table_cell(&table, WS_DIM, rest[i]);
    add_share(p, &table, WS_DIM,
              p->run->seconds > 0 ? report->untimed_seconds / p->run->seconds : 1);
    add_joules(p, &table, WS_DIM, report->untimed_joules, false, any_coarse);
    ws_table_cell(&table, WS_DIM, "");
    ws_table_cell(&table, WS_DIM, "");
    ws_terminal_line(p->terminal);
    ws_table_finish(&table, p->terminal);
    if (report->rank == WS_ALL_RANKS && p->run->rank_count > 1) {
        ws_terminal_printf(p->terminal, WS_DIM, "Calls and times are rank %" PRId64 "'s%s.", rank,
                           report->sources ? "; energy is all ranks'" : "");
        ws_terminal_line(p->terminal);
    }
}

static void add_channel(page *p, ws_table *table, const ws_channel *channel, bool with_host) {
    ws_style style = channel->counted ? WS_PLAIN : WS_DIM;
    const ws_channel_record *record = channel->record;
    const char *about = channel->source == WS_ESTIMATED && !isnan(channel->joules) ? "~" : "";
    ws_table_cell(table, style, record->name);
    ws_table_cell(table, style, with_host ? channel->host : "");
    ws_table_cell(table, style, format(p, "%s%s", about, ws_show_joules(channel->joules).text));
    ws_table_cell(table, style,
                  format(p, "%s%s", about, ws_show_watts(channel->joules / channel->seconds).text));
    double busy = ws_gauge_summary_utilization(&channel->gauges);
    double memory = ws_gauge_summary_peak_memory(&channel->gauges);
    ws_table_cell(table, style, isnan(busy) ? "" : ws_show_percent(busy).text);
    ws_table_cell(table, style, isnan(memory) ? "" : ws_show_bytes(memory).text);
    ws_table_cell(table, style,
                  format(p, "%s%s", ws_source_name(channel->source),
                         channel->counted ? "" : ", not counted"));
    bool in_footnote = *about && channel->counted;
    format(p, "%s", channel->log ? channel->log : in_footnote ? "" : record->model);
    if (record->limit_watts > 0)
        ws_buffer_printf(&p->text, ", limit %s", ws_show_watts(record->limit_watts).text);
    ws_table_cell(table, WS_DIM, ws_string_for(&table->cells, &p->text));
}

/* One row for each name, summed over the hosts; its mean is one host's. */
static size_t add_summed_channels(page *p, ws_table *table) {
    const ws_report *report = p->report;
    ws_channel sums[MOST_CHANNELS];
    size_t hosts[MOST_CHANNELS] = {0};
    size_t count = 0;
    size_t left_out = 0;
    for (const ws_channel *each = report->channels;
         each != WS_END(report->channels, report->channel_count); each++) {
        size_t at = 0;
        while (at < count && (strcmp(sums[at].record->name, each->record->name) != 0 ||
                              sums[at].counted != each->counted || sums[at].source != each->source))
            at++;
        if (at == MOST_CHANNELS) {
            left_out++;
        } else if (hosts[at]++ == 0) {
            sums[count++] = *each;
        } else if (!isnan(each->joules)) {
            sums[at].joules = fmax(sums[at].joules, 0) + each->joules;
            sums[at].seconds += each->seconds;
            ws_gauge_summary_add(&sums[at].gauges, &each->gauges, 1);
        }
    }
    for (size_t i = 0; i < count; i++) {
        char label[32];
        snprintf(label, sizeof label, "%zu hosts", hosts[i]);
        sums[i].host = hosts[i] > 1 ? label : sums[i].host;
        add_channel(p, table, &sums[i], true);
    }
    return left_out;
}

static void print_channels(page *p) {
    static const ws_column columns[] = {
        {"channel"},           {"host"},   {"energy", true}, {"mean", true}, {"utilisation", true},
        {"peak memory", true}, {"source"}, {"", false, 1}};
    const ws_report *report = p->report;
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    bool with_host = false;
    for (size_t i = 0; i < report->channel_count; i++)
        with_host |= strcmp(report->channels[i].host, report->channels[0].host) != 0;
    bool summed = report->channel_count > MOST_CHANNELS;
    size_t left_out = summed ? add_summed_channels(p, &table) : 0;
    for (size_t i = 0; !summed && i < report->channel_count; i++)
        add_channel(p, &table, &report->channels[i], with_host);
    if (report->channel_count)
        ws_terminal_line(p->terminal);
    ws_table_finish(&table, p->terminal);
    if (left_out)
        ws_terminal_paragraph(&p->prose, WS_DIM, "...",
                              format(p, " and %s more channels; --json lists them all",
                                     ws_show_count(left_out).text));
}

/* A remark's first word is the mark that it explains, or its heading. */
static void print_remark(page *p, const char *remark) {
    size_t length = strcspn(remark, " ") + 1;
    ws_terminal_paragraph(&p->prose, WS_DIM, format(p, "%.*s", (int)length, remark),
                          remark + length);
}

static void print_notes(page *p) {
    ws_notes notes;
    p->terminal->out->failed |= !ws_notes_make(p->report, &notes);
    if (notes.warnings.count || notes.remarks.count)
        ws_terminal_line(p->terminal);
    for (size_t i = 0; i < notes.warnings.count; i++)
        ws_terminal_paragraph(&p->prose, WS_YELLOW, "! ", notes.warnings.texts[i]);
    if (!p->report->sources)
        print_remark(p, "To try a power log without adding it to the run, use --power-log FILE.");
    for (size_t i = 0; i < notes.remarks.count; i++)
        print_remark(p, notes.remarks.texts[i]);
    ws_notes_free(&notes);
}

void ws_print_report(ws_terminal *terminal, const ws_report *report, const ws_tariff *tariff) {
    page p = {terminal, report, report->run, report->sources & WS_ESTIMATED ? "~" : "", *terminal};
    p.prose.width = terminal->width ? WS_MIN(terminal->width, WIDEST_PROSE) : PIPED_PROSE;
    p.has_resolved = ws_report_has_resolved(report);
    print_title(&p);
    print_totals(&p);
    ws_print_work(&p.prose, report);
    if (tariff)
        print_bill(&p, tariff);
    print_findings(&p);
    print_open(&p);
    print_tree(&p);
    ws_print_sites(&p.prose, report);
    ws_print_groups(terminal, &p.prose, report, report->groups);
    print_channels(&p);
    print_notes(&p);
    ws_buffer_free(&p.text);
}
