/* The terminal and Markdown show the same sentences and cells. */
#include "output/diff.h"
#include "output/markdown.h"
#include "output/resolved_output.h"
#include "output/table.h"
#include "support/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_UNCHANGED_ROWS = 15 };

static const ws_column columns[] = {{"timer"},           {"base", true},     {"new", true},
                                    {"change", true},    {"noise", true, 2}, {"effect", true, 1},
                                    {"energy", true, 3}, {"verdict"}};

typedef struct page {
    ws_terminal *terminal;
    bool markdown;
    ws_table table;
    ws_buffer text; /* of the next cell or sentence */
} page;

static void end_cell(page *sheet, ws_style style) {
    const char *text = ws_buffer_string(&sheet->text);
    ws_buffer *out = sheet->terminal->out;
    if (sheet->markdown) {
        const char *stress = style == WS_RED && *text ? "**" : "";
        ws_buffer_printf(out, "| %s", stress);
        ws_put_markdown_text(out, text);
        ws_buffer_printf(out, "%s ", stress);
    } else {
        ws_table_cell(&sheet->table, style, text);
    }
    out->failed |= sheet->text.failed;
    ws_buffer_truncate(&sheet->text, 0);
}

static void cell(page *sheet, ws_style style, const char *text) {
    ws_buffer_text(&sheet->text, text);
    end_cell(sheet, style);
}

static void end_sentence(page *sheet, ws_style style, const char *label) {
    ws_buffer *out = sheet->terminal->out;
    if (sheet->markdown) {
        ws_buffer_printf(out, "- **%.*s** ", (int)strcspn(label, " "), label);
        ws_put_markdown_text(out, ws_buffer_string(&sheet->text));
        ws_buffer_byte(out, '\n');
    } else {
        ws_terminal_paragraph(sheet->terminal, style, label, ws_buffer_string(&sheet->text));
    }
    out->failed |= sheet->text.failed;
    ws_buffer_truncate(&sheet->text, 0);
}

static ws_shown prefixed(const char *prefix, ws_shown figure) {
    ws_shown shown;
    snprintf(shown.text, sizeof shown.text, "%s%s", prefix, figure.text);
    return shown;
}

static ws_shown show_change(double change) {
    return isfinite(change) ? prefixed(change > 0 ? "+" : "", ws_show_percent(change))
                            : (ws_shown){""};
}

static ws_style style_of(ws_verdict verdict, ws_style unchanged) {
    return verdict == WS_SAME     ? unchanged
           : verdict == WS_WORSE  ? WS_RED
           : verdict == WS_BETTER ? WS_GREEN
                                  : WS_YELLOW;
}

static void put_path(ws_buffer *out, const ws_tree *tree, uint32_t node, uint32_t first_depth) {
    for (uint32_t depth = first_depth; depth <= tree->nodes[node].depth; depth++)
        ws_buffer_printf(out, "%s%s", depth > first_depth ? " › " : "",
                         tree->nodes[ws_tree_ancestor(tree, node, depth)].name);
}

static bool is_called_otherwise(const ws_timer_diff *child, const ws_timer_diff *parent) {
    return child->base->row->calls * parent->new->row->calls !=
           child->new->row->calls * parent->base->row->calls;
}

static void put_verdict(ws_buffer *out, const ws_tree *tree, const ws_timer_diff *timer) {
    ws_buffer_text(out, ws_too_few_calls(timer) ? "too few calls to tell"
                                                : ws_time_verdict_name(timer->verdict));
    if (timer->seconds.proven != 0 && timer->seconds.proven != timer->seconds.change)
        ws_buffer_printf(out, " (%s without outliers)", show_change(timer->seconds.proven).text);
    if (timer->cause) {
        ws_buffer_text(out, ws_too_few_calls(timer) ? "; see " : ", due to ");
        put_path(out, tree, timer->cause->node, tree->nodes[timer->node].depth + 1);
        if (timer->cause->verdict == WS_SAME && is_called_otherwise(timer->cause, timer))
            ws_buffer_text(out, "'s number of calls");
    }
    ws_verdict energy = ws_verdict_of(&timer->joules);
    if (energy != WS_SAME && energy != timer->verdict)
        ws_buffer_printf(out, ", but %s", ws_energy_verdict_name(energy));
}

static void add_row(page *sheet, const ws_diff *diff, const ws_timer_diff *timer) {
    ws_style plain = ws_has_changed(timer) ? WS_PLAIN : WS_DIM;
    ws_style style = style_of(timer->verdict, plain);
    double noise = timer->seconds.noise;
    put_path(&sheet->text, &diff->tree, timer->node, 1);
    end_cell(sheet, plain);
    cell(sheet, plain, ws_show_seconds(timer->seconds.base).text);
    cell(sheet, plain, ws_show_seconds(timer->seconds.new).text);
    cell(sheet, style, show_change(timer->seconds.change).text);
    cell(sheet, WS_DIM, isfinite(noise) ? prefixed("±", ws_show_percent(noise)).text : "");
    cell(sheet, plain, prefixed(timer->effect > 0 ? "+" : "", ws_show_seconds(timer->effect)).text);
    cell(sheet, style_of(ws_verdict_of(&timer->joules), plain),
         show_change(timer->joules.change).text);
    put_verdict(&sheet->text, &diff->tree, timer);
    end_cell(sheet, style);
    if (sheet->markdown)
        ws_buffer_text(sheet->terminal->out, "|\n");
}

static void put_markdown_titles(ws_buffer *out) {
    for (size_t i = 0; i < WS_COUNT(columns); i++)
        ws_buffer_printf(out, "| %s ", columns[i].title);
    ws_buffer_text(out, "|\n");
    for (size_t i = 0; i < WS_COUNT(columns); i++)
        ws_buffer_text(out, columns[i].right ? "|---:" : "|---");
    ws_buffer_text(out, "|\n");
}

/* Returns how many unchanged timers it left out. */
static size_t print_timers(page *sheet, const ws_diff *diff) {
    if (diff->timer_count == 0)
        return 0;
    if (sheet->markdown)
        put_markdown_titles(sheet->terminal->out);
    size_t shown = 0;
    for (size_t unchanged = 0; shown < diff->timer_count && unchanged < MOST_UNCHANGED_ROWS;) {
        unchanged += !ws_has_changed(diff->timers[shown]);
        add_row(sheet, diff, diff->timers[shown++]);
    }
    ws_table_finish(&sheet->table, sheet->terminal);
    ws_terminal_line(sheet->terminal);
    return diff->timer_count - shown;
}

static void print_run(page *sheet, const char *label, const ws_run *run) {
    const ws_process_record *header = &run->header;
    if (*header->run_name)
        ws_buffer_printf(&sheet->text, "%s (%s)", header->run_name, header->run_id);
    else
        ws_buffer_text(&sheet->text, header->run_id);
    ws_buffer_printf(&sheet->text, ", %s", ws_show_seconds(run->seconds).text);
    if (!isnan(run->joules))
        ws_buffer_printf(&sheet->text, ", %s (%s)", ws_show_joules(run->joules).text,
                         ws_source_name(run->sources));
    end_sentence(sheet, WS_BOLD, label);
}

static void print_method(page *sheet, const ws_diff *diff, size_t left_out) {
    bool warm_up = false;
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_diff *timer = diff->timers[i];
        warm_up |= (timer->base && timer->base->warm_up) || (timer->new && timer->new->warm_up);
    }
    if (diff->timer_count == 0)
        ws_buffer_text(&sheet->text, "neither run has any.");
    else
        ws_buffer_printf(&sheet->text, "means per call%s; the effect is over the new run's calls.",
                         warm_up ? " after warm-up" : "");
    if (left_out)
        ws_buffer_printf(&sheet->text, " Unchanged and not shown: %zu more.", left_out);
    end_sentence(sheet, WS_BOLD, "Timers: ");
}

static void print_energy(page *sheet, const ws_energy_diff *energy) {
    ws_verdict verdict = ws_verdict_of(&energy->fair);
    if (isnan(energy->base) && isnan(energy->new))
        ws_buffer_text(&sheet->text, "neither run has readings; see 'wattspan sensors'.");
    else if (!isfinite(energy->fair.change))
        return;
    else
        ws_buffer_printf(&sheet->text, "%s, %s for the same work (noise ±%s)%s.",
                         ws_energy_verdict_name(verdict), show_change(energy->fair.change).text,
                         ws_show_percent(energy->fair.noise).text,
                         energy->measured ? "" : "; estimated, so it trips no gate");
    end_sentence(sheet, style_of(verdict, WS_BOLD), "Energy: ");
}

static void print_power(page *sheet, const ws_diff *diff) {
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_diff *timer = diff->timers[i];
        if (!ws_is_resolved_in_both(timer))
            continue;
        put_path(&sheet->text, &diff->tree, timer->node, 1);
        ws_buffer_printf(&sheet->text, ": %s → %s",
                         ws_show_resolved_watts(&timer->base->row->resolved).text,
                         ws_show_resolved_watts(&timer->new->row->resolved).text);
        end_sentence(sheet, WS_BOLD, "Power: ");
    }
}

static void put_gate(ws_buffer *out, const ws_diff *diff, double limit) {
    bool fails = ws_diff_fails(diff, limit);
    ws_buffer_printf(out, "%s by more than %s and by more than noise",
                     fails ? "worse" : "nothing is worse", ws_show_percent(limit).text);
    const char *separator = ": ";
    for (size_t i = 0; i < diff->timer_count; i++) {
        if (ws_timer_fails(diff->timers[i], limit)) {
            ws_buffer_text(out, separator);
            put_path(out, &diff->tree, diff->timers[i]->node, 1);
            ws_buffer_printf(out, " %s", show_change(diff->timers[i]->seconds.proven).text);
            separator = ", ";
        }
    }
    if (ws_energy_fails(&diff->energy, limit))
        ws_buffer_printf(out, "%senergy %s", separator, show_change(diff->energy.fair.proven).text);
    ws_buffer_byte(out, '.');
}

static void print_page(ws_terminal *terminal, bool markdown, const ws_diff *diff, double limit) {
    page sheet = {terminal, markdown, {.columns = columns, .column_count = WS_COUNT(columns)}};
    print_run(&sheet, "Base: ", diff->base.run);
    print_run(&sheet, markdown ? "New: " : "New:  ", diff->new.run);
    ws_terminal_line(terminal);
    print_method(&sheet, diff, print_timers(&sheet, diff));
    print_energy(&sheet, &diff->energy);
    print_power(&sheet, diff);
    for (size_t i = 0; i < diff->warnings.count; i++) {
        ws_buffer_text(&sheet.text, diff->warnings.texts[i]);
        end_sentence(&sheet, WS_YELLOW, "Warning: ");
    }
    if (!isnan(limit)) {
        bool fails = ws_diff_fails(diff, limit);
        put_gate(&sheet.text, diff, limit);
        end_sentence(&sheet, fails ? WS_RED : WS_GREEN, fails ? "Failed: " : "Passed: ");
    }
    ws_buffer_free(&sheet.text);
}

void ws_diff_print(ws_terminal *terminal, const ws_diff *diff, double limit) {
    print_page(terminal, false, diff, limit);
}

void ws_diff_markdown(ws_buffer *out, const ws_diff *diff, double limit) {
    print_page(&(ws_terminal){.out = out}, true, diff, limit);
}
