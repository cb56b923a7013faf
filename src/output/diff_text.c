/* The terminal and Markdown show the same sentences and cells. */
#include "analysis/diff/settings.h"
#include "output/diff.h"
#include "output/markdown.h"
#include "output/report_work.h"
#include "output/resolved_output.h"
#include "output/table.h"
#include "support/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_UNCHANGED_ROWS = 15, MOST_SETTINGS = 12, WORK_COLUMN = 4 };

static const ws_column all_columns[] = {
    {"timer"},           {"base", true},      {"new", true},
    {"change", true},    {"by work", true},   {"noise", true, 2},
    {"effect", true, 1}, {"energy", true, 3}, {"verdict"}};

typedef struct page {
    ws_terminal *terminal;
    bool markdown;
    bool by_work; /* some timer's change by work is not its change per call */
    ws_column columns[WS_COUNT(all_columns)];
    ws_table table;
    ws_buffer text; /* of the next cell or sentence */
} page;

static void end_cell(page *sheet, ws_style style) {
    ws_buffer *out = sheet->terminal->out;
    const char *text = ws_string_for(out, &sheet->text);
    if (sheet->markdown) {
        const char *stress = style == WS_RED && *text ? "**" : "";
        ws_buffer_printf(out, "| %s", stress);
        ws_put_markdown_text(out, text);
        ws_buffer_printf(out, "%s ", stress);
    } else {
        ws_table_cell(&sheet->table, style, text);
    }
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
        ws_put_markdown_text(out, ws_string_for(out, &sheet->text));
        ws_buffer_byte(out, '\n');
    } else {
        ws_terminal_paragraph(sheet->terminal, style, label, ws_string_for(out, &sheet->text));
    }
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

static bool needs_outliers_cut(const ws_change *change) {
    return change->proven != 0 && change->proven != change->change;
}

static void put_verdict(ws_buffer *out, const ws_tree *tree, const ws_timer_diff *timer) {
    ws_buffer_text(out, ws_too_few_calls(timer) ? "too few calls to tell"
                                                : ws_time_verdict_name(timer->verdict));
    if (needs_outliers_cut(&timer->work_seconds))
        ws_buffer_printf(out, " (%s without outliers)",
                         show_change(timer->work_seconds.proven).text);
    if (timer->cause) {
        ws_buffer_text(out, ws_too_few_calls(timer) ? "; see " : ", due to ");
        put_path(out, tree, timer->cause->node, tree->nodes[timer->node].depth + 1);
        if (timer->cause->verdict == WS_SAME && timer->cause->base &&
            timer->cause->new &&is_called_otherwise(timer->cause, timer))
            ws_buffer_text(out, "'s number of calls");
    }
    ws_verdict energy = ws_verdict_of(&timer->work_joules);
    if (energy != WS_SAME && energy != timer->verdict)
        ws_buffer_printf(out, ", but %s", ws_energy_verdict_name(energy));
}

static void add_row(page *sheet, const ws_diff *diff, const ws_timer_diff *timer) {
    ws_style plain = ws_has_changed(timer) ? WS_PLAIN : WS_DIM;
    ws_style style = style_of(timer->verdict, plain);
    double noise = timer->work_seconds.noise;
    put_path(&sheet->text, &diff->tree, timer->node, 1);
    end_cell(sheet, plain);
    cell(sheet, plain, ws_show_seconds(timer->seconds.base).text);
    cell(sheet, plain, ws_show_seconds(timer->seconds.new).text);
    cell(sheet, sheet->by_work ? plain : style, show_change(timer->seconds.change).text);
    if (sheet->by_work)
        cell(sheet, style, show_change(timer->work_seconds.change).text);
    cell(sheet, WS_DIM, isfinite(noise) ? prefixed("±", ws_show_percent(noise)).text : "");
    cell(sheet, plain, prefixed(timer->effect > 0 ? "+" : "", ws_show_seconds(timer->effect)).text);
    cell(sheet, style_of(ws_verdict_of(&timer->work_joules), plain),
         show_change(timer->work_joules.change).text);
    put_verdict(&sheet->text, &diff->tree, timer);
    end_cell(sheet, style);
    if (sheet->markdown)
        ws_buffer_text(sheet->terminal->out, "|\n");
}

static void put_markdown_titles(ws_buffer *out, const ws_table *table) {
    for (size_t i = 0; i < table->column_count; i++)
        ws_buffer_printf(out, "| %s ", table->columns[i].title);
    ws_buffer_text(out, "|\n");
    for (size_t i = 0; i < table->column_count; i++)
        ws_buffer_text(out, table->columns[i].right ? "|---:" : "|---");
    ws_buffer_text(out, "|\n");
}

static void choose_columns(page *sheet, const ws_diff *diff) {
    for (size_t i = 0; i < diff->timer_count; i++)
        sheet->by_work |=
            fabs(diff->timers[i]->work_seconds.change - diff->timers[i]->seconds.change) > 1e-4;
    sheet->table.columns = sheet->columns;
    for (size_t i = 0; i < WS_COUNT(all_columns); i++)
        if (i != WORK_COLUMN || sheet->by_work)
            sheet->columns[sheet->table.column_count++] = all_columns[i];
}

/* Returns how many unchanged timers it left out. */
static size_t print_timers(page *sheet, const ws_diff *diff) {
    if (diff->timer_count == 0)
        return 0;
    choose_columns(sheet, diff);
    if (sheet->markdown)
        put_markdown_titles(sheet->terminal->out, &sheet->table);
    size_t shown = 0;
    for (size_t unchanged = 0; shown < diff->timer_count && unchanged < MOST_UNCHANGED_ROWS;) {
        unchanged += !ws_has_changed(diff->timers[shown]);
        add_row(sheet, diff, diff->timers[shown++]);
    }
    ws_table_finish(&sheet->table, sheet->terminal);
    ws_terminal_line(sheet->terminal);
    return diff->timer_count - shown;
}

/* By calls with no loop, the unit is the whole run. */
static void put_unit(ws_buffer *out, const ws_diff *diff) {
    ws_buffer_text(out, "per ");
    ws_put_singular(out, diff->by_calls && !diff->leading ? "run" : diff->per);
}

static void put_summary(ws_buffer *out, const ws_diff *diff, const char *figure,
                        const ws_change *change, const char *verdict) {
    ws_buffer_printf(out, "%s %s ", figure, show_change(change->change).text);
    put_unit(out, diff);
    ws_buffer_printf(out, " (%s", verdict);
    if (needs_outliers_cut(change))
        ws_buffer_printf(out, ", %s without outliers", show_change(change->proven).text);
    ws_buffer_byte(out, ')');
}

static void print_overall(page *sheet, const ws_diff *diff) {
    ws_buffer *out = &sheet->text;
    const ws_change *energy = &diff->energy.fair;
    ws_verdict verdict = ws_verdict_of(&diff->overall);
    if (isfinite(diff->overall.change)) {
        put_summary(out, diff, "time", &diff->overall, ws_time_verdict_name(verdict));
    } else {
        ws_buffer_printf(out, "time %s → %s in all (not judged)",
                         ws_show_seconds(ws_side_seconds(diff, WS_BASE)).text,
                         ws_show_seconds(ws_side_seconds(diff, WS_NEW)).text);
    }
    if (isfinite(energy->change))
        put_summary(out, diff, diff->energy.measured ? ", energy" : ", estimated energy", energy,
                    ws_energy_verdict_name(ws_verdict_of(energy)));
    else
        ws_buffer_text(out, ", energy not compared");
    ws_buffer_byte(out, '.');
    end_sentence(sheet, style_of(verdict, WS_BOLD), "Overall: ");
}

static void print_settings(page *sheet, const ws_diff *diff) {
    size_t count = diff->settings.count;
    for (size_t i = 0; i < WS_MIN(count, MOST_SETTINGS); i++) {
        const char *key = diff->settings.texts[i];
        const char *base = ws_setting_of(diff, WS_BASE, key).text;
        const char *new = ws_setting_of(diff, WS_NEW, key).text;
        ws_buffer_printf(&sheet->text, "%s%s %s → %s", i ? ", " : "", key, base ? base : "(unset)",
                         new ? new : "(unset)");
    }
    if (count > MOST_SETTINGS)
        ws_buffer_printf(&sheet->text, ", and %zu more in --json", count - MOST_SETTINGS);
    if (count)
        end_sentence(sheet, WS_BOLD, "Settings: ");
}

static void print_side(page *sheet, const char *label, const ws_diff *diff, ws_side side) {
    const ws_launch *first = ws_first_launch(diff, side);
    const ws_process_record *header = &first->run->header;
    size_t count = ws_side_end(diff, side) - ws_side_begin(diff, side);
    double joules = ws_side_joules(diff, side);
    if (*header->run_name)
        ws_buffer_printf(&sheet->text, "%s (%s)", header->run_name, header->run_id);
    else
        ws_buffer_text(&sheet->text, header->run_id);
    if (count > 1)
        ws_buffer_printf(&sheet->text, " and %zu more; on average", count - 1);
    ws_buffer_printf(&sheet->text, "%s %s", count > 1 ? "" : ",",
                     ws_show_seconds(ws_side_seconds(diff, side)).text);
    if (!isnan(joules))
        ws_buffer_printf(&sheet->text, ", %s (%s)", ws_show_joules(joules).text,
                         ws_source_name(first->run->sources));
    double work = 0;
    for (size_t i = 0; i < count; i++)
        work += first[i].work;
    if (!diff->by_calls)
        ws_buffer_printf(&sheet->text, ", %s %s", ws_show_total(work / (double)count).text,
                         diff->per);
    end_sentence(sheet, WS_BOLD, label);
}

static void print_time(page *sheet, const ws_diff *diff) {
    const ws_change *overall = &diff->overall;
    if (isfinite(overall->change)) {
        ws_buffer_printf(&sheet->text, "%s → %s ", ws_show_seconds(overall->base).text,
                         ws_show_seconds(overall->new).text);
        put_unit(&sheet->text, diff);
        if (diff->by_calls && diff->leading) {
            ws_buffer_text(&sheet->text, " of ");
            put_path(&sheet->text, &diff->tree, diff->leading->node, 1);
        }
        ws_buffer_printf(&sheet->text, " (noise ±%s), with untimed time and without start-up.",
                         ws_show_percent(overall->noise).text);
    } else if (diff->by_calls && diff->overall_share > 0 &&
               (!diff->same_length || diff->by_node[WS_ROOT_NODE].encloses)) {
        ws_buffer_text(&sheet->text,
                       "the runs' calls differ, so untimed time is not compared. Count their work, "
                       "as with run.count(samples=n), to compare them whole.");
    } else {
        ws_buffer_text(&sheet->text, "most of it is in timers with too few calls to judge.");
    }
    end_sentence(sheet, WS_BOLD, "Time: ");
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
        ws_buffer_printf(&sheet->text, "means per call%s; the effect is over the new run's %s.",
                         warm_up ? " after warm-up" : "", diff->per);
    if (sheet->by_work) {
        ws_buffer_text(&sheet->text, " Verdicts and energy go by work: ");
        put_unit(&sheet->text, diff);
        ws_buffer_byte(&sheet->text, '.');
    }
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
    if (ws_overall_fails(diff, limit)) {
        ws_buffer_printf(out, ": overall time %s", show_change(diff->overall.proven).text);
        separator = ", ";
    }
    for (size_t i = 0; i < diff->timer_count; i++) {
        if (ws_timer_fails(diff->timers[i], limit)) {
            ws_buffer_text(out, separator);
            put_path(out, &diff->tree, diff->timers[i]->node, 1);
            ws_buffer_printf(out, " %s", show_change(diff->timers[i]->work_seconds.proven).text);
            separator = ", ";
        }
    }
    if (ws_energy_fails(&diff->energy, limit))
        ws_buffer_printf(out, "%senergy %s", separator, show_change(diff->energy.fair.proven).text);
    ws_buffer_byte(out, '.');
}

static void print_page(ws_terminal *terminal, bool markdown, const ws_diff *diff, double limit) {
    page sheet = {.terminal = terminal, .markdown = markdown};
    print_overall(&sheet, diff);
    print_settings(&sheet, diff);
    print_side(&sheet, "Base: ", diff, WS_BASE);
    print_side(&sheet, markdown ? "New: " : "New:  ", diff, WS_NEW);
    ws_terminal_line(terminal);
    print_method(&sheet, diff, print_timers(&sheet, diff));
    print_time(&sheet, diff);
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
